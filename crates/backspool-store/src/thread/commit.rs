//! The one way in which a thread gains a checkpoint.

use std::sync::Arc;

use super::{Kind, Thread, ThreadRecord};
use crate::catalog::{Batch, Expect, Key, Outcome, Table};
use crate::recent::LastRow;
use crate::{Checkpoint, Draft, Error, ErrorKind, Result, Upload, keys};

impl Thread {
    /// Makes a checkpoint from the head and the changes that `edit` makes. When this returns, the
    /// checkpoint is on disk.
    ///
    /// If another writer moves the head first, `edit` runs again on the new one, so it should have
    /// no other effects. To fail instead, use [`if_head`](Self::if_head).
    ///
    /// ```
    /// # fn main() -> backspool_store::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let thread = backspool_store::Store::open(folder.path())?.thread("t")?;
    /// let first = thread.commit(|draft| draft.append("log", ["one", "two"]))?;
    /// let second = thread.commit(|draft| {
    ///     draft.replace("log", 0, "ONE")?;
    ///     draft.set_bytes("status", b"edited")
    /// })?;
    /// assert_eq!(second.slot("log").read(..)?, ["ONE".into(), "two".into()]);
    /// assert_eq!(first.slot("log").read(..)?, ["one".into(), "two".into()]);
    /// # Ok(()) }
    /// ```
    pub fn commit(&self, edit: impl FnMut(&mut Draft) -> Result<()>) -> Result<Checkpoint> {
        self.commit_with(None, edit)
    }

    /// [`commit`](Self::commit), for items that refer to the blobs of `upload`.
    ///
    /// Rarely, a collector removes garbage that the upload had counted on reusing. The commit then
    /// fails with [`ErrorKind::Overtaken`], and the content must be written to a new upload.
    ///
    /// ```
    /// # fn main() -> backspool_store::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let thread = backspool_store::Store::open(folder.path())?.thread("t")?;
    /// use backspool_store::Item;
    ///
    /// let upload = thread.owner().upload();
    /// let blob = upload.write(&vec![7; 10 << 20])?;
    /// let item = Item::from("weights").referring_to(blob);
    /// let saved = thread.commit_upload(upload, |draft| draft.set("model", [item.clone()]))?;
    /// assert_eq!(saved.read_blob(&blob)?.len(), 10 << 20);
    /// # Ok(()) }
    /// ```
    #[expect(clippy::needless_pass_by_value, reason = "an upload can be published only once")]
    pub fn commit_upload(
        &self,
        upload: Upload,
        edit: impl FnMut(&mut Draft) -> Result<()>,
    ) -> Result<Checkpoint> {
        if upload.partition.scope != self.partition().scope {
            return Err(Error::invalid("that upload belongs to another owner"));
        }
        self.commit_with(Some(&upload), edit)
    }

    /// Saves the head's state as the next version, and makes that the active one.
    pub fn save_version(&self, title: &str, description: &str) -> Result<Checkpoint> {
        self.commit(|draft| {
            if draft.head().is_none() {
                return self.select(&super::Selector::Latest).map(drop);
            }
            if draft.head().is_some_and(|head| head.record.needs_parent) {
                draft.need_parent();
            }
            draft.leave_head();
            draft.make_version(title, description)
        })
    }

    fn commit_with(
        &self,
        given: Option<&Upload>,
        mut edit: impl FnMut(&mut Draft) -> Result<()>,
    ) -> Result<Checkpoint> {
        let (catalog, shared) = (self.partition().catalog(), &self.owner.store().0);
        let mut last_refusal: Option<Key> = None;
        self.write(|| {
            let last = shared.last_rows.take(&self.key());
            let last_stamp = last.as_ref().map(|last| last.stamp);
            let guess = last.filter(|last| last.was_alone && self.admits(&last.record));
            let is_guess = guess.is_some();
            let loaded = guess
                .map_or_else(|| self.load_to_write(), |last| Ok(Some((last.record, last.stamp))))?;
            let (record, stamp) = loaded.unzip();
            let mut batch = Batch::new();
            batch.expect(self.key(), stamp.map_or(Expect::Absent, Expect::Stamped));
            let record = record.unwrap_or_else(|| self.begin(&mut batch));

            let own = self.owner.upload();
            let mut draft = Draft::new(self, record, given.unwrap_or(&own), batch);
            let ready = edit(&mut draft).and_then(|()| draft.finish());
            // With no batch to test it, a guess must be checked. And what a draft read may have been
            // pruned and collected since the head moved on.
            let may_be_stale = match &ready {
                Ok(ready) => is_guess && ready.batch.is_none(),
                Err(error) => {
                    is_guess || matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Damaged)
                }
            };
            if may_be_stale && catalog.stamp(self.key())? != stamp {
                return Ok(None);
            }
            let (ready, mut outcome) = (ready?, Outcome::Applied);
            if let Some((batch, record)) = ready.batch {
                let last = LastRow { record, stamp: batch.stamp, was_alone: stamp == last_stamp };
                outcome = catalog.apply(Arc::new(batch))?;
                (outcome == Outcome::Applied).then(|| shared.last_rows.put(self.key(), last));
            }
            let Outcome::Refused(key) = outcome else {
                for (slot, list) in ready.lists {
                    shared.recent.put(ready.checkpoint.id().thread, slot, list);
                }
                return Ok(Some(ready.checkpoint));
            };
            let again = last_refusal.replace(key.clone()).as_ref() == Some(&key);
            match key.table {
                Table::Checkpoints if again => Err(Error::not_found(format!(
                    "checkpoint {} has been deleted",
                    keys::checkpoint_id(&key).short()
                ))),
                Table::Chunks | Table::Meta if given.is_some() => {
                    Err(Error::new(ErrorKind::Overtaken, "a collection overtook this upload"))
                }
                _ => Ok(None),
            }
        })
    }

    /// Whether this handle may write to a thread with that row.
    fn admits(&self, record: &ThreadRecord) -> bool {
        let head = record.head_position().map(|position| record.id_at(position));
        self.kind.is_none_or(|kind| kind == record.kind)
            && self.demanded_head.is_none_or(|demanded| demanded == head)
    }

    pub(super) fn begin(&self, batch: &mut Batch) -> ThreadRecord {
        let (owner, name) = (self.owner.name(), self.name());
        let record = ThreadRecord::new(owner, name, self.kind.unwrap_or(Kind::Plain));
        batch.expect(keys::thread_name(record.id), Expect::Absent);
        batch.put(keys::thread_name(record.id), &(owner, name));
        record
    }
}
