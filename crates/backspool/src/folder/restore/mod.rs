//! Restore and undo, on a working folder: save the present, record the restore, then change files.

mod apply;
mod plan;

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;

use self::plan::{Plan, Selection};
use super::capture::{Capture, Forced};
use super::disk::Directory;
use super::listing::{Overlay, set_files};
use super::{Entry, FileChange, Folder, GitPosition, Listing, Progress, RelativePath};
use crate::{Checkpoint, Draft, Error, ErrorKind, Reason, Result};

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
    selection: Selection,
    /// The checkpoint whose git position the change is meant for.
    made_for: &'a Checkpoint,
    options: &'a RestoreOptions,
}

impl Folder {
    /// Brings the folder to the state of `source`, touching only what differs.
    ///
    /// The present state is saved first, and nothing is deleted or overwritten unless that
    /// checkpoint holds it. A restore that was interrupted can be run again, or undone.
    pub fn restore(&self, source: &Checkpoint, options: &RestoreOptions) -> Result<Restored> {
        let root = Directory::open(&self.root)?.lock();
        let goal = Goal {
            target: source,
            selection: Selection::under(&options.paths),
            made_for: source,
            options,
        };
        self.check_named(source, &options.paths)?;
        let earlier = self.thread.head()?.filter(|head| head.is_restore_of(source));
        self.reach(&root, &goal, earlier.as_ref(), |draft| match options.paths[..] {
            [] => draft.restore(source),
            _ => {
                draft.restore_in_part(source);
                Ok(())
            }
        })
    }

    /// Takes back the last restore, at just the paths that it changed. A second undo redoes it.
    /// Of the options, `paths` is not used.
    pub fn undo(&self, options: &RestoreOptions) -> Result<Restored> {
        let root = Directory::open(&self.root)?.lock();
        let (last, replaced) = self.thread.undoable()?;
        let replaced =
            replaced.ok_or_else(|| Error::conflict("no files were saved before that restore"))?;
        let changed = || -> Result<Selection> {
            let changes =
                Listing::of(&last).differences(Some(&Listing::of(&replaced)), &Overlay::new())?;
            Ok(Selection::Exactly(changes.into_iter().map(|change| change.path).collect()))
        };
        // Repeating an undo that was interrupted should finish it, not redo the restore.
        if matches!(last.reason(), Reason::Undo(_)) && self.thread.info()?.head == Some(last.id()) {
            let goal = Goal { target: &last, selection: changed()?, made_for: &last, options };
            let (capture, plan) = self.plan(&goal, true)?;
            if !plan.steps.is_empty()
                && is_unfinished(&last, &plan.steps)?
                && capture.metadata.git == Listing::of(&last).git()?
            {
                return self.reach(&root, &goal, Some(&last), |draft| draft.undo());
            }
        }
        let goal = Goal { target: &replaced, selection: changed()?, made_for: &last, options };
        self.reach(&root, &goal, None, |draft| draft.undo())
    }

