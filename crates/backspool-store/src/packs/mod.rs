//! The second seam: immutable files that hold many chunks each.

mod folder;
mod objects;
mod placement;

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::folder::FolderPacks;
use crate::Result;

/// Where a store keeps its packs.
pub trait PackStorage: Send + Sync {
    /// Writes a new pack, durably. A failure may leave part of it, which collection removes.
    fn put(&self, pack: PackId, bytes: &[u8]) -> Result<()>;

    /// Fills `buffer` from a pack. `false` if the pack is gone or ends too soon.
    fn read_into(&self, pack: PackId, offset: u64, buffer: &mut [u8]) -> Result<bool>;

    /// [`read_into`](Self::read_into), into new memory.
    fn read(&self, pack: PackId, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        Ok(self.read_into(pack, range.start, &mut bytes)?.then_some(bytes))
    }

    /// A pack's size. `None` if it is gone.
    fn size(&self, pack: PackId) -> Result<Option<u64>>;

    /// Every pack, with its size.
    fn list(&self) -> Result<Vec<(PackId, u64)>>;

    /// Removes a pack, if it is there.
    fn delete(&self, pack: PackId) -> Result<()>;

    /// Shows that an upload's writer is alive, until the result is dropped or the process dies.
    fn lease(&self, upload: UploadId) -> Result<Lease>;

    /// The uploads whose writers are alive. It is a hint that spares them from starting again: a
    /// wrong answer costs time or space, never data.
    fn leased(&self) -> Result<Vec<UploadId>>;
}

/// Held for as long as an upload is being written.
pub type Lease = Box<dyn Any + Send + Sync>;

/// The random name of one writer's set of packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UploadId(pub [u8; 8]);

/// A pack's name, which is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PackId {
    /// The upload that wrote it.
    pub upload: UploadId,
    /// Its place in that upload.
    pub number: u32,
}

impl UploadId {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }
}

impl PackId {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (upload, number) = text.split_once('-')?;
        Some(Self { upload: UploadId::parse(upload)?, number: number.parse().ok()? })
    }
}

impl Display for UploadId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl Display for PackId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.upload, self.number)
    }
}
