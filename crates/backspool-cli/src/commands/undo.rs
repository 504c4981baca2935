use backspool::Kind;
use backspool::folder::RestoreOptions;
use backspool::summary::CheckpointSummary;
use backspool_agents::Session;

use crate::failure::Outcome;
use crate::files;
use crate::invocation::Invocation;
use crate::output::Output;
use crate::progress::watching;

#[derive(clap::Args)]
pub struct Args {
    /// Go ahead even if git is on another branch now
    #[arg(long)]
    force: bool,
}

const DONE: &str = "Undone. A second undo redoes it.";

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        // What there is to undo of a rewind is in its folder's thread.
        let rewound = Session::of(&thread)?
            .filter(|_| thread.undoable().is_err())
            .map(|session| session.folder())
            .transpose()?;
        let thread = rewound.map_or(thread, |folder| folder.thread().clone());
        if thread.info()?.kind != Kind::Folder {
            return out.report(&CheckpointSummary::of(&thread.undo()?)?, format_args!("{DONE}"));
        }
        let folder = files::working_folder(&thread)?;
        let options = RestoreOptions { force: self.force, ..RestoreOptions::default() };
        files::report(
            out,
            &watching("Undoing", "file", folder.progress(), || folder.undo(&options))?,
            false,
            DONE,
        )
    }
}
