//! One history, and everything that can be done to it.

mod claim;
mod commit;
mod history;
mod index;
mod record;
mod removal;
mod restore;
mod retention;
mod selector;

use std::sync::Arc;

pub use self::claim::Claim;
pub use self::index::{Attachment, CheckpointKey, Index};
pub(crate) use self::record::ThreadRecord;
pub use self::record::{Kind, ThreadInfo};
pub use self::retention::{Best, Goal, Policy, PrunePlan};
pub use self::selector::Selector;
use crate::catalog::{Batch, Expect, Key, Stamp};
use crate::partition::Partition;
use crate::{Checkpoint, CheckpointId, Error, ErrorKind, Owner, Result, keys, limits};

/// A handle on one history, by owner and name. It holds no state, so it is never out of date.
#[derive(Clone)]
pub struct Thread {
    owner: Owner,
    name: Arc<str>,
    kind: Option<Kind>,
    demanded_head: Option<Option<CheckpointId>>,
}

impl Thread {
    pub(crate) fn new(owner: &Owner, name: &str) -> Result<Self> {
        limits::check_name("the thread's name", name, limits::NAME)?;
        Ok(Self { owner: owner.clone(), name: name.into(), kind: None, demanded_head: None })
    }

    /// A handle that creates the thread as `kind`, and refuses to work on one of another kind.
    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// A handle whose writes fail with [`ErrorKind::Stale`], changing nothing, unless the head is
    /// still `head`.
    pub fn if_head(self, head: Option<CheckpointId>) -> Self {
        Self { demanded_head: Some(head), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its owner.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Whether it has been written to.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.load()?.is_some())
    }

    /// Its kind, counts and times. Fails with [`ErrorKind::NotFound`] if it does not exist.
    pub fn info(&self) -> Result<ThreadInfo> {
        Ok(self.record()?.info())
    }

    /// The checkpoint that the next write builds on, if there is one.
    pub fn head(&self) -> Result<Option<Checkpoint>> {
        Ok(self.load()?.and_then(|(record, _)| self.head_of(&record)))
    }

    /// Reads the head, starting again if it is replaced, pruned and collected in mid-read.
    pub fn read_head<T>(
        &self,
        mut read: impl FnMut(Option<&Checkpoint>) -> Result<T>,
    ) -> Result<T> {
        self.owner.store().retry(|| {
            let head = self.head()?;
            let moved = || {
                Ok::<_, Error>(
                    self.head()?.map(|now| now.id()) != head.as_ref().map(Checkpoint::id),
                )
            };
            match read(head.as_ref()) {
                Err(error) if error.kind() == ErrorKind::NotFound && moved()? => Ok(None),
                result => result.map(Some),
            }
        })
    }

    pub(crate) fn partition(&self) -> &Partition {
        &self.owner.partition
    }

    pub(crate) fn head_of(&self, record: &ThreadRecord) -> Option<Checkpoint> {
        let (position, head) = record.head.as_ref()?;
        Some(Checkpoint::new(self, record.id_at(*position), Arc::clone(head)))
    }

    fn key(&self) -> Key {
        keys::thread(self.partition().scope, &self.name)
    }

    fn load(&self) -> Result<Option<(ThreadRecord, Stamp)>> {
        let Some(row) = self.partition().catalog().get(self.key())? else { return Ok(None) };
        let name = &self.name;
        let record = ThreadRecord::decode(&row)?;
        match self.kind.filter(|&kind| kind != record.kind) {
            Some(kind) => {
                Err(Error::conflict(format!("{name:?} is a {} thread, not a {kind}", record.kind)))
            }
            None => Ok(Some((record, row.stamp))),
        }
    }

    fn load_to_write(&self) -> Result<Option<(ThreadRecord, Stamp)>> {
        let loaded = self.load()?;
        let head =
            loaded.as_ref().and_then(|(record, _)| Some(record.id_at(record.head_position()?)));
        if self.demanded_head.is_some_and(|demanded| demanded != head) {
            let message = format!("thread {:?} has changed since it was read", self.name);
            return Err(Error::new(ErrorKind::Stale, message));
        }
        Ok(loaded)
    }

    /// The handle that a checkpoint hands out, which demands nothing of later writes.
    pub(crate) fn unconditional(&self) -> Self {
        Self { demanded_head: None, ..self.clone() }
    }

    fn record(&self) -> Result<ThreadRecord> {
        Ok(self.load()?.ok_or_else(|| self.missing())?.0)
    }

    fn missing(&self) -> Error {
        Error::not_found(format!("user {:?} has no thread {:?}", self.owner.name(), self.name))
    }

    /// Waits for this process's other writers to the thread, then retries `attempt` until it wins.
    fn write<T>(&self, attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let store = self.owner.store();
        store.0.turns.take(&self.key(), store.busy_timeout(), || store.retry(attempt))
    }

    /// Changes an existing thread's row, and with it whatever `change` adds to the batch.
    pub(crate) fn update<T>(
        &self,
        mut change: impl FnMut(&mut ThreadRecord, &mut Batch) -> Result<T>,
    ) -> Result<T> {
        self.write(|| {
            let (mut record, stamp) = self.load_to_write()?.ok_or_else(|| self.missing())?;
            let mut batch = Batch::new();
            batch.expect(self.key(), Expect::Stamped(stamp));
            let result = change(&mut record, &mut batch)?;
            batch.put(self.key(), &record);
            Ok(self.partition().catalog().try_apply(batch)?.then_some(result))
        })
    }
}
