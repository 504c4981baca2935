//! Entering copied checkpoints in the target's thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::transfer::{Positioned, Transfer};
use crate::catalog::Batch;
use crate::checkpoint::CheckpointRecord;
use crate::{Error, Result, keys};

impl Transfer<'_> {
    /// Adds the checkpoints' rows, and takes them into the thread's as if they were being written.
    pub(super) fn file(&mut self, checkpoints: &[Positioned], batch: &mut Batch) {
        let mut filed = BTreeMap::new();
        for (position, checkpoint) in checkpoints {
            let id = self.copy.id_at(*position);
            self.sent_keys.extend(checkpoint.key.clone());
            if *position <= self.copy.last_position {
                self.copy.rewrite(batch, id, CheckpointRecord::clone(checkpoint));
                continue;
            }
            // Its parent may have been pruned from either store, and undo must not count on it.
            let (undoable, is_main) = (
                self.copy.undoable,
                checkpoint.key.as_ref().is_none_or(|key| key.namespace.is_empty()),
            );
            self.copy.last_position = position - 1;
            self.copy.add(checkpoint, is_main);
            self.copy.undoable = undoable.filter(|_| checkpoint.reason.restoration().is_none());
            batch.put(keys::checkpoint(id), checkpoint);
            if let Some(version) = &checkpoint.version {
                batch.put(keys::version(id.thread, version.number), &id);
            }
            filed.extend(checkpoint.key.as_ref().map(|key| (key.bytes(), position)));
        }
        filed
            .into_iter()
            .for_each(|(key, position)| batch.put(keys::caller_key(self.copy.id, &key), position));
        self.copy.last_number = self.copy.last_number.max(self.original.last_number);
    }

    /// Takes the source's head, undo and active version, as far as the target has them.
    pub(super) fn catch_up(&mut self, pending: &[Positioned]) -> Result<()> {
        let find = |position: u32| match pending.iter().find(|(at, _)| *at == position) {
            Some((_, checkpoint)) => Ok(Some(Arc::clone(checkpoint))),
            None => self.checkpoint_in(self.target, position).map(|found| found.map(Arc::new)),
        };
        let (original, mut copy) = (&self.original, self.copy.clone());
        copy.head = match original.head_position() {
            Some(position) => find(position)?.map(|head| (position, head)).or(copy.head),
            None => None,
        };
        if let Some((restore, replaced)) = original.undoable
            && find(restore)?.is_some()
            && replaced.map(find).transpose()?.is_none_or(|found| found.is_some())
        {
            copy.undoable = original.undoable;
        }
        let is_there = |number: u32| {
            let is_pending = pending.iter().any(|(_, one)| {
                one.version.as_ref().is_some_and(|version| version.number == number)
            });
            Ok::<_, Error>(
                is_pending
                    || self.target.catalog().stamp(keys::version(copy.id, number))?.is_some(),
            )
        };
        copy.active = original
            .active
            .map(is_there)
            .transpose()?
            .and_then(|is_there| original.active.filter(|_| is_there));
        (copy.last_position, copy.last_version) = (original.last_position, original.last_version);
        (copy.updated_micros, copy.amendments) = (original.updated_micros, original.amendments);
        copy.policy = copy.policy.or(original.policy.clone());
        self.copy = copy;
        Ok(())
    }
}
