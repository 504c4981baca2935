//! Storing an edited log, and keeping it quick to read.

use super::edit::Run;
use super::log::{Base, Log, Piece, Table, Tables};
use super::segment::{self, SegmentRange, Tail};
use crate::catalog::Batch;
use crate::id::ChunkId;
use crate::{Result, Upload, rows};

/// The most pieces in a checkpoint's row.
const MAX_PIECES: usize = 32;

/// Each table has at least this many times the pieces of the one above it.
const GROWTH: usize = 8;

/// Ranges with fewer items than this may be gathered.
const SHORT: u64 = 16;

/// About the items in a block: the most that a read decompresses in vain to reach a range.
const BLOCK_ITEMS: u64 = 48;

/// Adds to `batch` the blocks, and to `upload` any table, of `old` as `runs` change it.
pub fn store(
    old: Log,
    runs: Vec<Run>,
    upload: &Upload,
    batch: &mut Batch,
    tail: &mut Tail,
) -> Result<Log> {
    let (old, mut pieces, mut added) = (Table::new(old), Vec::new(), Vec::new());
    for run in runs {
        match run {
            Run::Kept(range) => pieces.extend(old.slice(range)),
            Run::New(items) => pieces.push(tail.reserve(&mut added, items).into()),
        }
    }
    let mut log = Log::new(old.log.base, pieces);

    // A log that has been cut short should not go on paying for a table of its whole past.
    let (len, crowded) = (log.len() as usize, log.pieces.len() > MAX_PIECES);
    let merges = |log: &Log, base: &Base| {
        crowded && base.pieces < GROWTH * log.pieces.len() || base.pieces > GROWTH * len
    };
    let mut tables = Tables::new(&upload.partition);
    while log.base.as_ref().is_some_and(|base| merges(&log, base)) {
        log = tables.flatten(log)?;
    }
    if log.pieces.len() > MAX_PIECES {
        let (places, ranges): (Vec<usize>, Vec<SegmentRange>) =
            scattered(&log, tail).into_iter().unzip();
        let mut items = segment::read(&upload.partition, &ranges)?.into_iter();
        for (place, range) in places.into_iter().zip(ranges) {
            log.pieces[place] =
                tail.reserve(&mut added, items.by_ref().take(range.len as usize)).into();
        }
        log = Log::new(log.base, log.pieces);
    }
    if !added.is_empty() {
        tail.append(&upload.partition, batch, added)?;
    }
    if log.pieces.len() > MAX_PIECES { file(log, upload) } else { Ok(log) }
}

/// The short ranges, by their place in the log, if they lie among so many replaced items that
/// copying them together pays. Each copy is owed to at least two edits, which bounds the cost.
fn scattered(log: &Log, tail: &Tail) -> Vec<(usize, SegmentRange)> {
    let stored = |(place, piece): (usize, &Piece)| {
        Some((place, piece.in_segment().filter(|range| !tail.is_ahead(range))?))
    };
    let mut ranges: Vec<(usize, SegmentRange)> =
        log.pieces.iter().enumerate().filter_map(stored).collect();
    ranges.sort_unstable_by_key(|(_, range)| *range);
    let (mut wanted, mut in_vain) = (0, 0);
    for [(_, before), (_, range)] in
        ranges.array_windows().filter(|[_, (_, range)]| range.len < SHORT)
    {
        let gap =
            (before.segment == range.segment).then(|| range.start.saturating_sub(before.end()));
        in_vain += gap.unwrap_or(BLOCK_ITEMS).min(BLOCK_ITEMS);
        wanted += range.len;
    }
    ranges.retain(|(_, range)| in_vain > 2 * wanted && range.len < SHORT);
    ranges.sort_unstable();
    ranges
}

/// Moves the pieces into a table, but for the last, which the next append is likely to lengthen.
fn file(mut log: Log, upload: &Upload) -> Result<Log> {
    let last = log.pieces.pop_if(|piece| piece.segment.is_some());
    let bytes = rows::encode(&log);
    let beneath =
        log.base.iter().flat_map(|below| below.beneath.iter().copied().chain([below.id])).collect();
    let base = Base { id: ChunkId::of(&bytes), pieces: log.pieces.len(), beneath };
    upload.stage(&[(base.id, &bytes)])?;
    let whole = Piece { segment: None, start: 0, len: log.len() };
    Ok(Log::new(Some(base), [whole].into_iter().chain(last).collect()))
}
