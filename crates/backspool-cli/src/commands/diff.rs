use std::path::PathBuf;

use backspool::compare::{baseline, compare};
use backspool::folder::{FileChange, FilePatch, Folder, Listing, RelativePath, Side};
use backspool::{Checkpoint, Kind, Selector, Thread};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{BOLD, CYAN, GREEN, Output, RED, count, safe, warn};
use crate::progress::watching;
use crate::{files, render};

#[derive(clap::Args)]
pub struct Args {
    /// The old side [default: the active version]
    #[arg(value_name = "REF")]
    from: Option<Selector>,
    /// The new side [default: the present state]
    #[arg(value_name = "REF")]
    to: Option<Selector>,
    /// Compare only these files and folders
    #[arg(value_name = "PATH", last = true)]
    paths: Vec<PathBuf>,
    /// For a folder, count the changed lines of each file
    #[arg(long)]
    stat: bool,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let old = self
            .from
            .as_ref()
            .map_or_else(|| Ok(baseline(&thread)?), |from| cli.select(&thread, from))?;
        let (kind, new) = (
            thread.info()?.kind,
            cli.select(&thread, self.to.as_ref().unwrap_or(&Selector::Latest))?,
        );
        match kind {
            Kind::Folder => self.diff_files(&thread, &old, &new, out),
            _ if self.stat || !self.paths.is_empty() => Err(Failure::usage(format!(
                "PATH and --stat are for folders, and this is a {kind}"
            ))),
            _ => render::comparison(out, &compare(kind, &old, &new)?),
        }
    }

    fn diff_files(
        &self,
        thread: &Thread,
        old: &Checkpoint,
        new: &Checkpoint,
        out: &mut Output,
    ) -> Outcome {
        let (before, after) = (Listing::of(old), Listing::of(new));
        let working = Folder::of(thread)?.filter(|_| self.to.is_none());
        let (mut changes, new_side) = match &working {
            Some(folder) => (
                watching("Reading", "file", folder.progress(), || folder.changes_since(&before))?,
                Side::Working(folder),
            ),
            None => (before.changes_to(&after)?, Side::Saved(&after)),
        };
        let paths = files::resolve_all(thread, &self.paths)?;
        for path in paths.iter().filter(|path| **path != RelativePath::default()) {
            let is_changed = changes.iter().any(|change| path.covers(&change.path));
            if !is_changed && before.get(path)?.is_none() {
                return Err(Failure::new(format!("neither side has captured {path}")));
            }
        }
        changes.retain(|change| {
            paths.is_empty() || paths.iter().any(|path| path.covers(&change.path))
        });
        if out.json {
            let to = working.is_none().then(|| new.id().to_string());
            let slots = (!changes.is_empty()).then(|| json!({"slot": "files", "files": changes}));
            return out
                .json(&json!({"from": old.id().to_string(), "to": to, "slots": slots.as_slice()}));
        }
        let whole = !self.stat && out.raw().is_some();
        let patches = changes.iter().map(|change| {
            Ok((change, FilePatch::new(change, Side::Saved(&before), new_side, whole)?))
        });
        if self.stat { print_stat(out, patches) } else { print_patches(out, patches) }
    }
}

fn print_patches<'c>(
    out: &mut Output,
    patches: impl Iterator<Item = Outcome<(&'c FileChange, FilePatch)>>,
) -> Outcome {
    let mut unsaid: Vec<&FileChange> = Vec::new();
    for patch in patches {
        let (change, patch) = patch?;
        if patch.text.is_empty() {
            unsaid.push(change);
            continue;
        }
        // A file in the patch speaks for the folders that came or went with it.
        while unsaid.pop_if(|above| above.path.covers(&change.path)).is_some() {}
        if !out.colour {
            out.content(&patch.text)?;
            continue;
        }
        let mut in_hunks = false;
        for line in safe(&String::from_utf8_lossy(&patch.text)).lines() {
            in_hunks = line.starts_with("@@") || in_hunks && !line.starts_with("diff ");
            let style = match line.bytes().next() {
                _ if !in_hunks => BOLD,
                Some(b'@') => CYAN,
                Some(b'+') => GREEN,
                Some(b'-') => RED,
                _ => anstyle::Style::new(),
            };
            writeln!(out, "{style}{line}{style:#}")?;
        }
    }
    if !unsaid.is_empty() {
        out.flush()?;
        warn(&format!(
            "{} changed in ways that a patch cannot show; --stat lists them",
            count(unsaid.len(), "path")
        ));
    }
    Ok(())
}

fn print_stat<'c>(
    out: &mut Output,
    patches: impl Iterator<Item = Outcome<(&'c FileChange, FilePatch)>>,
) -> Outcome {
    let (mut paths, mut added, mut removed) = (0_usize, 0, 0);
    for patch in patches {
        let (change, patch) = patch?;
        match patch.added + patch.removed {
            0 => write!(out, "{:>13}  ", if patch.binary { "binary" } else { "" })?,
            _ => write!(
                out,
                "{GREEN}{:>+6} {RED}{:>6}{RED:#}  ",
                patch.added,
                format!("-{}", patch.removed)
            )?,
        }
        files::print_change(out, change)?;
        (paths, added, removed) = (paths + 1, added + patch.added, removed + patch.removed);
    }
    writeln!(
        out,
        "{} changed, {} added, {removed} removed",
        count(paths, "path"),
        count(added, "line")
    )
}
