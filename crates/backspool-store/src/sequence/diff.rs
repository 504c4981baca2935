//! Comparing two sequences without reading what they share.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};

use super::log::{Log, Piece, Tables};
use super::tree::{Nodes, Root};
use super::{Form, Item, Value};
use crate::Result;
use crate::id::SegmentId;
use crate::partition::Partition;

/// A stretch in which two sequences differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Where it starts in the old sequence.
    pub old_start: usize,
    /// Where it starts in the new one.
    pub new_start: usize,
    /// What only the old one has there.
    pub removed: Vec<Item>,
    /// What only the new one has there.
    pub added: Vec<Item>,
}

/// The ranges of `old` and of `new` that differ, in order.
pub fn differing_ranges<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<(Range<usize>, Range<usize>)> {
    // Most changes are small, and comparing the two ends is far cheaper than hashing them.
    let same = |(a, b): &(&T, &T)| a == b;
    let head = old.iter().zip(new).take_while(same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(same).count();
    let (old_rest, new_rest) = (head..old.len() - tail, head..new.len() - tail);
    match (old_rest.is_empty(), new_rest.is_empty()) {
        (true, true) => return Vec::new(),
        (true, _) | (_, true) => return vec![(old_rest, new_rest)],
        _ => {}
    }
    let mut input =
        InternedInput { before: vec![], after: vec![], interner: Interner::new(old_rest.len()) };
    input.update_before(old[old_rest].iter());
    input.update_after(new[new_rest].iter());
    let shift = |range: Range<u32>| head + range.start as usize..head + range.end as usize;
    let diff = Diff::compute(Algorithm::Myers, &input);
    diff.hunks().map(|hunk| (shift(hunk.before), shift(hunk.after))).collect()
}

/// Stored items that can be compared by name alone.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Tree(Root),
    Log(Piece),
}

/// One sequence's half of a stretch that may differ.
struct Side {
    start: usize,
    parts: Vec<Part>,
}

pub fn diff(partition: &Partition, old: &Value, new: &Value) -> Result<Vec<Change>> {
    let mut tables = Tables::new(partition);
    let [old_log, new_log] = on_one_base(&mut tables, [old, new])?;
    let pieces = old_log.pieces.iter().chain(&new_log.pieces);
    let cuts = pieces
        .flat_map(|piece| [piece.start, piece.start + piece.len].map(|at| (piece.segment, at)))
        .collect();
    let mut regions =
        narrow(&Side::whole(old, &old_log, &cuts), &Side::whole(new, &new_log, &cuts));

    let mut nodes = Nodes::new(partition);
    let top = [old, new].iter().flat_map(|value| value.tree()).map(|root| root.level).max();
    for level in (1..=top.unwrap_or(0)).rev() {
        nodes.prefetch(roots(&regions).filter(|root| root.level == level).map(|root| root.id))?;
        for (old, new) in std::mem::take(&mut regions) {
            regions.extend(narrow(&old.open(level, &mut nodes)?, &new.open(level, &mut nodes)?));
        }
    }

    nodes.prefetch(roots(&regions).map(|root| root.id))?;
    let pieces = parts(&regions).filter_map(|part| match part {
        Part::Tree(_) => None,
        Part::Log(piece) => Some(piece),
    });
    let mut logged = tables.read(Log::new(old_log.base.clone(), pieces.collect()))?.into_iter();
    let mut changes = Vec::new();
    for (old, new) in regions {
        let (before, after) =
            (old.read(&mut nodes, &mut logged)?, new.read(&mut nodes, &mut logged)?);
        changes.extend(differing_ranges(&before, &after).into_iter().map(|(removed, added)| {
            Change {
                old_start: old.start + removed.start,
                new_start: new.start + added.start,
                removed: before[removed].to_vec(),
                added: after[added].to_vec(),
            }
        }));
    }
    Ok(changes)
}

/// Flattens the two logs until they rest on the same table, or on none. A tree counts as empty.
fn on_one_base(tables: &mut Tables, values: [&Value; 2]) -> Result<[Log; 2]> {
    let mut logs = values.map(|value| match &value.form {
        Form::Log(log) => log.clone(),
        Form::Tree(_) => Log::default(),
    });
    while logs[0].base != logs[1].base {
        let [old, new] =
            logs.each_ref().map(|log| log.base.as_ref().map_or(usize::MAX, |base| base.pieces));
        let higher = &mut logs[usize::from(new < old)];
        *higher = tables.flatten(std::mem::take(higher))?;
    }
    Ok(logs)
}

fn parts(regions: &[(Side, Side)]) -> impl Iterator<Item = Part> {
    regions.iter().flat_map(|(old, new)| old.parts.iter().chain(&new.parts)).copied()
}

fn roots(regions: &[(Side, Side)]) -> impl Iterator<Item = Root> {
    parts(regions).filter_map(|part| match part {
        Part::Tree(root) => Some(root),
        Part::Log(_) => None,
    })
}

/// Drops the parts that both sides have.
fn narrow(old: &Side, new: &Side) -> Vec<(Side, Side)> {
    let (old_starts, new_starts) = (old.starts(), new.starts());
    let region = |(a, b): (Range<usize>, Range<usize>)| {
        let before = Side { start: old_starts[a.start], parts: old.parts[a].to_vec() };
        (before, Side { start: new_starts[b.start], parts: new.parts[b].to_vec() })
    };
    differing_ranges(&old.parts, &new.parts).into_iter().map(region).collect()
}

impl Side {
    /// Both sides' pieces are split at the same `cuts`, so that shared items form equal parts.
    fn whole(value: &Value, log: &Log, cuts: &BTreeSet<(Option<SegmentId>, u64)>) -> Self {
        let mut parts: Vec<Part> = value.tree().map(Part::Tree).into_iter().collect();
        for &Piece { segment, mut start, len } in &log.pieces {
            for &(_, end) in cuts.range((segment, start + 1)..=(segment, start + len)) {
                parts.push(Part::Log(Piece { segment, start, len: end - start }));
                start = end;
            }
        }
        Self { start: 0, parts }
    }

    /// The position of each part, and of the end.
    fn starts(&self) -> Vec<usize> {
        let mut starts = vec![self.start];
        for part in &self.parts {
            let (Part::Tree(Root { count: len, .. }) | Part::Log(Piece { len, .. })) = part;
            starts.push(starts[starts.len() - 1] + *len as usize);
        }
        starts
    }

    /// Replaces each node of `level` with its children.
    fn open(self, level: u8, nodes: &mut Nodes) -> Result<Self> {
        let mut parts = Vec::new();
        for part in self.parts {
            match part {
                Part::Tree(root) if root.level == level => {
                    let node = nodes.get(root.id)?;
                    parts.extend(node.children().iter().map(|child| Part::Tree(child.root)));
                }
                _ => parts.push(part),
            }
        }
        Ok(Self { start: self.start, parts })
    }

    /// Only leaves and pieces are left by now, and `logged` has the items of the pieces in order.
    fn read(
        &self,
        nodes: &mut Nodes,
        logged: &mut impl Iterator<Item = Item>,
    ) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for part in &self.parts {
            match part {
                Part::Tree(leaf) => items.extend_from_slice(nodes.get(leaf.id)?.items()),
                Part::Log(piece) => items.extend(logged.take(piece.len as usize)),
            }
        }
        Ok(items)
    }
}
