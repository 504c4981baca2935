//! Comparing two sequences without reading what they share.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};

use super::log::{self, LogRange};
use super::tree::{Nodes, Root};
use super::{Item, Value};
use crate::Result;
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
    Log(LogRange),
}

/// One sequence's half of a stretch that may differ.
struct Side {
    start: usize,
    parts: Vec<Part>,
}

pub fn diff(partition: &Partition, old: &Value, new: &Value) -> Result<Vec<Change>> {
    let ranges = old.ranges.iter().chain(&new.ranges);
    let cuts = ranges.flat_map(|range| [range.start, range.end()]).collect();
    let mut regions = narrow(&Side::whole(old, &cuts), &Side::whole(new, &cuts));

    let mut nodes = Nodes::new(partition);
    let top = [old, new].iter().flat_map(|value| value.tree).map(|root| root.level).max();
    for level in (1..=top.unwrap_or(0)).rev() {
        nodes.prefetch(roots(&regions).filter(|root| root.level == level).map(|root| root.id))?;
        for (old, new) in std::mem::take(&mut regions) {
            regions.extend(narrow(&old.open(level, &mut nodes)?, &new.open(level, &mut nodes)?));
        }
    }

    nodes.prefetch(roots(&regions).map(|root| root.id))?;
    let mut changes = Vec::new();
    for (old, new) in regions {
        let (before, after) = (old.read(partition, &mut nodes)?, new.read(partition, &mut nodes)?);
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

fn roots(regions: &[(Side, Side)]) -> impl Iterator<Item = Root> {
    let parts = regions.iter().flat_map(|(old, new)| old.parts.iter().chain(&new.parts));
    parts.filter_map(|part| match part {
        Part::Tree(root) => Some(*root),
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
    /// Both sides' ranges are split at the same `cuts`, so that shared items form equal parts.
    fn whole(value: &Value, cuts: &BTreeSet<u64>) -> Self {
        let mut parts: Vec<Part> = value.tree.map(Part::Tree).into_iter().collect();
        for range in &value.ranges {
            let mut start = range.start;
            for &end in cuts.range(range.start + 1..=range.end()) {
                parts.push(Part::Log(LogRange { start, len: end - start, ..*range }));
                start = end;
            }
        }
        Self { start: 0, parts }
    }

    /// The position of each part, and of the end.
    fn starts(&self) -> Vec<usize> {
        let mut starts = vec![self.start];
        for part in &self.parts {
            let (Part::Tree(Root { count: len, .. }) | Part::Log(LogRange { len, .. })) = part;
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

    /// Only leaves and ranges are left by now, and a value's leaves come before its ranges.
    fn read(&self, partition: &Partition, nodes: &mut Nodes) -> Result<Vec<Item>> {
        let (mut items, mut ranges) = (Vec::new(), Vec::new());
        for part in &self.parts {
            match part {
                Part::Tree(leaf) => items.extend_from_slice(nodes.get(leaf.id)?.items()),
                Part::Log(range) => ranges.push(*range),
            }
        }
        items.extend(log::read(partition, &ranges)?);
        Ok(items)
    }
}
