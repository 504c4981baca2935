use backspool::summary::CheckpointSummary;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let head = cli.thread()?.undo()?;
    out.report(&CheckpointSummary::of(&head)?, format_args!("Undone. A second undo redoes it."))
}
