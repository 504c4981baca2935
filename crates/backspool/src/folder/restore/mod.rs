//! Restore and undo, on a working folder: save the present, record the restore, then change files.

mod apply;
mod checks;
mod export;
mod plan;
mod reversal;
mod unfinished;

use std::collections::BTreeMap;

use serde::Serialize;

use self::plan::{Plan, Selection};
pub use self::reversal::Reversal;
use self::unfinished::Unfinished;
use super::capture::{Capture, Scope};
use super::disk::Directory;
use super::listing::set_files;
use super::{FileChange, Folder, GitPosition, Listing, Progress, RelativePath};
use crate::{Checkpoint, Draft, Error, Reason, Result};

/// How to restore.
#[derive(Clone, Debug, Default)]
pub struct RestoreOptions {
    /// Restores only these, with all that is beneath them. Empty is the whole folder.
    pub paths: Vec<RelativePath>,
    /// Goes ahead even if git is on another branch now.
    pub force: bool,
    /// Only works out what would change.
    pub dry_run: bool,
}

/// What a restore did, or in a dry run would do.
#[derive(Debug, Default)]
pub struct Restored {
    /// The thread's head afterwards. A dry run and an export have none.
    pub checkpoint: Option<Checkpoint>,
    /// The paths that it changed.
    pub changes: Vec<FileChange>,
    /// The paths that it had to leave as they are.
    pub obstacles: Vec<Obstacle>,
    /// In a [reversal](Folder::revert), the paths that it spared as someone else's work.
    pub conflicts: Vec<Obstacle>,
    /// In an export, the files that the checkpoint should have had, and does not.
    pub left_out: Vec<Obstacle>,
    /// Where git was when the files were saved, if it has moved since.
    pub saved_at: Option<GitPosition>,
}

/// A path that could not be restored.
#[derive(Clone, Debug, Serialize)]
pub struct Obstacle {
    /// Where.
    pub path: RelativePath,
    /// Why not.
    pub cause: String,
}

/// A state to bring the folder to.
struct Goal<'a> {
    target: &'a Checkpoint,
    aim: Aim<'a>,
    /// The checkpoint whose git position the change is meant for.
    made_for: &'a Checkpoint,
    options: &'a RestoreOptions,
    /// An earlier run of the same restore.
    unfinished: Option<Unfinished>,
}

enum Aim<'a> {
    /// What the target has at these paths.
    Target(Selection),
    Reversals(&'a BTreeMap<RelativePath, Reversal>),
}

impl Folder {
    /// Brings the folder to the state of `source`, touching only what differs.
    ///
    /// The present state is saved first, and nothing is deleted or overwritten unless that
    /// checkpoint holds it. A restore that was interrupted can be run again, or undone.
    pub fn restore(&self, source: &Checkpoint, options: &RestoreOptions) -> Result<Restored> {
        checks::named(self, source, &options.paths)?;
        self.go_back(source, Aim::Target(Selection::under(&options.paths)), options)
    }

    /// Puts some paths back as they were at about the time of `source`, and touches no other. It is
    /// a restore in all else. Of the options, `paths` is not used.
    pub fn revert(
        &self,
        source: &Checkpoint,
        reversals: &BTreeMap<RelativePath, Reversal>,
        options: &RestoreOptions,
    ) -> Result<Restored> {
        if let Some(path) = reversals.keys().find(|path| !path.is_safe_to_write()) {
            return Err(Error::invalid(format!("{source} lists an unsafe path: {path}")));
        }
        self.go_back(source, Aim::Reversals(reversals), options)
    }

    /// Takes back the last restore, at just the paths that it changed. A second undo redoes it.
    /// Of the options, `paths` is not used.
    pub fn undo(&self, options: &RestoreOptions) -> Result<Restored> {
        let root = Directory::open(&self.root)?.lock();
        let (last, replaced) = self.thread.undoable()?;
        let replaced =
            replaced.ok_or_else(|| Error::conflict("no files were saved before that restore"))?;
        let changes = Listing::of(&last).differences_to(&Listing::of(&replaced))?;
        let aim = Aim::Target(Selection::Exactly(
            changes.into_iter().map(|change| change.path).collect(),
        ));
        // Repeating an undo that was interrupted should finish it, not redo the restore.
        let unfinished =
            Unfinished::find(self)?.filter(|_| matches!(last.reason(), Reason::Undo(_)));
        let target = if unfinished.is_some() { &last } else { &replaced };
        self.reach(&root, &Goal { target, aim, made_for: &last, options, unfinished }, |draft| {
            draft.undo()
        })
    }

