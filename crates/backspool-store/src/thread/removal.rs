//! Deleting checkpoints and threads. Only rows go here; collection frees what they held.

use std::sync::Arc;

use super::{Thread, ThreadRecord};
use crate::catalog::{Batch, Table, Write};
use crate::checkpoint::CheckpointRecord;
use crate::error::tolerate_damage;
use crate::id::ThreadId;
use crate::{Checkpoint, Error, Result, keys};

impl Thread {
    /// Deletes a version. The checkpoints around it remain, and its number is never used again.
    ///
    /// If the head, undo or a later checkpoint needs its state, that stays as a plain checkpoint.
    pub fn delete_version(&self, version: &Checkpoint) -> Result<()> {
        let no_version = || Error::not_found(format!("{version} is not a version"));
        self.update(|record, batch| {
            let id =
                Some(version.id()).filter(|id| id.thread == record.id).ok_or_else(no_version)?;
            let version = self.checkpoint(id)?.filter(|now| now.version().is_some());
            let version = version.ok_or_else(no_version)?;
            if !record.depends_on(id.position) && !record.has_chains {
                self.remove(record, batch, &[version]);
                return Ok(());
            }
            forget_version(record, batch, &version);
            let plain = Arc::new(CheckpointRecord { version: None, ..(*version.record).clone() });
            batch.put(keys::checkpoint(id), &plain);
            if let Some((_, head)) = record.head.as_mut().filter(|(at, _)| *at == id.position) {
                *head = plain;
            }
            Ok(())
        })
    }

    /// Deletes the thread with every checkpoint, however damaged. Forks of it are not harmed.
    pub fn delete(&self) -> Result<()> {
        let catalog = self.partition().catalog();
        self.write(|| {
            let (id, stamp) = match tolerate_damage(self.load_to_write())? {
                Ok(loaded) => loaded.map(|(record, stamp)| (Some(record.id), stamp)),
                Err(_) => Some(self.search_for_id()?).zip(catalog.stamp(self.key())?),
            }
            .ok_or_else(|| self.missing())?;
            let mut batch = Batch::new();
            batch.delete_unchanged(self.key(), stamp);
            // Its versions are filed beneath its name.
            let ranges = id
                .map(|id| [keys::thread_name(id).and_below(), keys::checkpoints(id, 0..u32::MAX)]);
            batch.writes.extend(ranges.into_iter().flatten().map(Write::DeleteRange));
            batch.put(keys::removal_signal(self.partition().scope), &());
            Ok(catalog.try_apply(batch)?.then_some(()))
        })
    }

    /// For when the thread's own row cannot be read.
    fn search_for_id(&self) -> Result<Option<ThreadId>> {
        for row in self.partition().catalog().walk(keys::whole(Table::Names)) {
            let row = row?;
            if let Ok(id) = row.key.bytes[..].try_into()
                && row.decode().ok() == Some((self.owner.name(), self.name()))
            {
                return Ok(Some(ThreadId(id)));
            }
        }
        Ok(None)
    }

    pub(super) fn remove(
        &self,
        record: &mut ThreadRecord,
        batch: &mut Batch,
        doomed: &[Checkpoint],
    ) {
        for checkpoint in doomed {
            forget_version(record, batch, checkpoint);
            batch.delete(keys::checkpoint(checkpoint.id()));
            record.checkpoints -= 1;
        }
        batch.put(keys::removal_signal(self.partition().scope), &());
    }
}

fn forget_version(record: &mut ThreadRecord, batch: &mut Batch, checkpoint: &Checkpoint) {
    if let Some(version) = checkpoint.version() {
        batch.delete(keys::version(record.id, version.number));
        record.versions -= 1;
        record.active.take_if(|active| *active == version.number);
    }
}
