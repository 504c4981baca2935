//! A checkpoint in the making.

mod keyed;
mod matcher;
mod slots;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use self::slots::Slot;
use crate::catalog::{Batch, Expect};
use crate::checkpoint::{CheckpointRecord, now_micros};
use crate::id::MAX_POSITION;
use crate::recent::List;
use crate::sequence::Origin;
use crate::thread::ThreadRecord;
use crate::{
    Checkpoint, CheckpointId, Error, Reason, Result, Thread, Upload, Version, keys, limits,
};

/// The changes that [`Thread::commit`] will make. Slots that it leaves alone carry over from the
/// head; metadata, metrics and the step do not.
///
/// Nor does a slot whose name starts with `@`. It is the checkpoint's own, a place for metadata of
/// any size, and restores, forks and diffs pass it over.
pub struct Draft<'a> {
    pub(crate) handle: &'a Thread,
    pub(crate) thread: ThreadRecord,
    pub(crate) record: CheckpointRecord,
    pub(crate) parent: Option<u32>,
    head: Option<Checkpoint>,
    upload: &'a Upload,
    batch: Batch,
    slots: BTreeMap<String, Slot>,
    /// The checkpoint whose state it began with.
    base: Option<Checkpoint>,
    /// Another checkpoint whose values `set` may build on.
    similar: Option<Checkpoint>,
    /// What `set` was given, to be remembered once the commit has succeeded.
    lists: BTreeMap<String, List>,
    /// Checkpoints that must still exist when this one is published.
    pins: BTreeSet<CheckpointId>,
    moves_head: bool,
    skip_if_unchanged: bool,
}

/// A draft with nothing left to do but apply its batch.
pub(crate) struct Ready {
    pub checkpoint: Checkpoint,
    /// With the thread's new row. `None` if the commit was skipped, and `checkpoint` is the head.
    pub batch: Option<(Batch, ThreadRecord)>,
    pub lists: BTreeMap<String, List>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(
        handle: &'a Thread,
        thread: ThreadRecord,
        upload: &'a Upload,
        batch: Batch,
    ) -> Self {
        let head = handle.head_of(&thread);
        let inherited = head.iter().flat_map(|head| head.record.state());
        let record = CheckpointRecord {
            parent_distance: 0,
            needs_parent: false,
            created_micros: 0,
            reason: Reason::Write(String::new()),
            version: None,
            key: None,
            step: None,
            metrics: BTreeMap::new(),
            metadata: String::new(),
            slots: inherited.map(|(name, value)| (name.clone(), value.clone())).collect(),
        };
        Self {
            handle,
            parent: thread.head_position(),
            thread,
            record,
            base: head.clone(),
            head,
            upload,
            batch,
            slots: BTreeMap::new(),
            similar: None,
            lists: BTreeMap::new(),
            pins: BTreeSet::new(),
            moves_head: true,
            skip_if_unchanged: false,
        }
    }

    /// The checkpoint that it builds on.
    pub fn head(&self) -> Option<&Checkpoint> {
        self.head.as_ref()
    }

    /// Whether it will create its thread.
    pub fn is_first(&self) -> bool {
        self.thread.last_position == 0
    }

    /// Gives the write a word, such as `"message"`, for logs and events to show.
    pub fn set_label(&mut self, label: &str) {
        self.record.reason = Reason::Write(label.to_owned());
    }

    /// Attaches a little JSON, which is read along with the checkpoint itself.
    pub fn set_metadata(&mut self, metadata: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(metadata).map_err(|e| Error::invalid(e.to_string()))?;
        limits::check_size("the metadata", json.len(), limits::NOTE)?;
        self.record.metadata = json;
        Ok(())
    }

    /// Gives it a step, for `step:N` and for retention.
    pub fn set_step(&mut self, step: u64) {
        self.record.step = Some(step);
    }

    /// Gives it a measurement, for `best` and for retention.
    pub fn set_metric(&mut self, name: &str, value: f64) -> Result<()> {
        limits::check_name("the metric's name", name, limits::NAME)?;
        self.record.metrics.insert(name.to_owned(), value);
        Ok(())
    }

    /// Makes it the thread's next version, and the active one.
    pub fn make_version(&mut self, title: &str, description: &str) -> Result<()> {
        limits::check_size("the title", title.len(), limits::NAME)?;
        limits::check_size("the description", description.len(), limits::NOTE)?;
        let (title, description) = (title.to_owned(), description.to_owned());
        self.record.version =
            Some(Version { number: self.thread.last_version + 1, title, description });
        self.record.reason = Reason::Version;
        Ok(())
    }

