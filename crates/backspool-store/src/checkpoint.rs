use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::io::Write;
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::{Batch, Row};
use crate::error::tolerate_damage;
use crate::partition::Partition;
use crate::sequence::Origin;
use crate::{Blob, CheckpointId, CheckpointKey, Error, Result, Sequence, Thread, Value, keys};

/// An immutable state of a thread. Clones are cheap.
///
/// Holding one does not keep it stored: once it is deleted and collected, reading its slots fails
/// with [`ErrorKind::NotFound`](crate::ErrorKind::NotFound).
#[derive(Clone)]
pub struct Checkpoint {
    thread: Thread,
    id: CheckpointId,
    pub(crate) record: Arc<CheckpointRecord>,
}

/// A checkpoint's row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CheckpointRecord {
    /// How many positions earlier the parent is; 0 for none.
    pub parent_distance: u32,
    pub needs_parent: bool,
    pub created_micros: u64,
    pub reason: Reason,
    pub version: Option<Version>,
    pub key: Option<CheckpointKey>,
    pub step: Option<u64>,
    pub metrics: BTreeMap<String, f64>,
    /// JSON, or empty.
    pub metadata: String,
    /// Empty slots are left out.
    pub slots: BTreeMap<String, Value>,
}

impl CheckpointRecord {
    /// The slots that pass on to later checkpoints.
    pub fn state(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.slots.iter().filter(|(name, _)| !name.starts_with('@'))
    }
}

/// Why a checkpoint was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// An ordinary write, with the word that its writer gave for it, if any.
    Write(String),
    /// Someone saved a version.
    Version,
    /// Someone went back to an earlier state.
    Restore(Restoration),
    /// Someone took a restore, or an undo, back.
    Undo(Restoration),
    /// The thread began as a copy of this checkpoint.
    Fork(CheckpointId),
}

/// What a restore did, which is all that undo needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restoration {
    /// Where the state came from. `None` is the empty state before a thread's first write.
    pub source: Option<CheckpointId>,
    /// The head until then. Comparing with it gives the slots and paths that changed.
    pub replaced: Option<CheckpointId>,
    /// The active version until then.
    pub replaced_active: Option<u32>,
}

/// What marks a checkpoint that a person saved on purpose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// From 1, and never reused within its thread.
    pub number: u32,
    /// What to call it.
    pub title: String,
    /// More about it, or nothing.
    pub description: String,
}

impl Reason {
    /// One word for it.
    pub fn label(&self) -> &str {
        match self {
            Self::Write(label) if label.is_empty() => "write",
            Self::Write(label) => label,
            Self::Version => "version",
            Self::Restore(_) => "restore",
            Self::Undo(_) => "undo",
            Self::Fork(_) => "fork",
        }
    }

    /// What it restored, if it is a restore or an undo.
    pub fn restoration(&self) -> Option<Restoration> {
        match self {
            Self::Restore(restoration) | Self::Undo(restoration) => Some(*restoration),
            _ => None,
        }
    }
}

impl Checkpoint {
    pub(crate) fn new(thread: &Thread, id: CheckpointId, record: Arc<CheckpointRecord>) -> Self {
        Self { thread: thread.unconditional(), id, record }
    }

    pub(crate) fn decode(thread: &Thread, row: &Row) -> Result<Self> {
        let id = keys::checkpoint_id(&row.key);
        let record = row.decode().map_err(|error| error.context(describe(id, thread)))?;
        Ok(Self::new(thread, id, Arc::new(record)))
    }

    /// Its id.
    pub fn id(&self) -> CheckpointId {
        self.id
    }

    /// The thread that it is in.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// The checkpoint that it was built on, which may have been deleted since.
    pub fn parent(&self) -> Option<CheckpointId> {
        let distance = Some(self.record.parent_distance).filter(|&distance| distance > 0)?;
        Some(CheckpointId { position: self.id.position - distance, ..self.id })
    }

