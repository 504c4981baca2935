//! The names of stored things. Each has its own type.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Error, Result};

/// Asks the system each time: a generator in memory would repeat itself after `fork`.
pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of random bytes");
    bytes
}

/// The prefix of every key that holds one owner's data, so that nothing is shared between owners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Scope(pub [u8; 8]);

impl Scope {
    pub fn of(owner: &str) -> Self {
        let mut prefix = [0; 8];
        blake3::Hasher::new().update(owner.as_bytes()).finalize_xof().fill(&mut prefix);
        Self(prefix)
    }
}

/// A thread's identity: 62 random bits. A name can be dropped and used again; an id cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ThreadId(pub [u8; 8]);

impl ThreadId {
    pub fn random() -> Self {
        let mut bytes = random::<8>();
        // The top two bits are those of a UUID's variant: see `CheckpointId`.
        bytes[0] = bytes[0] & 0x3f | 0x80;
        Self(bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SegmentId(pub [u8; 8]);

/// The BLAKE3 hash of a chunk's plain bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ChunkId(pub [u8; 32]);

impl ChunkId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl Debug for ChunkId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(&self.0[..8]))
    }
}

/// A checkpoint's id, written as a UUID.
///
/// It spells out its thread and its position there, so finding a checkpoint needs no index. Its
/// first eight characters, the [short form](Self::short), are unique within the thread and always
/// start with a letter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckpointId {
    pub(crate) thread: ThreadId,
    pub(crate) position: u32,
}

/// Positions fit in 30 bits.
pub(crate) const MAX_POSITION: u32 = (1 << 30) - 1;

/// An odd multiplier and its inverse. They shuffle positions, so that a slip in typing a short id
/// names nothing, where it would otherwise name the neighbouring checkpoint.
const SHUFFLE: u32 = 0x9e37_79b1;
const UNSHUFFLE: u32 = 0x0e8b_2f51;
const FIRST_SHORT: u32 = 0xa000_0000;

impl CheckpointId {
    /// The checkpoint's place in its thread's commit order, from 1.
    pub fn position(self) -> u32 {
        self.position
    }

    /// Whether the two are of one thread. If so, they compare by position.
    pub fn shares_thread_with(self, other: Self) -> bool {
        self.thread == other.thread
    }

    /// The first eight characters.
    pub fn short(self) -> String {
        format!("{:08x}", self.short_bits())
    }

    fn short_bits(self) -> u32 {
        FIRST_SHORT + ((self.position.wrapping_mul(SHUFFLE) ^ self.thread.salt()) & MAX_POSITION)
    }

    pub(crate) fn from_short(thread: ThreadId, short: u32) -> Self {
        let shuffled = short.wrapping_sub(FIRST_SHORT) ^ thread.salt();
        Self { thread, position: shuffled.wrapping_mul(UNSHUFFLE) & MAX_POSITION }
    }

    fn to_uuid(self) -> Uuid {
        let filler = xxh3_64_with_seed(&self.thread.0, self.position.into());
        let version_8 = (filler >> 16) as u16 & 0x0fff | 0x8000;
        Uuid::from_fields(self.short_bits(), filler as u16, version_8, &self.thread.0)
    }
}

impl ThreadId {
    fn salt(self) -> u32 {
        u64::from_be_bytes(self.0) as u32
    }
}

impl FromStr for CheckpointId {
    type Err = Error;

    /// Text that could not be an id is `NotFound`, like an id that names nothing.
    fn from_str(text: &str) -> Result<Self> {
        let decode = |uuid: Uuid| {
            let (short, _, _, thread) = uuid.as_fields();
            Some(Self::from_short(ThreadId(*thread), short)).filter(|id| id.to_uuid() == uuid)
        };
        let id = Uuid::try_parse(text).ok().and_then(decode);
        id.ok_or_else(|| Error::not_found(format!("no checkpoint has the id {text:?}")))
    }
}

impl Display for CheckpointId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.to_uuid(), formatter)
    }
}

impl Debug for CheckpointId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_being_written_and_starts_with_a_letter() {
        for position in (1..2000).chain([MAX_POSITION]) {
            let id = CheckpointId { thread: ThreadId::random(), position };
            let text = id.to_string();
            assert_eq!(text.parse::<CheckpointId>().unwrap(), id);
            assert!(text.starts_with(&id.short()) && text.starts_with(char::is_alphabetic));
            assert_eq!(Uuid::parse_str(&text).unwrap().get_version_num(), 8);
        }
    }

    #[test]
    fn a_random_uuid_is_no_id() {
        assert!(Uuid::new_v4().to_string().parse::<CheckpointId>().is_err());
    }
}
