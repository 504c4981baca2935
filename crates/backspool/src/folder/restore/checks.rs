//! What must hold before a restore changes anything.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::folder::{
    Entry, FileChange, Folder, GitPosition, Listing, Metadata, RelativePath, path,
};
use crate::{Checkpoint, Error, Result};

/// A path that is in neither state is more likely a slip than a wish to do nothing.
pub fn named(folder: &Folder, source: &Checkpoint, paths: &[RelativePath]) -> Result<()> {
    for path in paths.iter().filter(|path| !path.is_root()) {
        let nearest = Listing::of(source).nearest(path)?;
        if let Some(reason) = nearest.as_ref().and_then(|nearest| nearest.entry.omission()) {
            return Err(Error::not_found(format!(
                "{source} did not capture {path}: it was {reason}"
            )));
        }
        if nearest.is_none_or(|nearest| nearest.path != *path)
            && folder.root.join(path.to_path_buf()).symlink_metadata().is_err()
        {
            return Err(Error::not_found(format!(
                "{path} is neither in {source} nor in the folder"
            )));
        }
    }
    Ok(())
}

/// Reads back what is about to be overwritten: a damaged copy is no copy.
pub fn readable<'e>(holder: &Checkpoint, entries: impl Iterator<Item = &'e Entry>) -> Result<()> {
    entries.collect::<Vec<_>>().into_par_iter().try_for_each(|entry| match entry {
        Entry::File { content, .. } => holder.copy_blob(content, &mut std::io::sink()),
        _ => Ok(()),
    })
}

/// Refuses a listing that would lead a write out of the folder, or into what is never captured.
pub fn safe_to_write(target: &Listing, steps: &[FileChange]) -> Result<()> {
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

/// Refuses to change the files of a repository that is on another branch now. Returns where the
/// folder's own stood `then`, if it has moved.
pub fn git(
    then: Metadata,
    now: &Metadata,
    steps: &[FileChange],
    force: bool,
) -> Result<Option<GitPosition>> {
    let is_touched = |name: &str| {
        let top = path::unescape(name).and_then(|top| RelativePath::new(top).ok());
        top.is_some_and(|top| steps.iter().any(|step| top.covers(&step.path)))
    };
    let own =
        then.git.as_ref().zip(now.git.as_ref()).map(|(then, now)| ("git".to_owned(), then, now));
    let nested = then.nested.iter().filter_map(|(name, then)| {
        let now =
            now.nested.get(name).filter(|now| now.branch != then.branch && is_touched(name))?;
        Some((format!("the repository in {name}"), then, now))
    });
    let switched = own.into_iter().chain(nested).find(|(_, then, now)| then.branch != now.branch);
    let Some((repository, was, is)) = switched.filter(|_| !force) else {
        return Ok(then.git.filter(|then| now.git.as_ref().is_some_and(|now| now != then)));
    };
    let name = |git: &GitPosition| {
        git.branch.as_ref().map_or("a detached head".to_owned(), |name| format!("branch {name:?}"))
    };
    Err(Error::conflict(format!(
        "those files were saved on {} and {repository} is now on {}, where they would show as \
         changes to the wrong branch; switch back first, or use --force",
        name(was),
        name(is)
    )))
}
