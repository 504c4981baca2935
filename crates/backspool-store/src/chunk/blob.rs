//! Byte strings of any size, cut into chunks by their content.

use std::io::Read;

use bytes::Bytes;
use fastcdc::v2020::FastCDC;
use serde::{Deserialize, Serialize};

use super::Upload;
use crate::id::ChunkId;
use crate::partition::Partition;
use crate::sequence::builder::TreeBuilder;
use crate::sequence::tree::{Nodes, Root};
use crate::{Error, Item, Result, parallel};

const MIN_CHUNK: usize = 32 << 10;
const USUAL_CHUNK: usize = 64 << 10;
const MAX_CHUNK: usize = 256 << 10;

/// How much of a stream is in memory at once.
const WINDOW: usize = 8 << 20;

/// A stored byte string, as an item refers to it. Two blobs are equal when their bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    len: u64,
    pub(crate) body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Body {
    Chunk(ChunkId),
    /// A tree with one item a chunk, so that a small change to a huge blob stores a small index.
    Tree(Root),
}

impl Blob {
    pub(super) fn of_chunk(id: ChunkId, len: usize) -> Self {
        Self { len: len as u64, body: Body::Chunk(id) }
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// The hash at its top, which stands for all of it.
    pub(crate) fn top(&self) -> ChunkId {
        match self.body {
            Body::Chunk(id) | Body::Tree(Root { id, .. }) => id,
        }
    }
}

impl Upload {
    /// Stores bytes that are in memory.
    pub fn write(&self, bytes: &[u8]) -> Result<Blob> {
        Ok(self.write_each(&[bytes])?[0])
    }

    /// Stores several byte strings, asking the catalog once about all of them.
    pub fn write_each(&self, contents: &[&[u8]]) -> Result<Vec<Blob>> {
        let cuts: Vec<Vec<&[u8]>> = contents.iter().map(|bytes| cut(bytes)).collect();
        let mut pieces = self.write_cuts(&cuts.concat())?.into_iter();
        cuts.iter().map(|cut| self.join(pieces.by_ref().take(cut.len()).collect())).collect()
    }

    /// Stores a stream, holding a few megabytes of it at a time.
    pub fn write_from(&self, mut source: impl Read) -> Result<Blob> {
        let (mut window, mut pieces) = (Vec::new(), Vec::new());
        loop {
            let ended = source.by_ref().take(WINDOW as u64).read_to_end(&mut window)? < WINDOW;
            let mut cuts = cut(&window);
            // The last cut falls where the window ends, not where the content says.
            let undecided = if ended { 0 } else { cuts.pop().map_or(0, <[u8]>::len) };
            pieces.extend(self.write_cuts(&cuts)?);
            if ended {
                return self.join(pieces);
            }
            window.drain(..window.len() - undecided);
        }
    }

    fn write_cuts(&self, pieces: &[&[u8]]) -> Result<Vec<Blob>> {
        let bytes = pieces.iter().map(|piece| piece.len()).sum();
        let chunks = parallel::map(pieces, bytes, |&piece| (ChunkId::of(piece), piece));
        self.stage(&chunks)?;
        Ok(chunks.iter().map(|(id, piece)| Blob::of_chunk(*id, piece.len())).collect())
    }

    pub(super) fn join(&self, pieces: Vec<Blob>) -> Result<Blob> {
        if let [only] = pieces[..] {
            return Ok(only);
        }
        let len = pieces.iter().map(Blob::size).sum();
        let mut index = TreeBuilder::new(self);
        pieces.into_iter().try_for_each(|piece| index.push(Item::default().referring_to(piece)))?;
        let root = index.finish()?.expect("`cut` gives at least one piece");
        Ok(Blob { len, body: Body::Tree(root) })
    }

    /// Claims blobs that this upload did not write, so that they outlive where they came from.
    pub(crate) fn adopt(&self, blobs: impl Iterator<Item = Blob>) -> Result<()> {
        let mut ids = Vec::new();
        for blob in blobs.filter(|blob| !self.has(blob.top())) {
            let mut nodes = Nodes::new(&self.partition);
            ids.extend(chunks_of(&mut nodes, &blob)?);
            ids.extend(nodes.loaded());
        }
        match self.reuse(&ids)?.first() {
            None => Ok(()),
            Some(&index) => Err(Error::not_found(format!(
                "an item refers to chunk {:?}, which this owner does not hold: write it again",
                ids[index]
            ))),
        }
    }
}

impl Partition {
    /// Passes a blob's bytes to `sink` in order, a few megabytes at a time.
    pub(crate) fn stream(
        &self,
        blob: &Blob,
        mut sink: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        let all = chunks_of(&mut Nodes::new(self), blob)?;
        for ids in all.chunks((WINDOW * all.len() / (blob.len as usize).max(1)).max(1)) {
            crate::process::check_interrupt()?;
            self.read_chunks(ids)?.into_iter().try_for_each(&mut sink)?;
        }
        Ok(())
    }

    /// Appends a blob's bytes to `out`.
    pub(crate) fn read_blob(&self, blob: &Blob, out: &mut Vec<u8>) -> Result<()> {
        out.reserve(blob.len as usize);
        self.stream(blob, |piece| {
            out.extend_from_slice(&piece);
            Ok(())
        })
    }
}

pub(super) fn chunks_of(nodes: &mut Nodes, blob: &Blob) -> Result<Vec<ChunkId>> {
    Ok(match blob.body {
        Body::Chunk(id) => vec![id],
        Body::Tree(root) => {
            let index = nodes.read(root, 0..root.count)?;
            index.iter().flat_map(Item::blobs).map(|piece| piece.top()).collect()
        }
    })
}

fn cut(bytes: &[u8]) -> Vec<&[u8]> {
    if bytes.len() <= MIN_CHUNK {
        return vec![bytes];
    }
    let cuts = FastCDC::new(bytes, MIN_CHUNK, USUAL_CHUNK, MAX_CHUNK);
    cuts.map(|cut| &bytes[cut.offset..][..cut.length]).collect()
}
