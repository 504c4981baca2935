use std::hash::{Hash, Hasher};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Item;
use super::log::{self, LogRange};
use super::tree::{Nodes, Root};
use crate::id::Scope;
use crate::partition::Partition;
use crate::{CheckpointId, Result};

/// Where a sequence's items are stored: a few dozen bytes, however many items there are.
///
/// Equal values hold equal items. Unequal ones may too, if they were written separately.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Value {
    /// The first items.
    pub(crate) tree: Option<Root>,
    /// The rest.
    pub(crate) ranges: Vec<LogRange>,
    #[serde(skip)]
    pub(crate) origin: Option<Origin>,
}

/// The checkpoint that a value was read from. A commit that uses the value demands that this
/// checkpoint still exists, and so knows that the items do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub scope: Scope,
    pub checkpoint: CheckpointId,
}

impl Value {
    pub(crate) fn tree_len(&self) -> u64 {
        self.tree.map_or(0, |root| root.count)
    }

    pub(crate) fn len(&self) -> u64 {
        self.tree_len() + self.ranges.iter().map(|range| range.len).sum::<u64>()
    }

    /// The pieces of log that hold the items in `wanted`. Those in the tree are left out.
    pub(crate) fn log_ranges(&self, wanted: Range<u64>) -> impl Iterator<Item = LogRange> {
        let mut offset = self.tree_len();
        self.ranges.iter().filter_map(move |range| {
            let (start, end) = (wanted.start.max(offset), wanted.end.min(offset + range.len));
            let piece = (start < end).then(|| range.slice(start - offset..end - offset));
            offset += range.len;
            piece
        })
    }

    /// The items in `wanted`, as they are stored.
    pub(crate) fn read(&self, partition: &Partition, wanted: Range<u64>) -> Result<Vec<Item>> {
        let logged = log::read(partition, &self.log_ranges(wanted.clone()).collect::<Vec<_>>())?;
        let Some(root) = self.tree.filter(|root| wanted.start < root.count) else {
            return Ok(logged);
        };
        let mut items = Nodes::new(partition).read(root, wanted)?;
        items.extend(logged);
        Ok(items)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        (&self.tree, &self.ranges) == (&other.tree, &other.ranges)
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.tree, &self.ranges).hash(state);
    }
}
