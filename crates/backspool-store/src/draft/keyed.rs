//! A draft's part in [keys and attachments](crate::Index).

use super::Draft;
use crate::checkpoint::CheckpointRecord;
use crate::sequence::Origin;
use crate::{Attachment, Checkpoint, CheckpointKey, Error, Index, Item, Result, Value, keys};

impl Draft<'_> {
    /// The thread's keys and attachments, as they are before this commit.
    pub fn index(&self) -> Index<'_> {
        Index { thread: self.handle, id: self.thread.id }
    }

    /// Files the checkpoint under `key`, in place of any that has it. It becomes the head only if it
    /// is the last of the main line.
    pub fn set_key(&mut self, key: CheckpointKey) {
        let is_last =
            self.head().and_then(Checkpoint::key).is_none_or(|head| head.name <= key.name);
        self.moves_head &= key.namespace.is_empty() && is_last;
        self.record.key = Some(key);
    }

    /// Sets an attachment along with the commit.
    pub fn attach(&mut self, name: &[u8], bytes: &[u8]) {
        self.batch.put(keys::attachment(self.thread.id, name), &serde_bytes::Bytes::new(bytes));
    }

    /// Removes an attachment. If it has changed since it was read, the commit starts again.
    pub fn detach(&mut self, attachment: &Attachment) {
        self.batch
            .delete_unchanged(keys::attachment(self.thread.id, &attachment.name), attachment.stamp);
    }

    /// Stores items that no slot holds yet, beside those that were last stowed under the same `name`.
    /// They stay only if this commit [shares](Self::share) them, or [amends](Self::amend) with them.
    pub fn stow(&mut self, name: &str, items: Vec<Item>) -> Result<Value> {
        self.splice(name, .., items)?;
        let value = self.value(name)?;
        self.record.slots.remove(name);
        Ok(value)
    }

    /// Sets one of an earlier checkpoint's own slots, those that start with `@`, for what became
    /// known of it only later. `value` must have been [stowed](Self::stow) by this draft.
    pub fn amend(&mut self, earlier: &Checkpoint, slot: &str, value: &Value) -> Result<()> {
        let (id, own) =
            (earlier.id(), Origin { scope: self.handle.partition().scope, checkpoint: self.id() });
        if id.thread != self.thread.id || !slot.starts_with('@') || value.origin != Some(own) {
            return Err(Error::invalid(format!("{earlier} cannot be amended with that")));
        }
        self.pin(earlier.origin())?;
        let mut record = CheckpointRecord::clone(&earlier.record);
        record.slots.insert(slot.to_owned(), Value { origin: None, ..value.clone() });
        self.thread.rewrite(&mut self.batch, id, record);
        self.thread.amendments += 1;
        Ok(())
    }
}