    /// When it was made, by its writer's clock. For order, use [`CheckpointId::position`].
    pub fn created_at(&self) -> Timestamp {
        timestamp(self.record.created_micros)
    }

    /// Why it was made.
    pub fn reason(&self) -> &Reason {
        &self.record.reason
    }

    /// Whether it was made by restoring `source`, in whole or in part.
    pub fn is_restore_of(&self, source: &Self) -> bool {
        matches!(self.reason(), Reason::Restore(done) if done.source == Some(source.id))
    }

    /// Its number and title, if it is a version.
    pub fn version(&self) -> Option<&Version> {
        self.record.version.as_ref()
    }

    /// The key that its writer gave it.
    pub fn key(&self) -> Option<&CheckpointKey> {
        self.record.key.as_ref()
    }

    /// The step that its writer gave it.
    pub fn step(&self) -> Option<u64> {
        self.record.step
    }

    /// The measurements that its writer gave it.
    pub fn metrics(&self) -> &BTreeMap<String, f64> {
        &self.record.metrics
    }

    /// What its writer passed to [`Draft::set_metadata`](crate::Draft::set_metadata).
    pub fn metadata<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let json = Some(&self.record.metadata).filter(|json| !json.is_empty());
        let parsed = json.map(|json| serde_json::from_str(json)).transpose();
        parsed.map_err(|_| Error::invalid(format!("{self} has metadata of another shape")))
    }

    /// The names of the slots that hold anything, in order, but for [its own](crate::Draft).
    pub fn slot_names(&self) -> impl Iterator<Item = &str> {
        self.record.state().map(|(name, _)| name.as_str())
    }

    /// One slot. A slot that was never written is empty.
    pub fn slot(&self, name: &str) -> Sequence {
        Sequence::new(self, name, self.record.slots.get(name).cloned().unwrap_or_default())
    }

    /// The slots that are stored differently here and in `other`, where `None` is the empty
    /// state. All the rest are equal.
    pub fn slots_changed_from<'a>(&'a self, other: Option<&'a Self>) -> BTreeSet<&'a str> {
        let differs = |name: &&str| {
            self.record.slots.get(*name) != other.and_then(|other| other.record.slots.get(*name))
        };
        let names = self.slot_names().chain(other.into_iter().flat_map(Self::slot_names));
        names.filter(differs).collect()
    }

    /// Reads a blob that one of its items refers to.
    pub fn read_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reading("content", |partition| partition.read_blob(blob, &mut bytes))?;
        Ok(bytes)
    }

    /// Copies a blob to `out`, holding a few megabytes of it at a time.
    pub fn copy_blob(&self, blob: &Blob, out: &mut impl Write) -> Result<()> {
        self.reading("content", |partition| {
            partition.stream(blob, |part| Ok(out.write_all(&part)?))
        })
    }

    pub(crate) fn partition(&self) -> &Partition {
        self.thread.partition()
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin { scope: self.partition().scope, checkpoint: self.id }
    }

    /// Tells damage from deletion, and names what is affected.
    pub(crate) fn reading<T>(
        &self,
        part: impl Display,
        read: impl FnOnce(&Partition) -> Result<T>,
    ) -> Result<T> {
        let partition = self.partition();
        tolerate_damage(read(partition))?.or_else(|damage| {
            if partition.catalog().stamp(keys::checkpoint(self.id))?.is_none() {
                return Err(Error::not_found(format!("{self} has been deleted")));
            }
            partition.signal_damage(Batch::new());
            Err(damage.context(format_args!("{part} of {self}")))
        })
    }
}

fn describe(id: CheckpointId, thread: &Thread) -> String {
    format!("checkpoint {} of thread {:?}", id.short(), thread.name())
}

pub(crate) fn now_micros() -> u64 {
    Timestamp::now().as_microsecond().max(0).cast_unsigned()
}

pub(crate) fn timestamp(micros: u64) -> Timestamp {
    Timestamp::from_microsecond(micros.cast_signed()).unwrap_or_default()
}

impl Display for Checkpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&describe(self.id, &self.thread))
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}
