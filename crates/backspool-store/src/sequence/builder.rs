//! Writing trees. Where a node ends depends only on what it holds, so equal sequences make equal
//! trees whatever their history, and an edit rewrites about one node a level.

use std::ops::Range;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Item;
use super::tree::{Child, Node, Nodes, Root, overlap};
use crate::id::ChunkId;
use crate::{Result, Upload, rows};

/// A leaf weighs at least this much, then about `LEAF_SPREAD` more, and ends at `MAX_LEAF`.
const MIN_LEAF: usize = 1536;
const LEAF_SPREAD: u64 = 2048;
const MAX_LEAF: usize = 16 << 10;

/// The same for the children of an inner node.
const MIN_CHILDREN: usize = 12;
const CHILDREN_SPREAD: u64 = 12;
const MAX_CHILDREN: usize = 96;

/// How many finished nodes are handed to the upload at a time.
const STAGE_EVERY: usize = 512;

/// Builds a tree from left to right, out of new items and stretches of an old tree.
pub struct TreeBuilder<'a> {
    upload: &'a Upload,
    /// Nodes of the old tree. The commit's base holds them, so they need no storing.
    old: Nodes<'a>,
    leaf: Vec<Item>,
    leaf_weight: usize,
    /// For each level, its finished nodes that have no parent yet.
    orphans: Vec<Vec<Child>>,
    finished: Vec<(ChunkId, Vec<u8>)>,
}

/// A stretch of an old tree to carry over.
struct Stretch {
    positions: Range<u64>,
    tree_len: u64,
    ends_new_tree: bool,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(upload: &'a Upload) -> Self {
        let old = Nodes::new(&upload.partition);
        Self {
            upload,
            old,
            leaf: Vec::new(),
            leaf_weight: 0,
            orphans: Vec::new(),
            finished: Vec::new(),
        }
    }

    /// Loads, a level at a time, the old nodes that hold the sorted `positions`.
    pub fn prefetch(&mut self, old: Root, positions: &[u64]) -> Result<()> {
        let holds_one = |span: &Range<u64>| {
            let next = positions.partition_point(|&position| position < span.start);
            positions.get(next).is_some_and(|position| span.contains(position))
        };
        self.old.descend(old, |span| holds_one(&span.positions)).map(drop)
    }

    pub fn push(&mut self, item: Item) -> Result<()> {
        self.leaf_weight += item.weight();
        // Heavier items end a leaf more often, so that leaves weigh the same whatever they hold.
        let ends = self.leaf_weight >= MAX_LEAF
            || self.leaf_weight >= MIN_LEAF && dice(&item) % LEAF_SPREAD < item.weight() as u64;
        self.leaf.push(item);
        if ends { self.end_leaf() } else { Ok(()) }
    }

    /// Carries over part of an old tree, opening only the nodes at its two ends.
    pub fn keep(&mut self, old: Root, positions: Range<u64>, ends_new_tree: bool) -> Result<()> {
        let stretch = Stretch { positions, tree_len: old.count, ends_new_tree };
        self.keep_from(old, 0, &stretch)
    }

    fn keep_from(&mut self, root: Root, mut start: u64, stretch: &Stretch) -> Result<()> {
        let node = self.old.get(root.id)?;
        if let Node::Leaf(items) = &*node {
            let kept = &items[overlap(&(start..start + root.count), &stretch.positions)];
            return kept.iter().try_for_each(|item| self.push(item.clone()));
        }
        for child in node.children() {
            let span = start..start + child.root.count;
            let kept = overlap(&span, &stretch.positions).len() as u64;
            // The last node of a level ended because the tree did, so it is whole only if the new
            // tree ends there too. It may also have a single child, which a root must not.
            let whole = span.end < stretch.tree_len || stretch.ends_new_tree && self.has_nodes();
            if kept == child.root.count && whole && self.is_between_nodes(child.root.level) {
                self.adopt(child.clone())?;
            } else if kept > 0 {
                self.keep_from(child.root, start, stretch)?;
            }
            start = span.end;
        }
        Ok(())
    }

