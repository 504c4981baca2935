use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::catalog::{Batch, Row};
use crate::checkpoint::{CheckpointRecord, now_micros, timestamp};
use crate::id::ThreadId;
use crate::sequence::segment::Tail;
use crate::{CheckpointId, Policy, Result, keys};

/// How many segments of empty slots stay open, in case those slots are written again.
const SPARE_TAILS: usize = 8;

/// How to show a thread. The engine treats all kinds alike, but keeps a run's branches when it prunes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Slots with no agreed meaning.
    Plain,
    /// Messages, and what goes with them.
    Conversation,
    /// A working folder.
    Folder,
    /// A graph's channels.
    Graph,
    /// A training run.
    Run,
}

impl Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A thread's row. Every change to the thread is a compare-and-set on it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ThreadRecord {
    pub id: ThreadId,
    pub owner: String,
    pub name: String,
    pub kind: Kind,
    pub created_micros: u64,
    pub updated_micros: u64,
    pub last_position: u32,
    pub last_version: u32,
    /// See [`Draft::next_number`](crate::Draft::next_number).
    pub last_number: u64,
    pub checkpoints: u32,
    pub versions: u32,
    pub active: Option<u32>,
    /// The head's position and a copy of its row, so that a commit needs only one read.
    pub head: Option<(u32, Arc<CheckpointRecord>)>,
    /// The positions of the last restore, and of the head that it replaced.
    pub undoable: Option<(u32, Option<u32>)>,
    /// Whether any checkpoint has declared that it needs its parent.
    pub has_chains: bool,
    /// How often a checkpoint has been [amended](crate::Draft::amend).
    pub amendments: u32,
    pub tails: BTreeMap<String, Tail>,
    pub policy: Option<Policy>,
    /// Whether its newest checkpoint came from another store.
    pub is_copy: bool,
    /// For each write that followed a copy, its position and a random number. Two copies of a thread
    /// have the same history as far as these agree, even where that has been pruned.
    pub departures: Vec<(u32, u64)>,
}

impl ThreadRecord {
    pub fn decode(row: &Row) -> Result<Self> {
        row.decode().map_err(|error| {
            error.context(format_args!("thread {:?}", keys::name_in_thread(&row.key)))
        })
    }

    pub fn new(owner: &str, name: &str, kind: Kind) -> Self {
        let now = now_micros();
        Self {
            id: ThreadId::random(),
            owner: owner.to_owned(),
            name: name.to_owned(),
            kind,
            created_micros: now,
            updated_micros: now,
            last_position: 0,
            last_version: 0,
            last_number: 0,
            checkpoints: 0,
            versions: 0,
            active: None,
            head: None,
            undoable: None,
            has_chains: false,
            amendments: 0,
            tails: BTreeMap::new(),
            policy: None,
            is_copy: false,
            departures: Vec::new(),
        }
    }

    /// Takes in the checkpoint at the next position.
    pub fn add(&mut self, checkpoint: &Arc<CheckpointRecord>, moves_head: bool) {
        self.last_position += 1;
        if std::mem::take(&mut self.is_copy) {
            self.departures.push((self.last_position, u64::from_le_bytes(crate::id::random())));
        }
        self.checkpoints += 1;
        self.updated_micros = checkpoint.created_micros;
        self.has_chains |= checkpoint.needs_parent;
        if let Some(version) = &checkpoint.version {
            self.versions += 1;
            (self.last_version, self.active) = (version.number, Some(version.number));
        }
        if checkpoint.reason.restoration().is_some() {
            self.undoable = Some((self.last_position, self.head_position()));
        }
        if moves_head {
            self.head = Some((self.last_position, Arc::clone(checkpoint)));
            // Slot names may come and go without end, and this row is written by every commit.
            if self.tails.len() > checkpoint.slots.len() + SPARE_TAILS {
                self.tails.retain(|slot, _| checkpoint.slots.contains_key(slot));
            }
        }
    }

    /// Replaces a checkpoint's row, and the copy of it if it is the head.
    pub fn rewrite(&mut self, batch: &mut Batch, id: CheckpointId, checkpoint: CheckpointRecord) {
        batch.put(keys::checkpoint(id), &checkpoint);
        if let Some((_, head)) = self.head.as_mut().filter(|(at, _)| *at == id.position) {
            *head = Arc::new(checkpoint);
        }
    }

    pub fn id_at(&self, position: u32) -> CheckpointId {
        CheckpointId { thread: self.id, position }
    }

    pub fn head_position(&self) -> Option<u32> {
        self.head.as_ref().map(|(position, _)| *position)
    }

    /// Whether the next write, or an undo, needs this checkpoint.
    pub fn depends_on(&self, position: u32) -> bool {
        let (restore, replaced) = self.undoable.unzip();
        [self.head_position(), restore, replaced.flatten()].contains(&Some(position))
    }

    pub fn info(&self) -> ThreadInfo {
        ThreadInfo {
            name: self.name.clone(),
            owner: self.owner.clone(),
            kind: self.kind,
            created_at: timestamp(self.created_micros),
            updated_at: timestamp(self.updated_micros),
            head: self.head_position().map(|position| self.id_at(position)),
            newest: self.id_at(self.last_position),
            checkpoints: self.checkpoints,
            versions: self.versions,
            active_version: self.active,
            policy: self.policy.clone(),
        }
    }
}

/// What there is to know of a thread without reading its contents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// Its name, unique among its owner's.
    pub name: String,
    /// Its owner.
    pub owner: String,
    /// Its kind, which its first write fixed.
    pub kind: Kind,
    /// When it was first written.
    pub created_at: Timestamp,
    /// When it last gained a checkpoint.
    pub updated_at: Timestamp,
    /// The checkpoint that the next write builds on. A thread that has only versions has none.
    pub head: Option<CheckpointId>,
    /// The last checkpoint that was made, which may have been deleted since.
    pub newest: CheckpointId,
    /// How many checkpoints it has, versions included.
    pub checkpoints: u32,
    /// How many versions it has.
    pub versions: u32,
    /// The version that was last saved or restored, unless that has been deleted.
    pub active_version: Option<u32>,
    /// Its stored retention policy.
    pub policy: Option<Policy>,
}

impl ThreadInfo {
    pub(crate) fn decode(row: &Row) -> Result<Self> {
        Ok(ThreadRecord::decode(row)?.info())
    }
}
