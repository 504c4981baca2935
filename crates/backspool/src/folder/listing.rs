//! The files of a checkpoint, and how two sets of them differ.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Entry, FILES, RelativePath};
use crate::{Checkpoint, Item, Result, Sequence};

/// The files of one checkpoint, sorted by path.
#[derive(Clone)]
pub struct Listing {
    pub(crate) items: Sequence,
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listed {
    /// Where.
    pub path: RelativePath,
    /// What.
    #[serde(flatten)]
    pub entry: Entry,
}

/// A path at which two states differ. `None` is nothing at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileChange {
    /// Where.
    pub path: RelativePath,
    /// What the old state has there.
    pub old: Option<Entry>,
    /// What the new state has there.
    pub new: Option<Entry>,
}

/// Entries to put in place of a listing's own.
pub(crate) type Overlay = BTreeMap<RelativePath, Option<Entry>>;

impl Listing {
    /// The files of `checkpoint`. One that has none gives an empty listing.
    pub fn of(checkpoint: &Checkpoint) -> Self {
        Self { items: checkpoint.slot(FILES) }
    }

    /// The checkpoint that it belongs to, which reads its files' contents.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.items.checkpoint()
    }

    /// What is at `path`.
    pub fn get(&self, path: &RelativePath) -> Result<Option<Entry>> {
        Ok(self.get_each([path])?.remove(0))
    }

    /// `path` and all that is beneath it.
    pub fn under(&self, path: &RelativePath) -> Result<Vec<Listed>> {
        let items = match path.is_root() {
            true => self.items.read(..)?,
            false => {
                let ends = self.items.locate(&[path.key(), &path.end_key()])?;
                self.items.read(ends[0].0..ends[1].0)?
            }
        };
        items.iter().map(Listed::from_item).collect()
    }

    /// Up to `most` of what is directly in the folder `path`, starting past `after`. What is deeper
    /// is skipped, not read.
    pub fn children(
        &self,
        path: &RelativePath,
        after: Option<&RelativePath>,
        most: usize,
    ) -> Result<Vec<Listed>> {
        let mut from = after.map_or_else(|| [path.key(), &[0]].concat(), RelativePath::end_key);
        let mut children: Vec<Listed> = Vec::new();
        while children.len() < most {
            let start = self.items.locate(&[&from])?[0].0;
            let page = self
                .items
                .read(start..start + 64)?
                .iter()
                .map(Listed::from_item)
                .collect::<Result<Vec<_>>>()?;
            children.extend(page.iter().filter(|listed| listed.path.split().0 == *path).cloned());
            let last = page
                .last()
                .and_then(|last| last.path.ancestors().find(|above| above.split().0 == *path));
            let Some(last) = last else { break };
            from = last.end_key();
        }
        children.truncate(most);
        Ok(children)
    }

    /// What was added, changed or deleted between this listing and `newer`, in order of path.
    ///
    /// What `newer` did not capture is not taken for deleted: only the topmost such path is given.
    pub fn changes_to(&self, newer: &Self) -> Result<Vec<FileChange>> {
        Ok(known_changes(self.differences(Some(newer), &Overlay::new())?))
    }

    /// Every path at which `newer` has another entry, captured or not, in order.
    pub fn differences_to(&self, newer: &Self) -> Result<Vec<FileChange>> {
        self.differences(Some(newer), &Overlay::new())
    }

    /// The nearest entry at or above `path`, which speaks for it if it was not captured.
    pub fn nearest(&self, path: &RelativePath) -> Result<Option<Listed>> {
        for path in path.ancestors() {
            if let Some(entry) = self.get(&path)? {
                return Ok(Some(Listed { path, entry }));
            }
        }
        Ok(None)
    }

    /// The `paths` are in ascending order.
    pub(crate) fn get_each<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RelativePath>,
    ) -> Result<Vec<Option<Entry>>> {
        let found =
            self.items.locate(&paths.into_iter().map(RelativePath::key).collect::<Vec<_>>())?;
        found.iter().map(|(_, item)| item.as_ref().map(Entry::from_item).transpose()).collect()
    }

    /// Every path at which this listing differs from `base` with `overlay` on top, captured or not.
    pub(crate) fn differences(
        &self,
        base: Option<&Self>,
        overlay: &Overlay,
    ) -> Result<Vec<FileChange>> {
        let mut sides: BTreeMap<RelativePath, [Option<Entry>; 2]> = BTreeMap::new();
        let replaced = match base {
            Some(base) => self
                .items
                .diff(&base.items)?
                .into_iter()
                .map(|change| [change.removed, change.added])
                .collect(),
            None => vec![[self.items.read(..)?, Vec::new()]],
        };
        for (side, items) in replaced.iter().flat_map(|pair| pair.iter().enumerate()) {
            for item in items {
                sides.entry(RelativePath::from_key(item.key())).or_default()[side] =
                    Some(Entry::from_item(item)?);
            }
        }
        for ((path, new), old) in overlay.iter().zip(self.get_each(overlay.keys())?) {
            sides.insert(path.clone(), [old, new.clone()]);
        }
        let changes = sides.into_iter().filter(|(_, [old, new])| old != new);
        Ok(changes.map(|(path, [old, new])| FileChange { path, old, new }).collect())
    }
}

impl Listed {
    fn from_item(item: &Item) -> Result<Self> {
        Ok(Self { path: RelativePath::from_key(item.key()), entry: Entry::from_item(item)? })
    }
}

impl FileChange {
    /// `added`, `modified`, `deleted` or `not captured`.
    pub fn status(&self) -> &'static str {
        match (&self.old, &self.new) {
            (_, Some(Entry::NotCaptured { .. })) => "not captured",
            (None | Some(Entry::NotCaptured { .. }), _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        }
    }

    /// Whether it is a folder that came, went or changed its mode.
    pub fn is_of_a_folder(&self) -> bool {
        self.new.as_ref().or(self.old.as_ref()).is_some_and(Entry::is_folder)
    }

    /// Of [all differences](Listing::differences_to), those of which both sides are known: none at
    /// or beneath what either did not capture.
    pub fn certain(mut differences: Vec<Self>) -> Vec<Self> {
        let is_unknown = |change: &Self| {
            [&change.old, &change.new].into_iter().flatten().any(|entry| entry.omission().is_some())
        };
        differences.dedup_by(|below, above| is_unknown(above) && above.path.covers(&below.path));
        differences.retain(|change| !is_unknown(change));
        differences
    }

    pub(crate) fn reversed(self) -> Self {
        Self { path: self.path, old: self.new, new: self.old }
    }
}

pub(crate) fn is_captured(entry: &Option<Entry>) -> bool {
    entry.as_ref().is_some_and(|entry| entry.omission().is_none())
}

pub(crate) fn known_changes(mut differences: Vec<FileChange>) -> Vec<FileChange> {
    differences.retain(|change| is_captured(&change.old) || is_captured(&change.new));
    differences.dedup_by(|below, above| {
        above.status() == "not captured" && above.path.covers(&below.path)
    });
    differences
}

/// Changes the files of a draft to `base` with `overlay` on top.
pub(crate) fn set_files<'e>(
    draft: &mut crate::Draft,
    base: Option<&Listing>,
    overlay: impl Iterator<Item = (&'e RelativePath, &'e Option<Entry>)>,
) -> Result<()> {
    let items = overlay.map(|(path, entry)| {
        (path.key().to_vec(), entry.as_ref().map(|entry| entry.to_item(path)))
    });
    draft.merge(FILES, base.map(|base| &base.items), items.collect())
}
