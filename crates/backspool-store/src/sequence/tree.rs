//! Reading trees: sequences cut into nodes by their content, each node a chunk.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Item;
use crate::id::ChunkId;
use crate::partition::Partition;
use crate::{Error, Result};

/// The top of a tree, or of a subtree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Root {
    pub id: ChunkId,
    /// How many items are beneath it.
    pub count: u64,
    /// 0 for a leaf.
    pub level: u8,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Child {
    pub root: Root,
    pub first_key: Bytes,
}

#[derive(Serialize, Deserialize)]
pub enum Node {
    Leaf(Vec<Item>),
    Inner(Vec<Child>),
}

impl Node {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|_| Error::damaged("a tree's node cannot be decoded"))
    }

    pub fn items(&self) -> &[Item] {
        match self {
            Self::Leaf(items) => items,
            Self::Inner(_) => &[],
        }
    }

    pub fn children(&self) -> &[Child] {
        match self {
            Self::Leaf(_) => &[],
            Self::Inner(children) => children,
        }
    }
}

/// A subtree, with its place in the whole.
pub struct Span {
    root: Root,
    pub positions: Range<u64>,
    /// Keys from this one belong here. It is empty along the left edge.
    low_key: Bytes,
    /// Keys from this one belong further right.
    high_key: Option<Bytes>,
}

/// Loads nodes, each at most once.
pub struct Nodes<'a> {
    partition: &'a Partition,
    loaded: HashMap<ChunkId, Rc<Node>>,
}

impl<'a> Nodes<'a> {
    pub fn new(partition: &'a Partition) -> Self {
        Self { partition, loaded: HashMap::new() }
    }

    pub fn loaded(&self) -> impl Iterator<Item = ChunkId> {
        self.loaded.keys().copied()
    }

    pub fn has_loaded(&self, id: ChunkId) -> bool {
        self.loaded.contains_key(&id)
    }

    /// Loads those of `ids` that are not loaded yet, in one batch.
    pub fn prefetch(&mut self, ids: impl Iterator<Item = ChunkId>) -> Result<()> {
        let missing: Vec<ChunkId> = ids.filter(|&id| !self.has_loaded(id)).collect();
        for (&id, bytes) in missing.iter().zip(self.partition.read_chunks(&missing)?) {
            self.loaded.insert(id, Rc::new(Node::decode(&bytes)?));
        }
        Ok(())
    }

    pub fn get(&mut self, id: ChunkId) -> Result<Rc<Node>> {
        self.prefetch(std::iter::once(id))?;
        Ok(Rc::clone(&self.loaded[&id]))
    }

    /// The leaves that are `wanted`, left to right, at the cost of one batch a level.
    pub fn descend(
        &mut self,
        root: Root,
        wanted: impl Fn(&Span) -> bool,
    ) -> Result<Vec<(Span, Rc<Node>)>> {
        let whole = Span { root, positions: 0..root.count, low_key: Bytes::new(), high_key: None };
        let mut spans: Vec<Span> = Some(whole).into_iter().filter(&wanted).collect();
        for _ in 0..root.level {
            self.prefetch(spans.iter().map(|span| span.root.id))?;
            let split = spans.iter().flat_map(|span| span.split(&self.loaded[&span.root.id]));
            spans = split.filter(&wanted).collect();
        }
        self.prefetch(spans.iter().map(|span| span.root.id))?;
        spans.into_iter().map(|span| self.get(span.root.id).map(|leaf| (span, leaf))).collect()
    }

    pub fn read(&mut self, root: Root, wanted: Range<u64>) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for (span, leaf) in
            self.descend(root, |span| !overlap(&span.positions, &wanted).is_empty())?
        {
            items.extend_from_slice(&leaf.items()[overlap(&span.positions, &wanted)]);
        }
        Ok(items)
    }

    /// For each of the sorted `keys`: the position at which it is or would be, and its item.
    pub fn locate(&mut self, root: Root, keys: &[&[u8]]) -> Result<Vec<(u64, Option<Item>)>> {
        let mut found = Vec::with_capacity(keys.len());
        for (span, leaf) in self.descend(root, |span| !span.share_of(keys).is_empty())? {
            for key in span.share_of(keys) {
                let index = leaf.items().partition_point(|item| item.key() < *key);
                let item = leaf.items().get(index).filter(|item| item.key() == *key);
                found.push((span.positions.start + index as u64, item.cloned()));
            }
        }
        Ok(found)
    }
}

impl Span {
    fn split(&self, node: &Node) -> impl Iterator<Item = Span> {
        let (children, mut end) = (node.children(), self.positions.start);
        children.iter().enumerate().map(move |(index, child)| {
            end += child.root.count;
            let next_key = children.get(index + 1).map(|next| &next.first_key);
            Span {
                root: child.root,
                positions: end - child.root.count..end,
                low_key: if index == 0 { &self.low_key } else { &child.first_key }.clone(),
                high_key: next_key.or(self.high_key.as_ref()).cloned(),
            }
        })
    }

    fn share_of<'k>(&self, keys: &'k [&'k [u8]]) -> &'k [&'k [u8]] {
        let from = &keys[keys.partition_point(|key| **key < self.low_key)..];
        let below = |high: &Bytes| from.partition_point(|key| **key < *high);
        &from[..self.high_key.as_ref().map_or(from.len(), below)]
    }
}

/// The part of `wanted` that lies in `span`, counted from the start of `span`.
pub fn overlap(span: &Range<u64>, wanted: &Range<u64>) -> Range<usize> {
    let within = |position: u64| (position.clamp(span.start, span.end) - span.start) as usize;
    within(wanted.start)..within(wanted.end.max(wanted.start))
}
