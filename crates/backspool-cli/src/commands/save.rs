use backspool::summary::CheckpointSummary;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, one_line};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The version's title
    #[arg(short = 'm', long, default_value = "", hide_default_value = true)]
    title: String,
    /// More about it
    #[arg(long, default_value = "", hide_default_value = true)]
    description: String,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let saved = cli.thread()?.save_version(&self.title, &self.description)?;
        let (name, thread) = (render::name(&saved), one_line(saved.thread().name()));
        out.report(&CheckpointSummary::of(&saved)?, format_args!("Saved {name} of {thread}."))
    }
}
