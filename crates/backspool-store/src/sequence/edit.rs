//! Changes to one slot, gathered in memory and then stored as a new value.

use std::ops::Range;

use super::builder::TreeBuilder;
use super::log::{self, LogRange, Tail};
use super::tree::Root;
use super::{Item, Value};
use crate::catalog::Batch;
use crate::{Result, Upload};

/// A log cut into more ranges than this has its older part folded into its tree.
const MAX_RANGES: usize = 32;

/// How many logged items are in memory at once while they are folded.
const FOLD_PAGE: u64 = 4096;

/// Where a slot's new items go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Log,
    Tree,
}

/// A new sequence, described in terms of an old one.
pub struct Edit {
    base: Value,
    /// None is empty, and those that keep items do so in ascending order.
    runs: Vec<Run>,
    layout: Layout,
}

enum Run {
    Kept(Range<u64>),
    New(Vec<Item>),
}

/// A run, once it is known where its items are.
enum Piece {
    Tree(Range<u64>),
    Log(LogRange),
    New(Vec<Item>),
}

impl Run {
    fn len(&self) -> u64 {
        match self {
            Self::Kept(range) => range.end - range.start,
            Self::New(items) => items.len() as u64,
        }
    }

    fn split_off(&mut self, at: u64) -> Self {
        match self {
            Self::Kept(range) => {
                let middle = range.start + at;
                Self::Kept(middle..std::mem::replace(&mut range.end, middle))
            }
            Self::New(items) => Self::New(items.split_off(at as usize)),
        }
    }
}

impl Edit {
    /// Replaces each of the ascending, disjoint ranges of `base` with its items.
    pub fn new(
        base: Value,
        layout: Layout,
        splices: impl IntoIterator<Item = (Range<u64>, Vec<Item>)>,
    ) -> Self {
        let (len, mut next) = (base.len(), 0);
        let mut edit = Self { base, runs: Vec::new(), layout };
        for (removed, added) in splices {
            edit.push(Run::Kept(next..removed.start));
            edit.push(Run::New(added));
            next = removed.end;
        }
        edit.push(Run::Kept(next..len));
        edit
    }

    pub fn base(&self) -> &Value {
        &self.base
    }

    pub fn len(&self) -> u64 {
        self.runs.iter().map(Run::len).sum()
    }

    pub fn new_items(&self) -> impl Iterator<Item = &Item> {
        self.runs.iter().flat_map(|run| match run {
            Run::Kept(_) => &[][..],
            Run::New(items) => items,
        })
    }

    /// Whether the result is just `base`.
    pub fn changes_nothing(&self) -> bool {
        self.new_items().next().is_none() && self.len() == self.base.len()
    }

    /// Replaces a range of the sequence as it now stands.
    pub fn splice(&mut self, removed: Range<u64>, added: Vec<Item>) {
        let after = self.split_off(removed.end);
        self.split_off(removed.start);
        self.push(Run::New(added));
        after.into_iter().for_each(|run| self.push(run));
    }

    fn split_off(&mut self, mut at: u64) -> Vec<Run> {
        for index in 0..self.runs.len() {
            if at < self.runs[index].len() {
                let mut after = vec![self.runs[index].split_off(at)];
                after.extend(self.runs.drain(index + 1..));
                self.runs.pop_if(|run| run.len() == 0);
                return after;
            }
            at -= self.runs[index].len();
        }
        Vec::new()
    }

    fn push(&mut self, run: Run) {
        match (self.runs.last_mut(), run) {
            (_, run) if run.len() == 0 => {}
            (Some(Run::New(last)), Run::New(items)) => last.extend(items),
            (Some(Run::Kept(last)), Run::Kept(range)) if last.end == range.start => {
                last.end = range.end;
            }
            (_, run) => self.runs.push(run),
        }
    }

