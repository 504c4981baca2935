//! For callers that skip storing content because they remember having stored it. They must notice
//! when it has been lost since, or the damage would spread to every later checkpoint.

use serde::{Deserialize, Serialize};

use crate::packs::PackId;
use crate::{ErrorKind, Item, Owner, Result, Sequence};

/// What was known at one moment of the health of an owner's data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Soundness {
    damage_stamp: Option<i64>,
    /// Sorted.
    packs: Vec<(PackId, u64)>,
}

impl Soundness {
    /// Whether no damage has been found, and no pack has gone or shrunk. If not, a collection may
    /// only have moved things: [`Sequence::is_intact`] tells.
    pub fn nothing_lost_since(&self, earlier: &Self) -> bool {
        let remains = |(pack, size): &(PackId, u64)| {
            let found = self.packs.binary_search_by_key(pack, |(pack, _)| *pack);
            found.is_ok_and(|at| self.packs[at].1 >= *size)
        };
        self.damage_stamp == earlier.damage_stamp && earlier.packs.iter().all(remains)
    }
}

impl Owner {
    /// Costs one look at each pack.
    pub fn soundness(&self) -> Result<Soundness> {
        let mut packs = self.partition.packs()?.list()?;
        packs.sort_unstable();
        Ok(Soundness { damage_stamp: self.partition.damage_stamp()?.map(|stamp| stamp.0), packs })
    }
}

impl Sequence {
    /// Whether its items can be read, and none of their blobs is missing or known to be damaged.
    /// The blobs' bytes are not read.
    pub fn is_intact(&self) -> Result<bool> {
        let upload = self.checkpoint().thread().owner().upload();
        match self.read(..).and_then(|items| upload.adopt(items.iter().flat_map(Item::blobs))) {
            Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotFound) => {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}
