use std::path::PathBuf;

use backspool::Progress;
use backspool::compare::compare;
use backspool::folder::{Listing, RestoreOptions};
use backspool::summary::CheckpointSummary;
use backspool::{Checkpoint, Kind, Selector, Thread};

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, one_line};
use crate::progress::watching;
use crate::{files, render};

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint to go back to
    #[arg(value_name = "REF")]
    checkpoint: Selector,
    /// Restore only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write the files into this folder instead, overwriting nothing
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if git is on another branch now
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let (kind, source) = (thread.info()?.kind, cli.select(&thread, &self.checkpoint)?);
        let done = format!(
            "Restored {} of {}. {} takes it back.",
            render::name(&source),
            one_line(thread.name()),
            cli.command("undo")
        );
        if kind == Kind::Folder {
            return self.restore_files(&thread, &source, &done, out);
        }
        if self.to.is_some() || !self.paths.is_empty() {
            return Err(Failure::usage(format!(
                "PATH and --to are for folders, and this is a {kind}"
            )));
        }
        match thread.head()? {
            Some(head) if self.dry_run => render::comparison(out, &compare(kind, &head, &source)?),
            None if self.dry_run => {
                out.report(&(), format_args!("There is no present state to replace."))
            }
            _ => out
                .report(&CheckpointSummary::of(&thread.restore(&source)?)?, format_args!("{done}")),
        }
    }

    fn restore_files(
        &self,
        thread: &Thread,
        source: &Checkpoint,
        done: &str,
        out: &mut Output,
    ) -> Outcome {
        let Self { dry_run, force, .. } = *self;
        let options =
            RestoreOptions { paths: files::resolve_all(thread, &self.paths)?, force, dry_run };
        if let Some(to) = &self.to {
            let progress = Progress::default();
            let exported = watching("Writing", "file", &progress, || {
                Listing::of(source).export(to, &options, &progress)
            })?;
            let done =
                format!("Wrote {} to {}.", render::name(source), one_line(&to.to_string_lossy()));
            return files::report(out, &exported, dry_run, &done);
        }
        let folder = files::working_folder(thread)?;
        files::report(
            out,
            &watching("Restoring", "file", folder.progress(), || folder.restore(source, &options))?,
            dry_run,
            done,
        )
    }
}
