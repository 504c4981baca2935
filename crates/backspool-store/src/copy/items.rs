//! Giving the target the items of segments, at the positions that they have in the source.

use std::collections::BTreeMap;

use rangemap::RangeSet;

use crate::catalog::{Batch, Expect, Write};
use crate::id::SegmentId;
use crate::partition::Partition;
use crate::sequence::block::{Block, Placed};
use crate::sequence::segment::{self, SegmentRange};
use crate::{Error, Item, Result, keys};

/// Adds to `batch` what makes the target hold `wanted`. Returns the stored size of what it lacked.
///
/// It is a conflict if the target has other items there, as a store restored from its files may.
pub fn send(
    source: &Partition,
    target: &Partition,
    wanted: Vec<SegmentRange>,
    batch: &mut Batch,
) -> Result<u64> {
    let mut segments: BTreeMap<SegmentId, RangeSet<u64>> = BTreeMap::new();
    wanted.into_iter().for_each(|range| {
        segments.entry(range.segment).or_default().insert(range.start..range.end())
    });
    if !segments.is_empty() {
        let signal = keys::copy_signal(target.scope);
        batch.expect(
            signal.clone(),
            target.catalog().stamp(signal.clone())?.map_or(Expect::Absent, Expect::Stamped),
        );
        batch.put(signal, &());
    }
    segments
        .into_iter()
        .map(|(segment, wanted)| send_segment(source, target, segment, &wanted, batch))
        .sum()
}

/// No two blocks may overlap, so an item that falls within one of the target's is merged into it.
/// Every block in reach is stamped: a collector then spares it, and a writer that seals it is noticed.
fn send_segment(
    source: &Partition,
    target: &Partition,
    segment: SegmentId,
    wanted: &RangeSet<u64>,
    batch: &mut Batch,
) -> Result<u64> {
    let Some((first, last)) =
        wanted.first().zip(wanted.last()).map(|(first, last)| (first.start, last.end - 1))
    else {
        return Ok(0);
    };
    let blocks = |lasts| keys::blocks(target.scope, segment, lasts);
    let scans = [
        blocks(0..first).last(1),
        blocks(first..last).first(usize::MAX),
        blocks(last..u64::MAX).first(1),
    ];
    let rows = target.catalog().read(&scans)?.concat();
    let theirs =
        rows.iter().map(|row| row.decode::<Block>()?.items()).collect::<Result<Vec<_>>>()?;
    let ranges: Vec<SegmentRange> = wanted
        .iter()
        .map(|range| SegmentRange { segment, start: range.start, len: range.end - range.start })
        .collect();
    let mut missing: BTreeMap<u64, Item> =
        wanted.iter().cloned().flatten().zip(segment::read(source, &ranges)?).collect();
    if theirs
        .iter()
        .flatten()
        .any(|(at, item)| missing.remove(at).is_some_and(|ours| ours != *item))
    {
        return Err(Error::conflict("the two stores have gone on differently from one state"));
    }

    let placed: Vec<Placed> = missing.into_iter().collect();
    let (mut rest, mut sent) = (&placed[..], 0);
    for (row, held) in rows.into_iter().zip(theirs) {
        let mut take_below = |end: u64| {
            rest.split_off(..rest.partition_point(|(at, _)| *at < end)).unwrap_or_default()
        };
        let before = take_below(held.first().map_or(0, |(at, _)| *at));
        let within = take_below(keys::block_last(&row.key) + 1);
        sent += segment::put_blocks(target, segment, before, batch);
        batch.expect(row.key.clone(), Expect::Stamped(row.stamp));
        if within.is_empty() {
            batch.writes.push(Write::Touch(row.key));
            continue;
        }
        let mut items = [&held, within].concat();
        items.sort_unstable_by_key(|(at, _)| *at);
        let merged = Block::new(&items);
        sent += merged.size();
        batch.put(row.key, &merged);
    }
    Ok(sent + segment::put_blocks(target, segment, rest, batch))
}
