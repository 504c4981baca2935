//! Segments: where the items of logs are appended, never to change or move.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::Item;
use super::block::{Block, Placed};
use crate::catalog::{Batch, Row};
use crate::error::tolerate_damage;
use crate::id::{self, SegmentId};
use crate::partition::Partition;
use crate::{Error, Result, keys, parallel};

/// Loose rows are sealed into one compressed block when they weigh this much.
const BLOCK_WEIGHT: usize = 48 << 10;

/// Tiny items count as this heavy, which bounds the number of loose rows.
const LEAST_WEIGHT: usize = 192;

/// Ranges this close together are fetched by one scan.
const NEARBY: u64 = 16;

/// Consecutive items of one segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentRange {
    pub segment: SegmentId,
    pub start: u64,
    pub len: u64,
}

impl SegmentRange {
    pub fn end(&self) -> u64 {
        self.start + self.len
    }
}

/// The growing end of a segment. It lives in the row of the one thread that extends the segment,
/// so the compare-and-set on that row also guards the segment's length.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tail {
    pub segment: SegmentId,
    len: u64,
    /// Items from here on are in loose rows, one a commit.
    sealed: u64,
    loose_weight: usize,
}

impl Tail {
    pub fn new() -> Self {
        Self { segment: SegmentId(id::random()), len: 0, sealed: 0, loose_weight: 0 }
    }

    pub fn is_used(&self) -> bool {
        self.len > 0
    }

    /// Adds `items` to those that will be appended, and says where they will then be.
    pub fn reserve(
        &self,
        pending: &mut Vec<Item>,
        items: impl IntoIterator<Item = Item>,
    ) -> SegmentRange {
        let before = pending.len() as u64;
        pending.extend(items);
        SegmentRange {
            segment: self.segment,
            start: self.len + before,
            len: pending.len() as u64 - before,
        }
    }

    /// Whether any of `range` is only reserved.
    pub fn is_ahead(&self, range: &SegmentRange) -> bool {
        range.segment == self.segment && range.end() > self.len
    }

    /// Adds to `batch` the rows for `items`, of which there is at least one.
    pub fn append(
        &mut self,
        partition: &Partition,
        batch: &mut Batch,
        items: Vec<Item>,
    ) -> Result<()> {
        let end = self.len + items.len() as u64;
        let mut placed: Vec<Placed> = (self.len..).zip(items).collect();
        let total = self.loose_weight + placed.iter().map(weight).sum::<usize>();
        if total < BLOCK_WEIGHT {
            self.loose_weight = total;
        } else {
            placed.splice(..0, self.take_loose(partition, batch)?);
            (self.sealed, self.loose_weight) = (end, 0);
        }
        self.len = end;

        // Each share is heavier than all the loose rows together, so no new block takes the key of
        // a row that this batch deletes.
        put_blocks(partition, self.segment, &placed, batch);
        Ok(())
    }

    /// The items of the loose rows, which `batch` then deletes. If one is damaged all are left as
    /// they are, so that old damage does not stop new writes.
    fn take_loose(&self, partition: &Partition, batch: &mut Batch) -> Result<Vec<Placed>> {
        let loose = keys::blocks(partition.scope, self.segment, self.sealed..self.len);
        let rows = partition.catalog().scan(loose.first(usize::MAX))?;
        let Ok(blocks) = tolerate_damage(rows.iter().map(open).collect::<Result<Vec<_>>>())? else {
            return Ok(Vec::new());
        };
        rows.into_iter().for_each(|row| batch.delete_unchanged(row.key, row.stamp));
        Ok(blocks.into_iter().flatten().collect())
    }
}

/// Adds items to `batch` as blocks of even weight, which leaves no runt. Returns their stored size.
pub fn put_blocks(
    partition: &Partition,
    segment: SegmentId,
    placed: &[Placed],
    batch: &mut Batch,
) -> u64 {
    let total: usize = placed.iter().map(weight).sum();
    let (share, mut filled) = (total / (total / BLOCK_WEIGHT).max(1), 0);
    let groups = placed.split_inclusive(|item| {
        filled = if filled >= share { 0 } else { filled } + weight(item);
        filled >= share
    });
    let groups: Vec<&[Placed]> = groups.collect();
    let blocks = parallel::map(&groups, total, |group| Block::new(group));
    for (group, block) in groups.iter().zip(&blocks) {
        batch.put(keys::block(partition.scope, segment, group[group.len() - 1].0), block);
    }
    blocks.iter().map(Block::size).sum()
}

fn weight((_, item): &Placed) -> usize {
    item.weight().max(LEAST_WEIGHT)
}

fn open(row: &Row) -> Result<Vec<Placed>> {
    row.decode::<Block>()?.items()
}

/// The items of `ranges`, end to end, fetched in one call to the catalog.
pub fn read(partition: &Partition, ranges: &[SegmentRange]) -> Result<Vec<Item>> {
    if ranges.is_empty() {
        return Ok(Vec::new());
    }
    let rows = fetch(partition, ranges)?;
    let bytes = rows.iter().map(|row| row.value.len()).sum();
    let mut segments: HashMap<SegmentId, Vec<Placed>> = HashMap::new();
    // A damaged block matters only if an item that is wanted turns out to be missing.
    let mut damage = Error::damaged("items of a log are missing");
    for (row, block) in rows.iter().zip(parallel::map(&rows, bytes, open)) {
        match block {
            Ok(placed) => segments.entry(keys::block_segment(&row.key)).or_default().extend(placed),
            Err(error) => damage = error,
        }
    }
    let mut items = Vec::new();
    for range in ranges {
        let placed = segments.get(&range.segment).map_or(&[][..], Vec::as_slice);
        let index = |position| placed.partition_point(|(at, _)| *at < position);
        let found = &placed[index(range.start)..index(range.end())];
        if found.len() as u64 != range.len {
            return Err(damage);
        }
        items.extend(found.iter().map(|(_, item)| item.clone()));
    }
    Ok(items)
}

/// Each block that holds part of `ranges`, once, in order of key.
fn fetch(partition: &Partition, ranges: &[SegmentRange]) -> Result<Vec<Row>> {
    let mut spans = ranges.to_vec();
    spans.sort_unstable();
    spans.dedup_by(|next, span| {
        let near = next.segment == span.segment && next.start <= span.end() + NEARBY;
        if near {
            span.len = span.len.max(next.end() - span.start);
        }
        near
    });
    let mut scans = Vec::new();
    for span in spans {
        let (blocks, last) = (|at| keys::blocks(partition.scope, span.segment, at), span.end() - 1);
        scans.extend([blocks(span.start..last).first(usize::MAX), blocks(last..u64::MAX).first(1)]);
    }
    let rows = partition.catalog().read(&scans)?.into_iter().flatten();
    Ok(rows
        .map(|row| (row.key.bytes.clone(), row))
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect())
}