    /// `earlier` is a restore that this one may only have to finish.
    fn reach(
        &self,
        root: &Directory,
        goal: &Goal,
        earlier: Option<&Checkpoint>,
        record: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<Restored> {
        let (plan, saved_at, litter, checkpoint) = super::retry_capture(|| {
            let (mut capture, plan) = self.plan(goal, goal.options.dry_run)?;
            let saved_at = compare_git(
                Listing::of(goal.made_for).git()?,
                capture.metadata.git.as_ref(),
                goal.options.force,
            )?;
            let litter = std::mem::take(&mut capture.litter);
            let checkpoint = match earlier {
                _ if goal.options.dry_run => None,
                Some(earlier) if !plan.steps.is_empty() && is_unfinished(earlier, &plan.steps)? => {
                    Some(earlier.clone())
                }
                _ => Some(self.record(capture, &plan.steps, &record)?),
            };
            Ok((plan, saved_at, litter, checkpoint))
        })?;
        let mut restored =
            Restored { checkpoint, changes: plan.steps, obstacles: plan.obstacles, saved_at };
        if !goal.options.dry_run {
            apply::remove_litter(root, &litter);
            restored.carry_out(root, goal.target, &self.progress);
        }
        Ok(restored)
    }

    fn plan(&self, goal: &Goal, dry_run: bool) -> Result<(Capture, Plan)> {
        let target = Listing::of(goal.target);
        // What a restore wrote may be ignored by now, and undo must still see it.
        let mut forced: Forced = match &goal.selection {
            Selection::Exactly(paths) => paths.iter().map(|path| (path.clone(), false)).collect(),
            Selection::Under(_) => Forced::new(),
        };
        loop {
            let upload = self.thread.owner().upload();
            let capture =
                Capture::take(self, if dry_run { upload.discarding() } else { upload }, &forced)?;
            let differences: Vec<FileChange> =
                capture.differences_from(&target)?.into_iter().map(FileChange::reversed).collect();
            let plan = Plan::make(&differences, &goal.selection);
            if plan.wanted.iter().all(|(path, whole)| forced.get(path) >= Some(whole)) {
                check_steps(&target, &plan.steps)?;
                return Ok((capture, plan));
            }
            plan.wanted
                .into_iter()
                .for_each(|(path, whole)| *forced.entry(path).or_default() |= whole);
        }
    }

    /// Both commits come before any file changes, so that undo works however far that gets.
    fn record(
        &self,
        capture: Capture,
        steps: &[FileChange],
        describe: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<Checkpoint> {
        let metadata = capture.metadata.clone();
        let present = capture.commit(self, |draft| {
            draft.set_label("before restore");
            draft.skip_if_unchanged();
            Ok(())
        })?;
        check_readable(&present, steps.iter().filter_map(|step| step.old.as_ref()))?;
        self.thread.clone().if_head(Some(present.id())).commit(|draft| {
            describe(draft)?;
            draft.set_metadata(&metadata)?;
            set_files(
                draft,
                Some(&Listing::of(&present)),
                steps.iter().map(|step| (&step.path, &step.new)),
            )
        })
    }

    /// A path that is in neither state is more likely a slip than a wish to do nothing.
    fn check_named(&self, source: &Checkpoint, paths: &[RelativePath]) -> Result<()> {
        let listing = Listing::of(source);
        for path in paths.iter().filter(|path| !path.is_root()) {
            // Nothing is listed beneath what was not captured, so the nearest entry speaks for it.
            let mut nearest = path.clone();
            while !nearest.is_root() && listing.get(&nearest)?.is_none() {
                nearest = nearest.split().0;
            }
            match listing
                .get(&nearest)?
                .filter(|entry| nearest == *path || entry.omission().is_some())
            {
                Some(Entry::NotCaptured { reason }) => {
                    return Err(Error::not_found(format!(
                        "{source} did not capture {path}: it was {reason}"
                    )));
                }
                None if self.root.join(path.to_path_buf()).symlink_metadata().is_err() => {
                    return Err(Error::not_found(format!(
                        "{path} is neither in {source} nor in the folder"
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Listing {
    /// Writes the files, or those that `options` names, into another folder. That is created if
    /// need be, and nothing in it is overwritten.
    pub fn export(
        &self,
        folder: &Path,
        options: &RestoreOptions,
        progress: &Progress,
    ) -> Result<Restored> {
        for path in options.paths.iter().filter(|path| !path.is_root()) {
            if !super::listing::is_captured(&self.get(path)?) {
                return Err(Error::not_found(format!(
                    "{} does not have {path}",
                    self.checkpoint()
                )));
            }
        }
        let additions: Vec<FileChange> = self
            .differences(None, &Overlay::new())?
            .into_iter()
            .map(FileChange::reversed)
            .collect();
        let plan = Plan::make(&additions, &Selection::under(&options.paths));
        check_steps(self, &plan.steps)?;
        let mut restored = Restored { changes: plan.steps, ..Restored::default() };
        if !options.dry_run {
            std::fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
            restored.carry_out(&Directory::open(folder)?, self.checkpoint(), progress);
        }
        Ok(restored)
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

/// Whether `steps` are only what `restore` has yet to do. Then the checkpoint before it holds all
/// that they overwrite, and undo should still lead there.
fn is_unfinished(restore: &Checkpoint, steps: &[FileChange]) -> Result<bool> {
    let replaced = restore.reason().restoration().and_then(|done| done.replaced);
    let replaced = replaced.map(|id| restore.thread().owner().find(id)).transpose()?.flatten();
    let Some(replaced) = replaced else { return Ok(false) };
    let entries =
        |checkpoint| Listing::of(checkpoint).get_each(steps.iter().map(|step| &step.path));
    let (before, after) = (entries(&replaced)?, entries(restore)?);
    let is_due = |(step, (before, after)): (&FileChange, (&Option<Entry>, &Option<Entry>))| {
        let is_half_done = step.old.as_ref().is_none_or(Entry::is_folder) && before != after;
        step.new == *after && (step.old == *before || is_half_done)
    };
    Ok(steps.iter().zip(before.iter().zip(&after)).all(is_due)
        && check_readable(&replaced, steps.iter().filter_map(|step| step.old.as_ref())).is_ok())
}

/// Reads back what is about to be overwritten: a damaged copy is no copy.
fn check_readable<'e>(holder: &Checkpoint, entries: impl Iterator<Item = &'e Entry>) -> Result<()> {
    entries.collect::<Vec<_>>().into_par_iter().try_for_each(|entry| match entry {
        Entry::File { content, .. } => holder.copy_blob(content, &mut std::io::sink()),
        _ => Ok(()),
    })
}

/// Refuses a listing that would lead a write out of the folder, or into what is never captured.
fn check_steps(target: &Listing, steps: &[FileChange]) -> Result<()> {
    let written = || steps.iter().filter(|step| step.new.is_some()).map(|step| &step.path);
    let parents: BTreeSet<RelativePath> =
        written().map(|path| path.split().0).filter(|parent| !parent.is_root()).collect();
    let entries = target.get_each(&parents)?;
    let no_folder = parents
        .iter()
        .zip(entries)
        .find(|(_, entry)| !entry.as_ref().is_some_and(Entry::is_folder));
    match written().find(|path| !path.is_safe_to_write()).or(no_folder.map(|(parent, _)| parent)) {
        Some(path) => {
            Err(Error::invalid(format!("{} lists an unsafe path: {path}", target.checkpoint())))
        }
        None => Ok(()),
    }
}

/// Returns `then` if git has moved since.
fn compare_git(
    then: Option<GitPosition>,
    now: Option<&GitPosition>,
    force: bool,
) -> Result<Option<GitPosition>> {
    let Some((then, now)) = then.zip(now).filter(|(then, now)| then != *now) else {
        return Ok(None);
    };
    if then.branch == now.branch || force {
        return Ok(Some(then));
    }
    let name = |git: &GitPosition| {
        git.branch.as_ref().map_or("a detached head".to_owned(), |name| format!("branch {name:?}"))
    };
    Err(Error::new(
        ErrorKind::Conflict,
        format!(
            "those files were saved on {} and git is now on {}, where they would show as changes \
             to the wrong branch; switch back first, or use --force",
            name(&then),
            name(now)
        ),
    ))
}
