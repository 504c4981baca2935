//! The paths that a conversation names and changes.

use std::path::{Path, PathBuf};

use backspool::conversation::Writer;
use backspool::folder::{Entry, FileChange, Folder, Omission, RelativePath};
use backspool::{Checkpoint, Draft, Result};

/// The slot of the paths that are captured even if ignored: those that edit tools have named, and
/// those that the agent has made ignored.
const WATCHED: &str = ".watched";

/// How many paths of one step are noted or watched.
const AT_ONCE: usize = 1000;

pub fn watched(head: Option<&Checkpoint>) -> Result<Vec<RelativePath>> {
    let items = head.map(|head| head.slot(WATCHED).read(..)).transpose()?.unwrap_or_default();
    items.iter().map(|item| RelativePath::new(&*String::from_utf8_lossy(item.bytes()))).collect()
}

/// Where in the folder a write to `path` lands. Through a symlink, that is the link or its target.
pub fn places(folder: &Folder, path: &Path) -> Vec<RelativePath> {
    let resolve = |existing: &Path| {
        Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
    };
    let real: [Option<PathBuf>; 2] =
        [path.ancestors().skip(1).find_map(resolve), path.canonicalize().ok()];
    let mut places: Vec<_> =
        real.iter().flatten().filter_map(|real| folder.locate(folder.root(), real)).collect();
    places.dedup();
    places
}

pub fn watch<'p>(
    draft: &mut Draft,
    paths: impl IntoIterator<Item = &'p RelativePath>,
) -> Result<()> {
    let known = watched(draft.head())?;
    let new = paths.into_iter().filter(|path| !known.contains(path));
    draft.append(
        WATCHED,
        new.filter_map(|path| path.to_path_buf().into_os_string().into_string().ok()),
    )
}

/// `differences` are from the snapshot before a call to the one after.
pub fn note_step(
    writer: &mut Writer,
    differences: Vec<FileChange>,
    edits: Option<&[RelativePath]>,
) -> Result<()> {
    let is_ignored = |change: &&FileChange| {
        change.new.as_ref().and_then(Entry::omission) == Some(Omission::Ignored)
    };
    let ignored: Vec<&FileChange> = differences.iter().filter(is_ignored).collect();
    let was_a_file = |change: &&FileChange| {
        matches!(change.old, Some(Entry::File { .. } | Entry::Symlink { .. }))
    };
    let hidden = differences
        .iter()
        .filter(was_a_file)
        .filter(|change| ignored.iter().any(|top| top.path.covers(&change.path)));
    let hidden: Vec<&RelativePath> = hidden.map(|change| &change.path).take(AT_ONCE + 1).collect();
    // More than that is a folder that should have been ignored all along.
    if (1..=AT_ONCE).contains(&hidden.len()) {
        watch(writer.draft, hidden)?;
    }
    let changes =
        FileChange::certain(differences).into_iter().filter(|change| !change.is_of_a_folder());
    let own = changes.filter(|change| edits.is_none_or(|edits| edits.contains(&change.path)));
    writer.add_changed_files(own.take(AT_ONCE).map(|change| change.path.to_string()))
}
