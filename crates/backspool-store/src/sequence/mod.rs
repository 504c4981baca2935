//! What a slot holds: a sequence of items, stored as a log or as a tree.

pub(crate) mod block;
pub(crate) mod builder;
mod diff;
pub(crate) mod edit;
mod item;
pub(crate) mod log;
mod log_writer;
pub(crate) mod segment;
pub(crate) mod tree;
mod value;

use std::ops::{Bound, Range, RangeBounds};

pub use self::diff::{Change, differing_ranges};
pub use self::item::{Item, Reference};
use self::log::Tables;
use self::tree::Nodes;
pub use self::value::Value;
pub(crate) use self::value::{Form, Origin};
use crate::partition::Partition;
use crate::{Checkpoint, Error, Result, rows};

/// How many items [`Sequence::iter`] reads at a time.
const PAGE: usize = 4096;

/// The items of one slot at one checkpoint. Nothing is read until you ask for it.
#[derive(Clone)]
pub struct Sequence {
    checkpoint: Checkpoint,
    slot: String,
    value: Value,
}

impl Sequence {
    pub(crate) fn new(checkpoint: &Checkpoint, slot: &str, value: Value) -> Self {
        let value = Value { origin: Some(checkpoint.origin()), ..value };
        Self { checkpoint: checkpoint.clone(), slot: slot.to_owned(), value }
    }

    /// The checkpoint that it was read from.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        self.value.len() as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its stored form, for an item to [refer to](Item::referring_to) or another slot to
    /// [share](crate::Draft::share).
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The sequence that one of this one's items refers to.
    pub fn follow(&self, value: &Value) -> Self {
        Self::new(&self.checkpoint, &self.slot, value.clone())
    }

    /// The items in `range`, as far as there are any. It costs what it returns.
    pub fn read(&self, range: impl RangeBounds<usize>) -> Result<Vec<Item>> {
        let Range { start, end } = bounds(&range, self.len());
        self.reading(|partition| {
            self.unspill(self.value.read(partition, start as u64..end as u64)?)
        })
    }

    /// The item at `index`.
    pub fn get(&self, index: usize) -> Result<Option<Item>> {
        Ok(self.read(index..=index)?.pop())
    }

    /// Every item, read a page at a time.
    pub fn iter(&self) -> impl Iterator<Item = Result<Item>> {
        // Neighbours in a much edited log lie far apart, and each page would visit every block.
        let page = match &self.value.form {
            Form::Log(log) if log.base.is_some() => self.len(),
            _ => PAGE,
        };
        (0..self.len())
            .step_by(page)
            .flat_map(move |start| rows::each(self.read(start..start + page)))
    }

    /// The bytes of every item, end to end: what [`Draft::set_bytes`](crate::Draft::set_bytes) got.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.iter().try_for_each(|item| item.map(|item| bytes.extend_from_slice(item.bytes())))?;
        Ok(bytes)
    }

    /// [`bytes`](Self::bytes), which must be UTF-8.
    pub fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes()?)
            .map_err(|_| Error::invalid(format!("slot {:?} does not hold text", self.slot)))
    }

    /// The item with this key, in a slot that [`Draft::merge`](crate::Draft::merge) keeps sorted.
    pub fn find(&self, key: &[u8]) -> Result<Option<Item>> {
        Ok(self.locate(&[key])?.pop().and_then(|(_, item)| item))
    }

    /// For each of the ascending `keys`: the index at which it is or would be, and its item.
    pub fn locate(&self, keys: &[&[u8]]) -> Result<Vec<(usize, Option<Item>)>> {
        if self.value.tree().is_none() && !self.is_empty() || !keys.is_sorted() {
            return Err(Error::invalid(format!("slot {:?} or the keys are not sorted", self.slot)));
        }
        let Some(root) = self.value.tree() else { return Ok(vec![(0, None); keys.len()]) };
        self.reading(|partition| {
            let unspill = |item: Item| item.unspill(partition, &self.value);
            let found = Nodes::new(partition).locate(root, keys)?.into_iter();
            found.map(|(at, item)| Ok((at as usize, item.map(unspill).transpose()?))).collect()
        })
    }

    /// What turns this sequence into `newer`. What the two share in storage is not read.
    pub fn diff(&self, newer: &Self) -> Result<Vec<Change>> {
        self.checkpoint.partition().check_holds(newer.checkpoint.origin())?;
        let mut changes = newer.reading(|_| {
            self.reading(|partition| diff::diff(partition, &self.value, &newer.value))
        })?;
        for Change { removed, added, .. } in &mut changes {
            *removed = self.reading(|_| self.unspill(std::mem::take(removed)))?;
            *added = newer.reading(|_| newer.unspill(std::mem::take(added)))?;
        }
        Ok(changes)
    }

    /// Reads the chunks that say where its items are, which for a tree is all of it.
    pub(crate) fn check_index(&self) -> Result<()> {
        match &self.value.form {
            Form::Log(log) => {
                self.reading(|partition| Tables::new(partition).resolve(log.clone()).map(drop))
            }
            Form::Tree(_) => self.read(..).map(drop),
        }
    }

    fn unspill(&self, items: Vec<Item>) -> Result<Vec<Item>> {
        items
            .into_iter()
            .map(|item| item.unspill(self.checkpoint.partition(), &self.value))
            .collect()
    }

    fn reading<T>(&self, read: impl FnOnce(&Partition) -> Result<T>) -> Result<T> {
        self.checkpoint.reading(format_args!("slot {:?}", self.slot), read)
    }
}

/// The indexes that `range` names, with `len` for an open end.
pub(crate) fn bounds(range: &impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    start..end
}
