//! The first seam: a few ordered tables of opaque rows, read in snapshots and written atomically.
//!
//! A catalog knows nothing of what rows mean, and checks no checksums: all logic stays above it.

mod sqlite;

use std::sync::Arc;

pub use self::sqlite::SqliteCatalog;
use crate::Result;
pub use crate::postgres::PostgresCatalog;

/// Where a store keeps everything but its packs.
///
/// Any call may be a network round trip, so callers batch.
pub trait Catalog: Send + Sync {
    /// The format version that the store records.
    fn format(&self) -> Result<u32>;

    /// Answers each scan, all from one consistent snapshot.
    fn read(&self, scans: &[Scan]) -> Result<Vec<Vec<Row>>>;

    /// Makes all of a batch's writes, durably, if all of its preconditions hold; or else none.
    ///
    /// Sending a batch a second time reports [`Outcome::Applied`] and changes nothing, as long as
    /// a row that it put still bears its id. After an error the batch may or may not have landed.
    fn apply(&self, batch: Arc<Batch>) -> Result<Outcome>;

    /// Fails if its own structure is damaged, so that a scan could miss rows.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// What tells it from a clone of itself, as far as anything does.
    fn identity(&self) -> Result<String> {
        Ok(String::new())
    }

    /// Gives the space of deleted rows back to the system, and leaves no trace of their bytes.
    fn compact(&self) -> Result<()>;

    /// The bytes that the catalog occupies.
    fn size(&self) -> Result<u64>;
}

/// A key space, ordered bytewise. `docs/design.md` lists the rows of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    /// Settings, signals and uploads in progress.
    Meta,
    /// Thread ids and version numbers, and what they stand for.
    Names,
    /// One row a thread.
    Threads,
    /// One row a checkpoint.
    Checkpoints,
    /// The items of logs.
    Blocks,
    /// Small chunks, and the places of those in packs.
    Chunks,
}

impl Table {
    /// Every table.
    pub const ALL: [Self; 6] =
        [Self::Meta, Self::Names, Self::Threads, Self::Checkpoints, Self::Blocks, Self::Chunks];
}

/// The address of one row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The row's table.
    pub table: Table,
    /// The row's key within it.
    pub bytes: Vec<u8>,
}

/// The random id of a batch, which every row that it writes or touches then bears.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub i64);

/// A row as it was read.
#[derive(Clone, Debug)]
pub struct Row {
    /// Where it is.
    pub key: Key,
    /// The batch that last wrote or touched it.
    pub stamp: Stamp,
    /// What it holds.
    pub value: Vec<u8>,
}

/// The keys from `start` up to, and not including, `end`.
#[derive(Clone, Debug)]
pub struct KeyRange {
    /// The table that they are in.
    pub table: Table,
    /// The lowest key.
    pub start: Vec<u8>,
    /// The first key past the range.
    pub end: Vec<u8>,
}

/// A request for the first or last rows of a range.
#[derive(Clone, Debug)]
pub struct Scan {
    /// Where to look.
    pub range: KeyRange,
    /// The most rows to return.
    pub limit: usize,
    /// Whether to start from the highest key.
    pub descending: bool,
}

/// What a precondition demands of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// There is no such row.
    Absent,
    /// There is one, whatever its stamp.
    Present,
    /// There is one, and it bears this stamp.
    Stamped(Stamp),
}

/// One change to the catalog.
#[derive(Clone, Debug)]
pub enum Write {
    /// Inserts or replaces a row.
    Put(Key, Vec<u8>),
    /// Stamps a row, if there is one, and leaves its value alone.
    Touch(Key),
    /// Removes a row, if there is one.
    Delete(Key),
    /// Removes every row of a range.
    DeleteRange(KeyRange),
    /// Records a new format version.
    SetFormat(u32),
}

/// One atomic change. No two of its writes concern the same row.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Its id.
    pub stamp: Stamp,
    /// The format that the writer assumes. In any other, the batch fails as `Unsupported`.
    pub format: u32,
    /// What must hold beforehand.
    pub preconditions: Vec<(Key, Expect)>,
    /// What changes.
    pub writes: Vec<Write>,
    /// Whether it is a step towards freeing space, and so may use what is set aside for a full disk.
    pub frees_space: bool,
}

/// What became of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// It is on disk.
    Applied,
    /// Nothing changed. This is the first key whose precondition failed.
    Refused(Key),
}

impl Key {
    pub(crate) fn new(table: Table, parts: &[&[u8]]) -> Self {
        Self { table, bytes: parts.concat() }
    }

    /// The lowest key above this one.
    pub(crate) fn successor(&self) -> Vec<u8> {
        [&self.bytes[..], &[0]].concat()
    }

    /// The range of just this key.
    pub(crate) fn alone(self) -> KeyRange {
        KeyRange { table: self.table, end: self.successor(), start: self.bytes }
    }

    /// The range of all keys that start with this one.
    pub(crate) fn and_below(self) -> KeyRange {
        let end = match self.bytes.iter().rposition(|&byte| byte < u8::MAX) {
            Some(last) => [&self.bytes[..last], &[self.bytes[last] + 1]].concat(),
            // No key is this long and this high: only names are long, and UTF-8 has no 0xff.
            None => vec![u8::MAX; 64],
        };
        KeyRange { table: self.table, start: self.bytes, end }
    }
}

impl KeyRange {
    pub(crate) fn first(self, limit: usize) -> Scan {
        Scan { range: self, limit, descending: false }
    }

    pub(crate) fn last(self, limit: usize) -> Scan {
        Scan { range: self, limit, descending: true }
    }
}
