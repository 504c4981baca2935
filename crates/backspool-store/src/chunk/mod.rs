//! Content named by its hash: the nodes of trees, and the pieces of large values.

mod blob;
mod bulk;
pub(crate) mod codec;
mod floats;
pub(crate) mod pack_writer;
mod read;
mod upload;

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::blob::Blob;
pub(crate) use self::blob::Body;
pub use self::bulk::{Destination, MAX_PIECE, Piece, large_buffer};
use self::codec::Encoding;
pub use self::upload::Upload;
use crate::packs::PackId;

/// A chunk's row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChunkRecord {
    pub encoding: Encoding,
    pub place: Place,
    /// A read of it has failed, so the next writer of this content stores it afresh.
    pub suspect: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Place {
    /// In the row itself, which spares a small commit from creating and syncing a file.
    Inline(Bytes),
    Packed(Extent),
}

/// Where a chunk lies in a pack. A pack is nothing but its chunks, end to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub pack: PackId,
    pub offset: u32,
    pub len: u32,
}

impl Extent {
    pub fn range(self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.len as usize
    }

    pub fn end(self) -> u64 {
        self.range().end as u64
    }
}

impl ChunkRecord {
    pub fn extent(&self) -> Option<Extent> {
        match self.place {
            Place::Inline(_) => None,
            Place::Packed(extent) => Some(extent),
        }
    }
}
