//! Follows references from checkpoints to everything that they hold, visiting each thing once.
//! A collector wants the set that it visits; verification wants its verdicts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use rangemap::{RangeMap, RangeSet};

use crate::chunk::Body;
use crate::error::tolerate_damage;
use crate::id::{ChunkId, SegmentId};
use crate::partition::Partition;
use crate::sequence::Form;
use crate::sequence::block::Block;
use crate::sequence::log::{Base, Piece, Tables};
use crate::sequence::segment::SegmentRange;
use crate::sequence::tree::Node;
use crate::{Error, Item, Reference, Result, Value, keys};

/// The first damage found beneath something. Failures to look are the outer `Result`.
pub type Verdict = Option<Error>;

/// How many chunks are read at a time.
const BATCH: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Reads only what can hold references.
    Structure,
    /// Reads and checks every byte.
    Bytes,
}

pub struct Tracer<'a> {
    partition: &'a Partition,
    depth: Depth,
    nodes: HashMap<ChunkId, Verdict>,
    /// Apart from `nodes`, since a user's file may have the very bytes of a node.
    contents: HashMap<ChunkId, Verdict>,
    segments: HashMap<SegmentId, Segment>,
    tables: Tables<'a>,
    /// For each table that was reached, the positions that have been found sound.
    sound_in_tables: HashMap<ChunkId, RangeSet<u64>>,
    pub bytes_read: u64,
    /// If it is `Some`, whatever is visited for the first time is added to it.
    pub journal: Option<Journal>,
}

#[derive(Default)]
pub struct Journal {
    pub chunks: Vec<ChunkId>,
    pub items: Vec<SegmentRange>,
}

#[derive(Default)]
struct Segment {
    /// The positions that can be read, as far as the segment has been scanned.
    readable: RangeSet<u64>,
    /// The references of the items that have not been visited.
    references: BTreeMap<u64, Vec<Reference>>,
    visited: RangeSet<u64>,
    /// Each block that has been scanned: the positions from its first to its last, and its size.
    blocks: Vec<(Range<u64>, u64)>,
    /// For each damaged position, an index into `errors`.
    damaged: RangeMap<u64, usize>,
    errors: Vec<Error>,
}

impl<'a> Tracer<'a> {
    pub fn new(partition: &'a Partition, depth: Depth) -> Self {
        let (nodes, contents, segments, sound_in_tables) = Default::default();
        let tables = Tables::new(partition);
        Self {
            partition,
            depth,
            nodes,
            contents,
            segments,
            tables,
            sound_in_tables,
            bytes_read: 0,
            journal: None,
        }
    }

    pub fn visited_chunk(&self, id: ChunkId) -> bool {
        self.nodes.contains_key(&id)
            || self.contents.contains_key(&id)
            || self.sound_in_tables.contains_key(&id)
    }

    /// Every chunk that was visited, in order.
    pub fn chunks(&self) -> Vec<ChunkId> {
        let all = self.nodes.keys().chain(self.contents.keys()).chain(self.sound_in_tables.keys());
        all.copied().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The stored size of the blocks that were visited.
    pub fn block_bytes(&self) -> u64 {
        let visited = |segment: &Segment| -> u64 {
            segment
                .blocks
                .iter()
                .filter(|(span, _)| segment.visited.overlaps(span))
                .map(|(_, size)| size)
                .sum()
        };
        self.segments.values().map(visited).sum()
    }

    pub fn visited_item(&self, segment: SegmentId, position: u64) -> bool {
        self.segments.get(&segment).is_some_and(|segment| segment.visited.contains(&position))
    }

    pub fn values<'v>(&mut self, values: impl IntoIterator<Item = &'v Value>) -> Result<Verdict> {
        let mut verdict = None;
        for value in values {
            verdict = verdict.or(match &value.form {
                Form::Tree(root) => self.nodes(&[root.id])?,
                Form::Log(log) => self.pieces(log.base.as_ref(), log.pieces.iter().copied())?,
            });
        }
        Ok(verdict)
    }

    fn pieces(
        &mut self,
        base: Option<&Base>,
        pieces: impl Iterator<Item = Piece>,
    ) -> Result<Verdict> {
        let mut verdict = None;
        for piece in pieces {
            verdict = verdict.or(match (piece.in_segment(), base) {
                (Some(range), _) => self.range(&range)?,
                (None, Some(base)) => self.table(base, &piece.positions())?,
                (None, None) => Some(Error::damaged("a log has lost its table")),
            });
        }
        Ok(verdict)
    }

    fn table(&mut self, base: &Base, wanted: &Range<u64>) -> Result<Verdict> {
        let table = match tolerate_damage(self.tables.get(base))? {
            Ok(table) => table,
            Err(damage) => return Ok(Some(damage)),
        };
        if !self.sound_in_tables.contains_key(&base.id) {
            self.note(&[base.id]);
        }
        let fresh: Vec<Range<u64>> =
            self.sound_in_tables.entry(base.id).or_default().gaps(wanted).collect();
        let verdict = self
            .pieces(table.log.base.as_ref(), fresh.into_iter().flat_map(|gap| table.slice(gap)))?;
        if verdict.is_none() {
            self.sound_in_tables.entry(base.id).or_default().insert(wanted.clone());
        }
        Ok(verdict)
    }

