//! Typed, checksummed rows on top of the catalog's opaque ones.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::catalog::{Batch, Catalog, Expect, Key, KeyRange, Outcome, Row, Scan, Stamp, Write};
use crate::{Error, ErrorKind, Result, format, id};

/// How many rows one step of a long scan fetches.
pub const PAGE: usize = 256;

/// Covers the key too, so that a row found under the wrong key is damage.
fn checksum(key: &Key, payload: &[u8]) -> [u8; 4] {
    (xxh3_64_with_seed(payload, xxh3_64(&key.bytes)) as u32).to_le_bytes()
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("records have no field that fails to serialise")
}

/// Turns a page, or the failure to read it, into a stream of results.
pub fn each<T>(page: Result<Vec<T>>) -> impl Iterator<Item = Result<T>> {
    let (items, error) = match page {
        Ok(items) => (items, None),
        Err(error) => (Vec::new(), Some(Err(error))),
    };
    items.into_iter().map(Ok).chain(error)
}

impl Row {
    pub(crate) fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let checked = self.value.split_last_chunk();
        let checked = checked.filter(|(payload, sum)| checksum(&self.key, payload) == **sum);
        checked.and_then(|(payload, _)| postcard::from_bytes(payload).ok()).ok_or_else(|| {
            let Key { table, bytes } = &self.key;
            Error::damaged(format!("row {} of {table:?} fails its checksum", hex::encode(bytes)))
        })
    }
}

impl Batch {
    pub(crate) fn new() -> Self {
        let stamp = Stamp(i64::from_le_bytes(id::random()));
        Self {
            stamp,
            format: format::CURRENT,
            preconditions: Vec::new(),
            writes: Vec::new(),
            frees_space: false,
        }
    }

    pub(crate) fn expect(&mut self, key: Key, expect: Expect) {
        self.preconditions.push((key, expect));
    }

    pub(crate) fn put(&mut self, key: Key, record: &impl Serialize) {
        let mut value = encode(record);
        value.extend(checksum(&key, &value));
        self.writes.push(Write::Put(key, value));
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.writes.push(Write::Delete(key));
    }

    pub(crate) fn delete_range(&mut self, range: KeyRange) {
        self.writes.push(Write::DeleteRange(range));
    }

    /// Deletes a row, unless it has been written or touched since it was read.
    pub(crate) fn delete_unchanged(&mut self, key: Key, stamp: Stamp) {
        self.expect(key.clone(), Expect::Stamped(stamp));
        self.delete(key);
    }
}

/// The shapes of read and write that the engine uses.
impl dyn Catalog {
    pub(crate) fn scan(&self, scan: Scan) -> Result<Vec<Row>> {
        Ok(self.read(&[scan])?.pop().unwrap_or_default())
    }

    pub(crate) fn get(&self, key: Key) -> Result<Option<Row>> {
        Ok(self.scan(key.alone().first(1))?.pop())
    }

    pub(crate) fn get_each(&self, keys: impl IntoIterator<Item = Key>) -> Result<Vec<Option<Row>>> {
        let scans: Vec<Scan> = keys.into_iter().map(|key| key.alone().first(1)).collect();
        if scans.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.read(&scans)?.into_iter().map(|mut rows| rows.pop()).collect())
    }

    pub(crate) fn stamp(&self, key: Key) -> Result<Option<Stamp>> {
        Ok(self.get(key)?.map(|row| row.stamp))
    }

    /// Visits a whole range in ascending order. Where the catalog's own structure is damaged there is
    /// an error, with whatever can be reached on either side of it.
    pub(crate) fn walk(&self, range: KeyRange) -> impl Iterator<Item = Result<Row>> {
        let mut rest = range.clone();
        self.pages(range.first(PAGE)).flat_map(move |page| match page {
            Ok(rows) => {
                rest.start = rows
                    .last()
                    .map_or(std::mem::take(&mut rest.start), |last| last.key.successor());
                rows.into_iter().map(Ok).collect()
            }
            Err(damage) if damage.kind() == ErrorKind::Damaged => self.around(damage, rest.clone()),
            Err(error) => vec![Err(error)],
        })
    }

    fn around(&self, damage: Error, mut range: KeyRange) -> Vec<Result<Row>> {
        let singly =
            |scan| self.pages(scan).map_while(|page| page.ok()?.pop()).collect::<Vec<Row>>();
        let before = singly(range.clone().first(1));
        range.start = before.last().map_or(range.start, |last| last.key.successor());
        let after = singly(range.last(1)).into_iter().rev();
        before.into_iter().map(Ok).chain([Err(damage)]).chain(after.map(Ok)).collect()
    }

    /// Repeats a scan until its range is used up. Different pages may see different snapshots.
    pub(crate) fn pages(&self, scan: Scan) -> impl Iterator<Item = Result<Vec<Row>>> {
        let mut next = Some(scan);
        std::iter::from_fn(move || {
            let mut scan = next.take()?;
            if let Err(interrupted) = crate::process::check_interrupt() {
                return Some(Err(interrupted));
            }
            Some(self.scan(scan.clone()).and_then(|rows| {
                let Some(Row { key, .. }) = rows.get(scan.limit - 1) else { return Ok(rows) };
                // Such a key would send the next page backwards, and the walk would never end.
                if !(&scan.range.start..&scan.range.end).contains(&&key.bytes) {
                    return Err(Error::damaged("the catalog's keys are out of order"));
                }
                match scan.descending {
                    true => scan.range.end = key.bytes.clone(),
                    false => scan.range.start = key.successor(),
                }
                next = Some(scan);
                Ok(rows)
            }))
        })
    }

    /// Whether the batch was applied.
    pub(crate) fn try_apply(&self, batch: Batch) -> Result<bool> {
        Ok(batch.writes.is_empty() || self.apply(Arc::new(batch))? == Outcome::Applied)
    }
}
