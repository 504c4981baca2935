//! Deleting checkpoints and threads. Only rows go here; collection frees what they held.

use std::collections::{HashMap, HashSet};

use super::{Index, Kind, Thread, ThreadRecord};
use crate::catalog::{Batch, Table};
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
                return self.remove(record, batch, &[version]);
            }
            forget_version(record, batch, &version);
            record.rewrite(
                batch,
                id,
                CheckpointRecord { version: None, ..(*version.record).clone() },
            );
            Ok(())
        })
    }

    /// Deletes the checkpoints that `goes` picks, but for those that undo or a remaining checkpoint
    /// needs. If the head goes, the last that remains of the main line takes its place.
    pub fn remove_where(&self, goes: impl Fn(&Checkpoint) -> bool) -> Result<()> {
        if !self.checkpoints().any(|found| found.as_ref().map_or(true, &goes)) {
            return Ok(());
        }
        self.update(|record, batch| {
            let (restore, replaced) = record.undoable.unzip();
            let mut needed: HashSet<u32> = restore.into_iter().chain(replaced.flatten()).collect();
            let (mut doomed, mut last) = (Vec::new(), None::<Checkpoint>);
            for checkpoint in self.checkpoints() {
                let checkpoint = checkpoint?;
                if goes(&checkpoint) && !needed.contains(&checkpoint.id().position) {
                    doomed.push(checkpoint);
                    continue;
                }
                needed.extend(
                    checkpoint
                        .parent()
                        .filter(|_| checkpoint.record.needs_parent)
                        .map(|parent| parent.position),
                );
                let is_main = checkpoint.key().is_none_or(|key| key.namespace.is_empty());
                if is_main && last.as_ref().is_none_or(|last| last.key() < checkpoint.key()) {
                    last = Some(checkpoint);
                }
            }
            if doomed.iter().any(|gone| Some(gone.id().position) == record.head_position()) {
                record.head = last.map(|last| (last.id().position, last.record));
            }
            self.remove(record, batch, &doomed)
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
            let mut batch = Batch { frees_space: true, ..Batch::new() };
            batch.delete_unchanged(self.key(), stamp);
            // Its versions, keys and attachments are filed beneath its name.
            let ranges = id
                .map(|id| [keys::thread_name(id).and_below(), keys::checkpoints(id, 0..u32::MAX)]);
            ranges.into_iter().flatten().for_each(|range| batch.delete_range(range));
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
    ) -> Result<()> {
        batch.frees_space = true;
        for checkpoint in doomed {
            Index { thread: self, id: record.id }.forget(checkpoint, batch)?;
            forget_version(record, batch, checkpoint);
            batch.delete(keys::checkpoint(checkpoint.id()));
            record.checkpoints -= 1;
        }
        batch.put(keys::removal_signal(self.partition().scope), &());
        if record.kind == Kind::Run { self.bridge(record, batch, doomed) } else { Ok(()) }
    }

    /// Gives each child of a doomed checkpoint its nearest remaining ancestor, so that a run's
    /// branches can still be told apart.
    fn bridge(
        &self,
        record: &mut ThreadRecord,
        batch: &mut Batch,
        doomed: &[Checkpoint],
    ) -> Result<()> {
        let parents: HashMap<_, _> = doomed.iter().map(|gone| (gone.id(), gone.parent())).collect();
        for child in self.checkpoints() {
            let child = child?;
            let (id, mut parent) = (child.id(), child.parent());
            while let Some(further) = parent.and_then(|parent| parents.get(&parent)) {
                parent = *further;
            }
            if parent != child.parent() && !parents.contains_key(&id) {
                let parent_distance = parent.map_or(0, |parent| id.position - parent.position);
                record.rewrite(
                    batch,
                    id,
                    CheckpointRecord { parent_distance, ..(*child.record).clone() },
                );
            }
        }
        Ok(())
    }
}

fn forget_version(record: &mut ThreadRecord, batch: &mut Batch, checkpoint: &Checkpoint) {
    if let Some(version) = checkpoint.version() {
        batch.delete(keys::version(record.id, version.number));
        record.versions -= 1;
        record.active.take_if(|active| *active == version.number);
    }
}