    /// `None` if nothing was added.
    pub fn finish(mut self) -> Result<Option<Root>> {
        if !self.leaf.is_empty() {
            self.end_leaf()?;
        }
        let mut level = 0;
        while let Some(orphans) = self.orphans.get(level) {
            let is_root = orphans.len() == 1 && level + 1 == self.orphans.len();
            if !orphans.is_empty() && !is_root {
                self.end_inner(level)?;
            }
            level += 1;
        }
        self.stage()?;
        Ok(self.orphans.last().map(|top| top[0].root))
    }

    fn has_nodes(&self) -> bool {
        !self.orphans.is_empty()
    }

    fn is_between_nodes(&self, level: u8) -> bool {
        self.leaf.is_empty() && self.orphans.iter().take(level.into()).all(Vec::is_empty)
    }

    fn end_leaf(&mut self) -> Result<()> {
        let items = std::mem::take(&mut self.leaf);
        self.leaf_weight = 0;
        let (count, first_key) = (items.len() as u64, Bytes::copy_from_slice(items[0].key()));
        let id = self.store(&Node::Leaf(items))?;
        self.adopt(Child { root: Root { id, count, level: 0 }, first_key })
    }

    fn end_inner(&mut self, level: usize) -> Result<()> {
        let children = std::mem::take(&mut self.orphans[level]);
        let count = children.iter().map(|child| child.root.count).sum();
        let first_key = children[0].first_key.clone();
        let id = self.store(&Node::Inner(children))?;
        self.adopt(Child { root: Root { id, count, level: level as u8 + 1 }, first_key })
    }

    fn adopt(&mut self, child: Child) -> Result<()> {
        let level = usize::from(child.root.level);
        let name = if child.first_key.is_empty() { &child.root.id.0[..] } else { &child.first_key };
        let lucky = xxh3_64_with_seed(name, level as u64 + 1).is_multiple_of(CHILDREN_SPREAD);
        if self.orphans.len() <= level {
            self.orphans.resize_with(level + 1, Vec::new);
        }
        self.orphans[level].push(child);
        let children = self.orphans[level].len();
        let ends = children >= MAX_CHILDREN || children >= MIN_CHILDREN && lucky;
        if ends { self.end_inner(level) } else { Ok(()) }
    }

    fn store(&mut self, node: &Node) -> Result<ChunkId> {
        let bytes = rows::encode(node);
        let id = ChunkId::of(&bytes);
        if !self.old.has_loaded(id) {
            self.finished.push((id, bytes));
        }
        if self.finished.len() >= STAGE_EVERY {
            self.stage()?;
        }
        Ok(id)
    }

    fn stage(&mut self) -> Result<()> {
        let finished = std::mem::take(&mut self.finished);
        self.upload.stage(&finished.iter().map(|(id, bytes)| (*id, &bytes[..])).collect::<Vec<_>>())
    }
}

/// Rolls on the key if there is one, so that changing an entry seldom moves a boundary.
fn dice(item: &Item) -> u64 {
    if !item.key().is_empty() {
        return xxh3_64_with_seed(item.key(), 0);
    }
    let content = item.blobs().fold(0, |seed, blob| xxh3_64_with_seed(&blob.top().0, seed));
    xxh3_64_with_seed(item.bytes(), content)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;

    #[test]
    fn a_tree_that_was_edited_equals_one_built_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let thread = Store::open(folder.path()).unwrap().thread("t").unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let item = |random: &mut fastrand::Rng| Item::from(random.u64(..).to_string().repeat(40));
        let mut items: Vec<Item> = Vec::new();
        for round in 0..150 {
            let start = [0, items.len(), random.usize(..=items.len())][random.usize(..3)];
            let most = [2, 40, 3000][random.usize(..3)];
            let end = (start + random.usize(..most)).min(items.len());
            let added: Vec<Item> = (0..random.usize(..most)).map(|_| item(&mut random)).collect();
            items.splice(start..end, added);
            let head = thread.commit(|draft| draft.set_tree("tree", items.clone())).unwrap();

            let upload = thread.owner().upload();
            let mut fresh = TreeBuilder::new(&upload);
            items.iter().try_for_each(|item| fresh.push(item.clone())).unwrap();
            assert_eq!(head.slot("tree").value().tree(), fresh.finish().unwrap(), "round {round}");
        }
    }
}