    /// Stages the new nodes in `upload` and the new blocks in `batch`.
    pub fn store(self, upload: &Upload, batch: &mut Batch, tail: &mut Tail) -> Result<Value> {
        let Self { base, runs, layout } = self;
        let mut older = locate(runs, &base, upload)?;
        let in_tree = older.iter().rposition(|piece| matches!(piece, Piece::Tree(_)));
        let first_logged = match (layout, in_tree.map_or(0, |last| last + 1)) {
            (Layout::Tree, _) => older.len(),
            // The newest piece stays in the log, where it is cheap to grow or to replace.
            (Layout::Log, first) if older.len() - first > MAX_RANGES => older.len() - 1,
            (Layout::Log, first) => first,
        };
        let newer = older.split_off(first_logged);
        let ranges = extend_log(newer, upload, batch, tail)?;
        let tree = match &older[..] {
            [Piece::Tree(all)] if *all == (0..base.tree_len()) => base.tree,
            _ => rebuild_tree(older, &base, upload)?,
        };
        Ok(Value { tree, ranges, origin: None })
    }
}

fn locate(runs: Vec<Run>, base: &Value, upload: &Upload) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for run in runs {
        match run {
            Run::Kept(range) => {
                let in_tree = range.start..range.end.min(base.tree_len());
                pieces.extend((!in_tree.is_empty()).then_some(Piece::Tree(in_tree)));
                pieces.extend(base.log_ranges(range).map(Piece::Log));
            }
            Run::New(items) => {
                upload.adopt(items.iter().flat_map(Item::blobs))?;
                let stored = items.into_iter().map(|item| item.spill(upload));
                pieces.push(Piece::New(stored.collect::<Result<_>>()?));
            }
        }
    }
    Ok(pieces)
}

fn extend_log(
    pieces: Vec<Piece>,
    upload: &Upload,
    batch: &mut Batch,
    tail: &mut Tail,
) -> Result<Vec<LogRange>> {
    let (mut ranges, mut added) = (Vec::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Tree(_) => unreachable!("the log begins after the last piece of the tree"),
            Piece::Log(range) => ranges.push(range),
            Piece::New(items) => {
                let start = added.len() as u64;
                added.extend(items);
                ranges.push(tail.ahead(start..added.len() as u64));
            }
        }
    }
    if !added.is_empty() {
        tail.append(&upload.partition, batch, added)?;
    }
    ranges.dedup_by(|next, range| {
        let continues = next.segment == range.segment && next.start == range.end();
        range.len += if continues { next.len } else { 0 };
        continues
    });
    Ok(ranges)
}

fn rebuild_tree(pieces: Vec<Piece>, base: &Value, upload: &Upload) -> Result<Option<Root>> {
    let mut builder = TreeBuilder::new(upload);
    let (mut seams, mut short) = (Vec::new(), Vec::new());
    for (index, piece) in pieces.iter().enumerate() {
        match piece {
            Piece::Tree(kept) => {
                seams.extend((index > 0 || kept.start > 0).then_some(kept.start));
                let runs_out = index + 1 == pieces.len() && kept.end == base.tree_len();
                seams.extend((!runs_out).then_some(kept.end - 1));
            }
            Piece::Log(range) if range.len <= FOLD_PAGE => short.push(*range),
            _ => {}
        }
    }
    if let Some(old) = base.tree {
        builder.prefetch(old, &seams)?;
    }
    let mut short = log::read(&upload.partition, &short)?.into_iter();
    let last = pieces.len().saturating_sub(1);
    for (index, piece) in pieces.into_iter().enumerate() {
        match piece {
            Piece::Tree(kept) => {
                builder.keep(base.tree.expect("a piece of it is kept"), kept, index == last)?;
            }
            Piece::Log(range) if range.len <= FOLD_PAGE => {
                short.by_ref().take(range.len as usize).try_for_each(|item| builder.push(item))?;
            }
            Piece::Log(range) => {
                for start in (0..range.len).step_by(FOLD_PAGE as usize) {
                    let page = range.slice(start..range.len.min(start + FOLD_PAGE));
                    let items = log::read(&upload.partition, &[page])?;
                    items.into_iter().try_for_each(|item| builder.push(item))?;
                }
            }
            Piece::New(items) => items.into_iter().try_for_each(|item| builder.push(item))?,
        }
    }
    builder.finish()
}