    fn references(&mut self, references: &[&Reference]) -> Result<Verdict> {
        let (mut contents, mut nodes, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for reference in references {
            match reference {
                Reference::Value(value) => values.push(value),
                Reference::Blob(blob) => match blob.body {
                    Body::Chunk(id) => contents.push(id),
                    Body::Tree(root) => nodes.push(root.id),
                },
            }
        }
        Ok(self.contents(&contents)?.or(self.nodes(&nodes)?).or(self.values(values)?))
    }

    fn contents(&mut self, ids: &[ChunkId]) -> Result<Verdict> {
        let fresh: Vec<ChunkId> =
            ids.iter().copied().filter(|id| !self.contents.contains_key(id)).collect();
        self.note(&fresh);
        if self.depth == Depth::Structure {
            self.contents.extend(fresh.into_iter().map(|id| (id, None)));
            return Ok(None);
        }
        for batch in fresh.chunks(BATCH) {
            for (&id, read) in batch.iter().zip(self.partition.try_chunks(batch)?) {
                self.bytes_read += read.as_ref().map_or(0, |bytes| bytes.len() as u64);
                self.contents.insert(id, read.err());
            }
        }
        Ok(ids.iter().find_map(|id| self.contents[id].clone()))
    }

    fn nodes(&mut self, ids: &[ChunkId]) -> Result<Verdict> {
        let fresh: Vec<ChunkId> =
            ids.iter().copied().filter(|id| !self.nodes.contains_key(id)).collect();
        self.note(&fresh);
        for (&id, read) in fresh.iter().zip(self.partition.try_chunks(&fresh)?) {
            self.bytes_read += read.as_ref().map_or(0, |bytes| bytes.len() as u64);
            let verdict = match read.and_then(|bytes| Node::decode(&bytes)) {
                Err(damage) => Some(damage),
                Ok(Node::Leaf(items)) => {
                    self.references(&items.iter().flat_map(Item::references).collect::<Vec<_>>())?
                }
                Ok(Node::Inner(children)) => {
                    self.nodes(&children.iter().map(|child| child.root.id).collect::<Vec<_>>())?
                }
            };
            self.nodes.insert(id, verdict);
        }
        Ok(ids.iter().find_map(|id| self.nodes[id].clone()))
    }

    fn range(&mut self, range: &SegmentRange) -> Result<Verdict> {
        let (id, wanted) = (range.segment, range.start..range.end());
        let fresh: Vec<Range<u64>> = self.segment(id).visited.gaps(&wanted).collect();
        if !fresh.is_empty() {
            self.scan_up_to(id, wanted.end)?;
            self.segment(id).visited.insert(wanted.clone());
        }
        for gap in fresh {
            if let Some(journal) = &mut self.journal {
                journal.items.push(SegmentRange {
                    segment: id,
                    start: gap.start,
                    len: gap.end - gap.start,
                });
            }
            let segment = self.segment(id);
            for missing in segment.readable.gaps(&gap).collect::<Vec<_>>() {
                segment.blame(missing, Error::damaged("items of a log are missing or damaged"));
            }
            let held: Vec<_> = segment.references.extract_if(gap, |_, _| true).collect();
            for (position, references) in held {
                if let Some(damage) = self.references(&references.iter().collect::<Vec<_>>())? {
                    self.segment(id).blame(position..position + 1, damage);
                }
            }
        }
        let Segment { damaged, errors, .. } = self.segment(id);
        Ok(damaged.overlapping(&wanted).next().map(|(_, &error)| errors[error].clone()))
    }

    /// Reads the rest of a segment in one pass, since checkpoints will ask for it in slivers.
    fn scan_up_to(&mut self, id: SegmentId, end: u64) -> Result<()> {
        let (partition, depth) = (self.partition, self.depth);
        let segment = self.segments.entry(id).or_default();
        let scanned = segment.readable.last().map_or(0, |last| last.end);
        if end <= scanned {
            return Ok(());
        }
        for row in partition.catalog().walk(keys::blocks(partition.scope, id, scanned..u64::MAX)) {
            let Ok(row) = tolerate_damage(row)? else { continue };
            let Ok(block) = row.decode::<Block>() else { continue };
            let positions = block.positions.clone();
            let span =
                positions.first().zip(positions.last()).map(|(first, last)| first.start..last.end);
            segment.blocks.extend(span.map(|span| (span, row.value.len() as u64)));
            if block.has_references || depth == Depth::Bytes {
                let Ok(items) = block.items() else { continue };
                for (position, item) in items.into_iter().filter(|(at, _)| *at >= scanned) {
                    self.bytes_read += item.bytes().len() as u64;
                    if !item.references().is_empty() {
                        segment.references.insert(position, item.references().to_vec());
                    }
                }
            }
            segment.readable.extend(positions);
        }
        Ok(())
    }

    fn note(&mut self, chunks: &[ChunkId]) {
        self.journal.iter_mut().for_each(|journal| journal.chunks.extend(chunks));
    }

    fn segment(&mut self, id: SegmentId) -> &mut Segment {
        self.segments.entry(id).or_default()
    }
}

impl Segment {
    fn blame(&mut self, positions: Range<u64>, damage: Error) {
        self.damaged.insert(positions, self.errors.len());
        self.errors.push(damage);
    }
}
