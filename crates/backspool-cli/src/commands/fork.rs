use backspool::summary::ThreadSummary;
use backspool::{Selector, shell_word};

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint to start from
    #[arg(value_name = "REF")]
    checkpoint: Selector,
    /// The new thread's name
    name: String,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let source = cli.select(&thread, &self.checkpoint)?;
        let fork = ThreadSummary::from(&thread.fork(&source, &self.name)?.info()?);
        let (source, name) = (render::name(&source), shell_word(&self.name));
        out.report(&fork, format_args!("Forked {source}. Work on the new thread with -t {name}."))
    }
}
