use std::sync::Arc;

use crate::catalog::{KeyRange, Table};
use crate::id::Scope;
use crate::partition::Partition;
use crate::{Checkpoint, CheckpointId, Result, Store, Thread, ThreadInfo, Upload, keys, limits};

/// Who owns a thread when nobody is named.
pub const DEFAULT_OWNER: &str = "local";

/// One user's view of a store. Nothing reached through it reveals another's data.
#[derive(Clone)]
pub struct Owner {
    pub(crate) partition: Partition,
    name: Arc<str>,
}

impl Owner {
    pub(crate) fn new(store: &Store, name: &str) -> Result<Self> {
        limits::check_name("the user's name", name, limits::OWNER_NAME)?;
        let partition = Partition { store: store.clone(), scope: Scope::of(name) };
        Ok(Self { partition, name: name.into() })
    }

    /// The owner's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The store that this is a view of.
    pub fn store(&self) -> &Store {
        &self.partition.store
    }

    /// A handle on a thread, which need not exist: its first write creates it.
    pub fn thread(&self, name: &str) -> Result<Thread> {
        Thread::new(self, name)
    }

    /// The owner's threads, in order of name.
    pub fn threads(&self) -> impl Iterator<Item = Result<ThreadInfo>> {
        self.list(keys::scoped(Table::Threads, self.partition.scope))
    }

    /// The threads whose names sort after `name`.
    pub fn threads_after(&self, name: &str) -> impl Iterator<Item = Result<ThreadInfo>> + use<'_> {
        let start = keys::thread(self.partition.scope, name).successor();
        self.list(KeyRange { start, ..keys::scoped(Table::Threads, self.partition.scope) })
    }

    fn list(&self, range: KeyRange) -> impl Iterator<Item = Result<ThreadInfo>> {
        self.partition.catalog().walk(range).map(|row| ThreadInfo::decode(&row?))
    }

    /// The checkpoint with this id, in whichever of the owner's threads it is.
    pub fn find(&self, id: CheckpointId) -> Result<Option<Checkpoint>> {
        Ok(self.store().find(id)?.filter(|found| found.thread().owner().name == self.name))
    }

    /// Begins an upload of large content.
    pub fn upload(&self) -> Upload {
        Upload::new(&self.partition)
    }
}
