use clap::CommandFactory;
use clap_complete::Shell;

use crate::failure::Outcome;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self, out: &mut Output) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "backspool", &mut script);
        out.content(&script)
    }
}