    /// A number, from 1, that the thread has never given out, whatever has been restored since.
    pub fn next_number(&mut self) -> u64 {
        self.thread.last_number += 1;
        self.thread.last_number
    }

    /// Makes [`next_number`](Self::next_number) give only numbers above `taken`.
    pub fn skip_numbers_to(&mut self, taken: u64) {
        self.thread.last_number = self.thread.last_number.max(taken);
    }

    /// Builds on `parent`, a checkpoint of this thread, or with `None` on nothing, instead of on
    /// the head. Call it before changing any slot.
    pub fn branch_from(&mut self, parent: Option<&Checkpoint>) -> Result<()> {
        if parent.is_some_and(|parent| parent.id().thread != self.thread.id) {
            return Err(Error::invalid("a parent must be in the same thread"));
        }
        // The commit then starts again, from the thread as it is now.
        if let Some(later) = parent.filter(|parent| parent.id() >= self.id()) {
            return Err(Error::not_found(format!("{later} was made after this commit began")));
        }
        parent.map_or(Ok(()), |parent| self.pin(parent.origin()))?;
        let state = parent.into_iter().flat_map(|parent| parent.record.state());
        self.record.slots = state.map(|(name, value)| (name.clone(), value.clone())).collect();
        (self.parent, self.base) = (parent.map(|parent| parent.id().position), parent.cloned());
        Ok(())
    }

    /// Makes it a copy of `source` in all but its parent and time: its slots, its own too, and its
    /// key, step, metrics and metadata. Call it after [`branch_from`](Self::branch_from).
    pub fn copy_from(&mut self, source: &Checkpoint) -> Result<()> {
        self.pin(source.origin())?;
        self.record = CheckpointRecord {
            reason: self.record.reason.clone(),
            version: None,
            ..CheckpointRecord::clone(&source.record)
        };
        source.key().cloned().into_iter().for_each(|key| self.set_key(key));
        Ok(())
    }

    /// Leaves the head where it is, so that later writes do not build on this checkpoint.
    pub fn leave_head(&mut self) {
        self.moves_head = false;
    }

    /// Declares that it is of no use without its parent, so that retention keeps that too.
    pub fn need_parent(&mut self) {
        self.record.needs_parent = true;
    }

    /// If no slot ends up changed, makes no checkpoint: the commit returns the head.
    pub fn skip_if_unchanged(&mut self) {
        self.skip_if_unchanged = true;
    }

    fn id(&self) -> CheckpointId {
        self.thread.id_at(self.thread.last_position + 1)
    }

    /// Collection spares what any existing checkpoint holds. So the commit need not stamp what it
    /// takes from another checkpoint, as long as that one still exists.
    pub(crate) fn pin(&mut self, origin: Origin) -> Result<()> {
        self.handle.partition().check_holds(origin)?;
        // The precondition on the thread's row already covers its head.
        let id = Some(origin.checkpoint);
        self.pins.extend(
            id.filter(|&id| id != self.id() && Some(id) != self.head().map(Checkpoint::id)),
        );
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Ready> {
        self.store_slots()?;
        let id = self.id();
        let Self { handle, mut thread, mut record, mut batch, lists, .. } = self;
        // New chunks in an unchanged state are mending it, and must be published.
        let may_skip =
            self.skip_if_unchanged && record.version.is_none() && !self.upload.adds_chunks();
        if let Some(head) =
            self.head.filter(|head| may_skip && head.record.state().eq(&record.slots))
        {
            return Ok(Ready { checkpoint: head, batch: None, lists });
        }
        if id.position > MAX_POSITION {
            return Err(Error::invalid("the thread is at its limit of checkpoints: fork it"));
        }
        record.created_micros = now_micros();
        record.parent_distance = self.parent.map_or(0, |parent| id.position - parent);
        let record = Arc::new(record);
        thread.add(&record, self.moves_head);

        for pin in self.pins {
            batch.expect(keys::checkpoint(pin), Expect::Present);
        }
        self.upload.publish(&mut batch)?;
        if let Some(version) = &record.version {
            batch.put(keys::version(thread.id, version.number), &id);
        }
        if let Some(key) = &record.key {
            batch.put(keys::caller_key(thread.id, &key.bytes()), &id.position);
        }
        batch.put(keys::checkpoint(id), &record);
        batch.put(keys::thread(handle.partition().scope, handle.name()), &thread);
        Ok(Ready {
            checkpoint: Checkpoint::new(handle, id, record),
            batch: Some((batch, thread)),
            lists,
        })
    }
}
