//! What the commands that deal with a folder's files have in common.

use std::path::{Path, PathBuf};

use backspool::Thread;
use backspool::folder::{
    Entry, FileChange, Folder, Listed, Obstacle, Omission, RelativePath, Restored,
};
use backspool::summary::CheckpointSummary;
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::output::{DIM, GREEN, Output, RED, YELLOW, count, one_line, size, warn};

/// How many of a restore's changes are listed. A dry run lists them all.
const LISTED: usize = 20;

/// The working folder of a thread of that kind.
pub fn working_folder(thread: &Thread) -> Outcome<Folder> {
    let none = Failure::new(format!("thread {:?} has no working folder here", thread.name()));
    Folder::of(thread)?.ok_or(none.hint("`restore REF --to DIR` writes its files to any folder"))
}

/// A path is relative to the current folder, as in git; or to the thread's, from outside it.
pub fn resolve(thread: &Thread, path: &Path) -> Outcome<RelativePath> {
    let here = std::env::current_dir()?;
    let within = Folder::of(thread)?.and_then(|folder| folder.locate(&here, path));
    Ok(within.map_or_else(|| RelativePath::new(path), Ok)?)
}

pub fn resolve_all(thread: &Thread, paths: &[PathBuf]) -> Outcome<Vec<RelativePath>> {
    paths.iter().map(|path| resolve(thread, path)).collect()
}

pub fn print_listing(out: &mut Output, listed: &[Listed]) -> Outcome {
    listed.iter().try_for_each(|Listed { path, entry }| match entry {
        Entry::File { mode, content } => {
            writeln!(out, "{mode:04o} {:>10}  {path}", size(content.size()))
        }
        Entry::Folder { mode } => writeln!(out, "{mode:04o} {:>10}  {path}/", ""),
        Entry::Symlink { target } => {
            writeln!(out, "link {:>10}  {path} -> {}", "", one_line(&target.to_string_lossy()))
        }
        Entry::NotCaptured { reason: Omission::Ignored | Omission::Excluded } => Ok(()),
        Entry::NotCaptured { reason } => {
            writeln!(out, "{DIM}{:15}  {path} (not captured: {reason}){DIM:#}", "")
        }
    })
}

pub fn print_change(out: &mut Output, change: &FileChange) -> Outcome {
    let style = match change.status() {
        "added" => GREEN,
        "deleted" => RED,
        _ => YELLOW,
    };
    writeln!(
        out,
        "{style}{:12}{style:#} {}{}",
        change.status(),
        change.path,
        if change.is_of_a_folder() { "/" } else { "" }
    )
}

pub fn print_changes(out: &mut Output, changes: &[FileChange], all: bool) -> Outcome {
    let listed = if all { changes.len() } else { changes.len().min(LISTED) };
    changes[..listed].iter().try_for_each(|change| print_change(out, change))?;
    if listed < changes.len() {
        writeln!(out, "and {} more", changes.len() - listed)?;
    }
    Ok(())
}

/// Says what a restore, an undo or an export did, and fails if it could not do everything.
pub fn report(out: &mut Output, restored: &Restored, dry_run: bool, done: &str) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        head: Option<CheckpointSummary>,
        files: &'a [FileChange],
        obstacles: &'a [Obstacle],
        dry_run: bool,
    }
    let Restored { checkpoint, changes, obstacles, left_out, .. } = restored;
    left_out.iter().for_each(|one| warn(&format!("{} was not captured: {}", one.path, one.cause)));
    mention_git(restored);
    if out.json {
        let head = checkpoint.as_ref().map(CheckpointSummary::of).transpose()?;
        out.json(&Report { head, files: changes, obstacles, dry_run })?;
    } else {
        print_changes(out, changes, dry_run)?;
        match dry_run {
            true => writeln!(out, "{} would change.", count(changes.len(), "path"))?,
            false => writeln!(out, "{} changed. {done}", count(changes.len(), "path"))?,
        }
    }
    fail_on_obstacles(out, obstacles)
}

pub fn fail_on_obstacles(out: &mut Output, obstacles: &[Obstacle]) -> Outcome {
    out.flush()?;
    obstacles
        .iter()
        .for_each(|obstacle| warn(&format!("left {} alone: {}", obstacle.path, obstacle.cause)));
    match obstacles.len() {
        0 => Ok(()),
        left => Err(Failure::new(format!("{} could not be restored", count(left, "path")))
            .hint("mend the cause, or move what is in the way, and run the same command again")),
    }
}

pub fn mention_git(restored: &Restored) {
    if let Some(git) = &restored.saved_at {
        let commit = git
            .commit
            .as_ref()
            .map_or("before the first commit".to_owned(), |id| format!("on commit {id:.12}"));
        warn(&format!("git has moved: these files were saved {commit}"));
    }
}
