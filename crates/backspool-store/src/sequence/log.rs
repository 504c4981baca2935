//! Logs: piece tables over the items of segments.
//!
//! A few pieces fit in a checkpoint's row. When edits have made too many, they are filed as a
//! table, and the row's pieces refer to ranges of that. Tables merge by size, as in an LSM tree, so
//! an edit stores its item and a few hundred bytes, however long the log is.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Item;
use super::segment::{self, SegmentRange};
use crate::id::{ChunkId, SegmentId};
use crate::partition::Partition;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Log {
    /// `Some` only if a piece refers to it.
    pub base: Option<Base>,
    pub pieces: Vec<Piece>,
}

/// An earlier log, stored as a chunk. It holds no items, so it keeps alive only those that a piece
/// above it still reaches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Base {
    pub id: ChunkId,
    pub pieces: usize,
    /// The tables below it, so that all are fetched at once. Only a hint: they may be collected.
    pub beneath: Vec<ChunkId>,
}

/// Consecutive items of a segment or, with none, of the log's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub segment: Option<SegmentId>,
    pub start: u64,
    pub len: u64,
}

/// A log that can be sliced in logarithmic time.
pub struct Table {
    pub log: Log,
    ends: Vec<u64>,
}

/// Loads tables, each at most once.
pub struct Tables<'a> {
    partition: &'a Partition,
    loaded: HashMap<ChunkId, Rc<Table>>,
}

impl Piece {
    pub fn positions(self) -> Range<u64> {
        self.start..self.start + self.len
    }

    pub fn in_segment(self) -> Option<SegmentRange> {
        Some(SegmentRange { segment: self.segment?, start: self.start, len: self.len })
    }
}

impl From<SegmentRange> for Piece {
    fn from(SegmentRange { segment, start, len }: SegmentRange) -> Self {
        Self { segment: Some(segment), start, len }
    }
}

impl Log {
    /// Joins pieces that continue one another, and lets go of a base that none refers to.
    pub fn new(base: Option<Base>, mut pieces: Vec<Piece>) -> Self {
        pieces.dedup_by(|next, piece| {
            let continues = next.segment == piece.segment && next.start == piece.start + piece.len;
            piece.len += if continues { next.len } else { 0 };
            continues
        });
        Self { base: base.filter(|_| pieces.iter().any(|piece| piece.segment.is_none())), pieces }
    }

    pub fn len(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len).sum()
    }

    pub fn slice(&self, wanted: Range<u64>) -> Self {
        Self::new(self.base.clone(), Table::new(self.clone()).slice(wanted).collect())
    }
}

impl Table {
    pub fn new(log: Log) -> Self {
        let mut end = 0;
        let ends = log.pieces.iter().map(|piece| {
            end += piece.len;
            end
        });
        Self { ends: ends.collect(), log }
    }

    /// The pieces that hold the items in `wanted`, cut to fit.
    pub fn slice(&self, wanted: Range<u64>) -> impl Iterator<Item = Piece> {
        let first = self.ends.partition_point(|&end| end <= wanted.start);
        self.log.pieces[first..].iter().zip(&self.ends[first..]).map_while(move |(piece, &end)| {
            let begins = end - piece.len;
            let (from, to) = (wanted.start.max(begins), wanted.end.min(end));
            (from < to).then(|| Piece {
                start: piece.start + from - begins,
                len: to - from,
                ..*piece
            })
        })
    }
}

impl<'a> Tables<'a> {
    pub fn new(partition: &'a Partition) -> Self {
        Self { partition, loaded: HashMap::new() }
    }

    pub fn get(&mut self, base: &Base) -> Result<Rc<Table>> {
        if !self.loaded.contains_key(&base.id) {
            self.load(base, &[])?;
        }
        Ok(Rc::clone(&self.loaded[&base.id]))
    }

    /// Fetches every table of a log at once. The lowest grows with the log, so only a read of all
    /// of it should.
    pub fn load_all(&mut self, log: &Log) -> Result<()> {
        log.base.as_ref().map_or(Ok(()), |base| self.load(base, &base.beneath))
    }

    fn load(&mut self, base: &Base, hinted: &[ChunkId]) -> Result<()> {
        let ids = [hinted, &[base.id]].concat();
        for (id, bytes) in ids.iter().zip(self.partition.try_chunks(&ids)?) {
            let undecodable = |_| Error::damaged("a log's table cannot be decoded");
            match bytes.and_then(|bytes| postcard::from_bytes(&bytes).map_err(undecodable)) {
                Ok(log) => drop(self.loaded.insert(*id, Rc::new(Table::new(log)))),
                Err(damage) if *id == base.id => return Err(damage),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// The same items, with one table fewer beneath them.
    pub fn flatten(&mut self, log: Log) -> Result<Log> {
        let Some(base) = &log.base else { return Ok(log) };
        let (table, mut pieces) = (self.get(base)?, Vec::new());
        for piece in log.pieces {
            match piece.segment {
                Some(_) => pieces.push(piece),
                None => pieces.extend(table.slice(piece.positions())),
            }
        }
        Ok(Log::new(table.log.base.clone(), pieces))
    }

    /// Where its items are.
    pub fn resolve(&mut self, mut log: Log) -> Result<Vec<SegmentRange>> {
        while log.base.is_some() {
            log = self.flatten(log)?;
        }
        Ok(log.pieces.into_iter().filter_map(Piece::in_segment).collect())
    }

    pub fn read(&mut self, log: Log) -> Result<Vec<Item>> {
        segment::read(self.partition, &self.resolve(log)?)
    }
}
