//! All of a graph's checkpoint but its large values. Envelopes are much alike, so they are appended
//! to one log, where they compress to a few dozen bytes each.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, CheckpointId, CheckpointKey, Item, Result, Timestamp};

pub const SLOT: &str = ".envelope";

/// The envelopes that this process put last, since each is wanted again as the next one's parent. The
/// time tells apart the checkpoints that two copies of a thread made at one position.
///
/// Nobody waits for the lock, which a forked child could find held for ever.
static LATEST: Mutex<VecDeque<(CheckpointId, Timestamp, Envelope)>> = Mutex::new(VecDeque::new());
const REMEMBERED: usize = 128;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// Only a name: it may never have been put.
    pub parent: Option<String>,
    /// The checkpoint without its values.
    pub header: Item,
    pub metadata: Item,
    pub channels: BTreeMap<String, Place>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub version: String,
    pub form: Form,
    /// Whether it is rebuilt from ancestors' writes when it has no value.
    pub is_delta: bool,
}

/// How a channel's value is kept. All but the first two use the channel's slot.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Empty,
    Inline(Item),
    /// Cut by content, so that an edit stores only what is around it.
    Bytes {
        tag: Vec<u8>,
    },
    List,
    /// Every entry up to the head, whichever transcript it was first written to.
    Transcript {
        id: String,
    },
}

impl Envelope {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        super::decode(checkpoint.slot(SLOT).get(0)?.unwrap_or_default().bytes())
    }

    pub fn remember(self, of: &Checkpoint) {
        if let Some(mut latest) = LATEST.try_lock() {
            latest.truncate(REMEMBERED);
            latest.push_front((of.id(), of.created_at(), self));
        }
    }

    /// Only for building on it. A read for the user checks what is stored.
    pub fn take_remembered(of: &Checkpoint) -> Option<Self> {
        let mut latest = LATEST.try_lock()?;
        let place =
            latest.iter().position(|(id, made, _)| (*id, *made) == (of.id(), of.created_at()))?;
        latest.remove(place).map(|(.., envelope)| envelope)
    }

    pub fn parent_key(&self, of: &Checkpoint) -> Option<CheckpointKey> {
        Some(CheckpointKey { namespace: of.key()?.namespace.clone(), name: self.parent.clone()? })
    }
}
