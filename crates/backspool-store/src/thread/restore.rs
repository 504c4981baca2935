//! Restore, undo and fork. Each is a commit that shares stored values, so none copies an item.

use super::Thread;
use crate::{Checkpoint, CheckpointKey, Draft, Error, Reason, Restoration, Result};

impl Thread {
    /// Makes the state of `source` the head, by adding a checkpoint: nothing is lost, and
    /// [`undo`](Self::undo) takes it back. A version of this thread becomes the active one.
    ///
    /// `source` may be in any of the owner's threads. Repeating the restore that made the head
    /// makes no checkpoint, so a double click does not use up the undo.
    pub fn restore(&self, source: &Checkpoint) -> Result<Checkpoint> {
        self.commit(|draft| draft.restore(source))
    }

    /// [`restore`](Self::restore), for only these slots. The active version stays as it is.
    pub fn restore_slots(&self, source: &Checkpoint, slots: &[String]) -> Result<Checkpoint> {
        self.commit(|draft| {
            draft.check_restorable()?;
            draft.restore_in_part(source);
            slots.iter().try_for_each(|slot| draft.share(slot, source.slot(slot).value()))
        })
    }

    /// Takes back the last restore: the slots that it changed, and the active version, become what
    /// they were before it. Other slots keep their later changes. A second undo redoes.
    pub fn undo(&self) -> Result<Checkpoint> {
        self.commit(|draft| draft.undo())
    }

    /// The last restore or undo, and the head that it replaced.
    pub fn undoable(&self) -> Result<(Checkpoint, Option<Checkpoint>)> {
        self.undoable_in(&self.record()?)
    }

    fn undoable_in(
        &self,
        record: &super::ThreadRecord,
    ) -> Result<(Checkpoint, Option<Checkpoint>)> {
        let nothing = || Error::conflict(format!("thread {:?} has no restore to undo", self.name));
        let (restore, replaced) = record.undoable.ok_or_else(nothing)?;
        let load = |position| {
            let id = record.id_at(position);
            self.checkpoint(id)?.ok_or_else(|| Error::not_found(format!("checkpoint {id} is gone")))
        };
        Ok((load(restore)?, replaced.map(load).transpose()?))
    }

    /// Starts a new thread, of the same kind, from the state of `source`.
    pub fn fork(&self, source: &Checkpoint, name: &str) -> Result<Thread> {
        let (record, _) = self.load_to_write()?.ok_or_else(|| self.missing())?;
        let fork = self.owner.thread(name)?.of_kind(record.kind);
        let taken = || Error::conflict(format!("there is already a thread named {name:?}"));
        if self.owner.thread(name)?.exists()? {
            return Err(taken());
        }
        if source.record.needs_parent {
            return Err(Error::invalid(format!(
                "{source} is of no use without its ancestors, so it cannot be forked"
            )));
        }
        fork.commit(|draft| {
            if !draft.is_first() {
                return Err(taken());
            }
            draft.record.reason = Reason::Fork(source.id());
            draft.record.key =
                source.key().map(|key| CheckpointKey { namespace: String::new(), ..key.clone() });
            draft.take_state(source)
        })?;
        Ok(fork)
    }
}

impl Draft<'_> {
    /// What [`Thread::restore`] does, for a caller that has more to add to the same commit.
    pub fn restore(&mut self, source: &Checkpoint) -> Result<()> {
        self.check_restorable()?;
        self.record.reason = Reason::Restore(self.restoration(Some(source)));
        self.take_state(source)?;
        let (active, in_this_thread) = (self.thread.active, source.id().thread == self.thread.id);
        if in_this_thread {
            self.parent = Some(source.id().position);
        }
        let number = source.version().map(|version| version.number).filter(|_| in_this_thread);
        self.activate(number)?;
        if self.thread.active == active {
            self.skip_if_repeated(source);
        }
        Ok(())
    }

    /// Records the commit as a restore of only some slots or paths of `source`, which the caller
    /// sets. Undo takes it back like any other, and the active version stays as it is.
    pub fn restore_in_part(&mut self, source: &Checkpoint) {
        self.record.reason = Reason::Restore(self.restoration(Some(source)));
        self.skip_if_repeated(source);
    }

    /// What [`Thread::undo`] does, for a caller that has more to add to the same commit.
    pub fn undo(&mut self) -> Result<()> {
        if self.is_first() {
            return Err(self.handle.missing());
        }
        let (restore, replaced) = self.handle.undoable_in(&self.thread)?;
        self.record.reason = Reason::Undo(self.restoration(replaced.as_ref()));
        for slot in restore.slots_changed_from(replaced.as_ref()) {
            match &replaced {
                Some(replaced) => self.share(slot, replaced.slot(slot).value())?,
                None => self.clear(slot)?,
            }
        }
        self.activate(restore.reason().restoration().and_then(|done| done.replaced_active))
    }

    /// Records the commit as the rest of `earlier`, a restore or undo that did not get everything
    /// done. The caller sets the slots. Undo leads to the head, and to the version that was active
    /// before `earlier`.
    pub fn continue_restore(&mut self, earlier: &Checkpoint) {
        self.record.reason = earlier.reason().clone();
        let head = self.head().map(Checkpoint::id);
        if let Reason::Restore(done) | Reason::Undo(done) = &mut self.record.reason {
            done.replaced = head;
        }
    }

    fn check_restorable(&self) -> Result<()> {
        match self.head().and_then(Checkpoint::key) {
            Some(_) => Err(Error::invalid(
                "this thread's writer names its own checkpoints, and would not see a restore: go back through it",
            )),
            None => Ok(()),
        }
    }

    fn skip_if_repeated(&mut self, source: &Checkpoint) {
        if self.head().is_some_and(|head| head.is_restore_of(source)) {
            self.skip_if_unchanged();
        }
    }

    fn restoration(&self, source: Option<&Checkpoint>) -> Restoration {
        Restoration {
            source: source.map(Checkpoint::id),
            replaced: self.head().map(Checkpoint::id),
            replaced_active: self.thread.active,
        }
    }

    fn take_state(&mut self, source: &Checkpoint) -> Result<()> {
        self.pin(source.origin())?;
        let head = self.head().cloned();
        for slot in source.slots_changed_from(head.as_ref()) {
            self.share(slot, source.slot(slot).value())?;
        }
        self.record.step = source.step();
        self.record.metrics = source.metrics().clone();
        Ok(())
    }

    /// A version that has been deleted cannot be active.
    fn activate(&mut self, number: Option<u32>) -> Result<()> {
        let version = number.map(|number| self.handle.version_in(&self.thread, number));
        self.thread.active = version.transpose()?.flatten().and(number);
        Ok(())
    }
}