    fn go_back(&self, source: &Checkpoint, aim: Aim, options: &RestoreOptions) -> Result<Restored> {
        let root = Directory::open(&self.root)?.lock();
        let unfinished =
            Unfinished::find(self)?.filter(|earlier| earlier.restore.is_restore_of(source));
        let is_whole = matches!(aim, Aim::Target(_)) && options.paths.is_empty();
        self.reach(
            &root,
            &Goal { target: source, aim, made_for: source, options, unfinished },
            |draft| {
                if is_whole {
                    return draft.restore(source);
                }
                draft.restore_in_part(source);
                Ok(())
            },
        )
    }

    fn reach(
        &self,
        root: &Directory,
        goal: &Goal,
        describe: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<Restored> {
        let RestoreOptions { force, dry_run, .. } = *goal.options;
        let (plan, saved_at, litter, checkpoint) = super::retry_capture(|| {
            let (mut capture, plan) = self.plan(goal)?;
            let saved_at = checks::git(
                Listing::of(goal.made_for).metadata()?,
                &capture.metadata,
                &plan.steps,
                force,
            )?;
            let litter = std::mem::take(&mut capture.litter);
            let record = || self.record(capture, &plan.steps, goal.unfinished.as_ref(), &describe);
            let checkpoint = (!dry_run).then(record).transpose()?;
            Ok((plan, saved_at, litter, checkpoint))
        })?;
        let mut restored = Restored {
            changes: plan.steps,
            obstacles: plan.obstacles,
            conflicts: plan.conflicts,
            saved_at,
            ..Restored::default()
        };
        if let Some(checkpoint) = checkpoint {
            apply::remove_litter(root, &litter);
            restored.carry_out(root, goal.target, &self.progress);
            if restored.obstacles.is_empty() && restored.conflicts.is_empty() {
                Unfinished::rule_out(self, &checkpoint);
            }
            restored.checkpoint = Some(checkpoint);
        }
        Ok(restored)
    }

    fn plan(&self, goal: &Goal) -> Result<(Capture, Plan)> {
        let target = Listing::of(goal.target);
        let mut scope = goal.unfinished.as_ref().map_or(Ok(Scope::default()), Unfinished::scope)?;
        // What was written may be ignored by now, and must still be seen.
        let named: Vec<&RelativePath> = match &goal.aim {
            Aim::Target(Selection::Under(_)) => Vec::new(),
            Aim::Target(Selection::Exactly(paths) | Selection::Only(paths)) => {
                paths.iter().collect()
            }
            Aim::Reversals(reversals) => reversals.keys().collect(),
        };
        scope.forced.extend(named.into_iter().map(|path| (path.clone(), false)));
        loop {
            let upload = self.thread.owner().upload();
            let upload = if goal.options.dry_run { upload.discarding() } else { upload };
            let capture = Capture::take(self, upload, &scope)?;
            let mut plan = match &goal.aim {
                Aim::Reversals(reversals) => reversal::plan(&capture.entries()?, reversals),
                Aim::Target(selection) => {
                    let differences =
                        capture.differences_from(&target)?.into_iter().map(FileChange::reversed);
                    let plan = Plan::make(&differences.collect::<Vec<_>>(), selection);
                    checks::safe_to_write(&target, &plan.steps)?;
                    plan
                }
            };
            if plan.wanted.iter().all(|(path, whole)| scope.forced.get(path) >= Some(whole)) {
                plan.steps
                    .retain(|step| !capture.git_folders.iter().any(|git| git.covers(&step.path)));
                return Ok((capture, plan));
            }
            for (path, whole) in plan.wanted {
                *scope.forced.entry(path).or_default() |= whole;
            }
        }
    }

    /// The commits come before any file changes, so that undo works however far that gets.
    fn record(
        &self,
        capture: Capture,
        steps: &[FileChange],
        unfinished: Option<&Unfinished>,
        describe: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<Checkpoint> {
        let metadata = capture.metadata.clone();
        let present = capture.commit(&self.thread, |draft, _| {
            draft.set_label(if unfinished.is_some() {
                "partly restored"
            } else {
                "before restore"
            });
            draft.skip_if_unchanged();
            Ok(())
        })?;
        checks::readable(&present, steps.iter().filter_map(|step| step.old.as_ref()))?;
        let before = unfinished
            .map_or(Ok(present.clone()), |earlier| earlier.commit_state_before(&present))?;
        self.thread.clone().if_head(Some(before.id())).commit(|draft| {
            match unfinished {
                Some(earlier) => draft.continue_restore(&earlier.restore),
                None => describe(draft)?,
            }
            draft.set_metadata(&metadata)?;
            set_files(
                draft,
                Some(&Listing::of(&present)),
                steps.iter().map(|step| (&step.path, &step.new)),
            )
        })
    }
}

impl Restored {
    fn carry_out(&mut self, root: &Directory, target: &Checkpoint, progress: &Progress) {
        let failures = apply::apply(root, &self.changes, target, progress);
        self.changes.retain(|step| {
            failures.binary_search_by(|failure| failure.path.cmp(&step.path)).is_err()
        });
        self.obstacles.extend(failures);
    }
}
