use backspool::Selector;
use backspool::compare::compare;
use backspool::summary::CheckpointSummary;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint to go back to
    #[arg(value_name = "REF")]
    checkpoint: Selector,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let source = cli.select(&thread, &self.checkpoint)?;
        if self.dry_run {
            let head = cli.select(&thread, &Selector::Latest)?;
            return render::comparison(out, &compare(thread.info()?.kind, &head, &source)?);
        }
        let before = thread.info()?.head;
        let (head, name) = (thread.restore(&source)?, render::name(&source));
        let line = match before == Some(head.id()) {
            true => format!("The thread is at {name} already."),
            false => format!("Restored {name}. {} takes it back.", cli.command("undo")),
        };
        out.report(&CheckpointSummary::of(&head)?, format_args!("{line}"))
    }
}
