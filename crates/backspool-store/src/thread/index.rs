//! For callers that name checkpoints themselves: their keys, and the rows attached to a thread.

use serde::{Deserialize, Serialize};

use super::Thread;
use crate::catalog::{Batch, Expect, Row, Stamp};
use crate::id::ThreadId;
use crate::{Checkpoint, CheckpointId, Error, Result, keys, limits};

/// A caller's own name for a checkpoint. Names order a namespace, and retention spares the last of each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckpointKey {
    /// The thread's main line is in the empty one.
    pub namespace: String,
    /// Its name within that.
    pub name: String,
}

/// A row that belongs to a thread and to no checkpoint: it can change, and has no history.
///
/// One whose name [starts with a key](CheckpointKey::attachment) goes when that checkpoint does.
#[derive(Clone, Debug)]
pub struct Attachment {
    /// Its name.
    pub name: Vec<u8>,
    /// What it holds.
    pub bytes: Vec<u8>,
    pub(crate) stamp: Stamp,
}

/// A thread's keys and attachments.
#[derive(Clone, Copy)]
pub struct Index<'a> {
    pub(crate) thread: &'a Thread,
    pub(crate) id: ThreadId,
}

impl CheckpointKey {
    /// Fails if either part is too long, or has a NUL.
    pub fn new(namespace: &str, name: &str) -> Result<Self> {
        for (what, text) in [("the namespace", namespace), ("the checkpoint's key", name)] {
            limits::check_size(what, text.len(), limits::NAME)?;
            if text.contains('\0') {
                return Err(Error::invalid(format!("{what} has a NUL: {text:?}")));
            }
        }
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }

    /// The name of an attachment of this key's. The checkpoint need not exist yet.
    pub fn attachment(&self, suffix: &str) -> Vec<u8> {
        [&self.bytes(), &[0][..], suffix.as_bytes()].concat()
    }

    /// The key that an attachment's name starts with.
    pub fn of_attachment(name: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(name).ok()?.split('\0');
        Some(Self { namespace: parts.next()?.to_owned(), name: parts.next()?.to_owned() })
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        [self.namespace.as_bytes(), self.name.as_bytes()].join(&0)
    }
}

impl Thread {
    /// `None` if the thread does not exist.
    pub fn index(&self) -> Result<Option<Index<'_>>> {
        Ok(self.load()?.map(|(record, _)| Index { thread: self, id: record.id }))
    }

    /// Gives an attachment what `change` makes of its bytes, creating it and the thread if need be.
    /// It makes no checkpoint, and waits for no commit. `change` may run more than once.
    pub fn attach(
        &self,
        name: &[u8],
        mut change: impl FnMut(Option<&[u8]>) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let (catalog, mut old) = (self.partition().catalog(), None::<Attachment>);
        let remembered = self.owner.store().0.last_rows.identity(&self.key());
        let mut guess = remembered.filter(|(_, kind)| self.kind.is_none_or(|own| own == *kind));
        self.owner.store().retry(|| {
            let mut batch = Batch::new();
            let load = || self.load().map(|loaded| loaded.map(|(record, _)| record.id));
            let id = match guess.take().map_or_else(load, |(id, _)| Ok(Some(id)))? {
                Some(id) => {
                    batch.expect(keys::thread_name(id), Expect::Present);
                    id
                }
                None => {
                    let record = self.begin(&mut batch);
                    batch.expect(self.key(), Expect::Absent);
                    batch.put(self.key(), &record);
                    record.id
                }
            };
            // It is nearly always new, so it is read only after a refusal.
            batch.expect(
                keys::attachment(id, name),
                old.as_ref().map_or(Expect::Absent, |old| Expect::Stamped(old.stamp)),
            );
            let bytes = change(old.as_ref().map(|old| &old.bytes[..]))?;
            batch.put(keys::attachment(id, name), &serde_bytes::Bytes::new(&bytes));
            if catalog.try_apply(batch)? {
                return Ok(Some(()));
            }
            old = Index { thread: self, id }.attachment(name)?;
            Ok(None)
        })
    }
}

impl Index<'_> {
    /// The checkpoint that was last given `key`.
    pub fn get(&self, key: &CheckpointKey) -> Result<Option<Checkpoint>> {
        let row = self.thread.partition().catalog().get(keys::caller_key(self.id, &key.bytes()))?;
        let id = row
            .map(|row| row.decode())
            .transpose()?
            .map(|position| CheckpointId { thread: self.id, position });
        id.map_or(Ok(None), |id| self.thread.checkpoint(id))
    }

    /// Up to `limit` keys with names below `before`, the highest name first. With no `namespace`,
    /// it costs as much as listing them all.
    pub fn keys(
        &self,
        namespace: Option<&str>,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<CheckpointKey>> {
        let within = |namespace: &str, name: &str| {
            keys::caller_key(self.id, &[namespace, name].join("\0").into_bytes())
        };
        let scan = match namespace {
            None => keys::caller_key(self.id, &[]).and_below().last(usize::MAX),
            Some(namespace) => {
                let mut range = within(namespace, "").and_below();
                range.end = before.map_or(range.end, |before| within(namespace, before).bytes);
                range.last(limit)
            }
        };
        let key = |row: &Row| {
            row.decode::<u32>()?;
            CheckpointKey::of_attachment(keys::filed_name(&row.key))
                .ok_or_else(|| Error::damaged("a key is not text"))
        };
        let mut found = self
            .thread
            .partition()
            .catalog()
            .scan(scan)?
            .iter()
            .map(key)
            .collect::<Result<Vec<_>>>()?;
        found.retain(|key| before.is_none_or(|before| *key.name < *before));
        found.sort_by(|a, b| b.name.cmp(&a.name));
        found.truncate(limit);
        Ok(found)
    }

    /// One attachment.
    pub fn attachment(&self, name: &[u8]) -> Result<Option<Attachment>> {
        self.thread
            .partition()
            .catalog()
            .get(keys::attachment(self.id, name))?
            .as_ref()
            .map(decode)
            .transpose()
    }

    /// The last `limit` attachments whose names start with `prefix` and are below `before`, in order.
    pub fn attachments(
        &self,
        prefix: &[u8],
        before: Option<&[u8]>,
        limit: usize,
    ) -> Result<Vec<Attachment>> {
        let mut range = keys::attachment(self.id, prefix).and_below();
        range.end = before.map_or(range.end, |before| keys::attachment(self.id, before).bytes);
        self.thread
            .partition()
            .catalog()
            .scan(range.last(limit))?
            .iter()
            .rev()
            .map(decode)
            .collect()
    }

    /// Adds to `batch` the removal of a checkpoint's key, unless another has been given it since.
    pub(super) fn forget(&self, checkpoint: &Checkpoint, batch: &mut Batch) -> Result<()> {
        let Some(key) = checkpoint.key() else { return Ok(()) };
        let filed = keys::caller_key(self.id, &key.bytes());
        let row = self.thread.partition().catalog().get(filed.clone())?;
        if row.is_some_and(|row| {
            row.decode().ok().is_none_or(|position: u32| position == checkpoint.id().position)
        }) {
            batch.delete(filed);
            batch.delete_range(keys::attachment(self.id, &key.attachment("")).and_below());
        }
        Ok(())
    }
}

fn decode(row: &Row) -> Result<Attachment> {
    let bytes = row.decode::<&[u8]>()?.to_vec();
    Ok(Attachment { name: keys::filed_name(&row.key).to_vec(), bytes, stamp: row.stamp })
}
