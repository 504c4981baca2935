//! Listing and finding a thread's checkpoints.

use std::ops::Range;

use super::{Thread, ThreadRecord};
use crate::catalog::{KeyRange, Row, Scan};
use crate::rows::{PAGE, each};
use crate::{Checkpoint, CheckpointId, Result, keys};

impl Thread {
    /// Every checkpoint, newest first, read a page at a time.
    pub fn checkpoints(&self) -> impl Iterator<Item = Result<Checkpoint>> {
        self.checkpoints_before(u32::MAX)
    }

    /// The checkpoints below `position`, newest first.
    pub fn checkpoints_before(&self, position: u32) -> impl Iterator<Item = Result<Checkpoint>> {
        self.scan_checkpoints(0..position, KeyRange::last)
    }

    /// The checkpoints above `position`, oldest first.
    pub fn checkpoints_after(&self, position: u32) -> impl Iterator<Item = Result<Checkpoint>> {
        self.scan_checkpoints(position.saturating_add(1)..u32::MAX, KeyRange::first)
    }

    /// The head and its ancestors, newest first, but for those whose step was made again later.
    pub fn line(&self) -> impl Iterator<Item = Result<Checkpoint>> {
        let parent = |child: &Result<Checkpoint>| {
            self.checkpoint(child.as_ref().ok()?.parent()?).transpose()
        };
        let mut lowest = None;
        std::iter::successors(self.head().transpose(), parent).filter(move |found| {
            let step = found.as_ref().ok().and_then(Checkpoint::step);
            let stands = step.zip(lowest).is_none_or(|(step, lowest)| step < lowest);
            lowest = step.filter(|_| stands).or(lowest);
            stands
        })
    }

    /// Every version, newest first.
    pub fn versions(&self) -> impl Iterator<Item = Result<Checkpoint>> {
        self.versions_before(u32::MAX)
    }

    /// The versions numbered below `number`, newest first.
    pub fn versions_before(&self, number: u32) -> impl Iterator<Item = Result<Checkpoint>> {
        let pages = self.pages(move |record| keys::versions(record.id, number).last(PAGE));
        pages.flat_map(|page| each(page.and_then(|rows| self.follow_versions(&rows))))
    }

    /// The version with this number, if the thread has one.
    pub fn version(&self, number: u32) -> Result<Option<Checkpoint>> {
        self.load()?.map_or(Ok(None), |(record, _)| self.version_in(&record, number))
    }

    pub(crate) fn version_in(
        &self,
        record: &ThreadRecord,
        number: u32,
    ) -> Result<Option<Checkpoint>> {
        let row = self.partition().catalog().get(keys::version(record.id, number))?;
        Ok(self.follow_versions(row.as_slice())?.pop())
    }

    /// The caller has made sure that `id` is in this thread.
    pub(crate) fn checkpoint(&self, id: CheckpointId) -> Result<Option<Checkpoint>> {
        let row = self.partition().catalog().get(keys::checkpoint(id))?;
        row.map(|row| Checkpoint::decode(self, &row)).transpose()
    }

    fn follow_versions(&self, index: &[Row]) -> Result<Vec<Checkpoint>> {
        let keys = index.iter().map(|row| row.decode().map(keys::checkpoint));
        let rows = self.partition().catalog().get_each(keys.collect::<Result<Vec<_>>>()?)?;
        // One that is missing was deleted between the two reads.
        rows.iter().flatten().map(|row| Checkpoint::decode(self, row)).collect()
    }

    fn scan_checkpoints(
        &self,
        positions: Range<u32>,
        order: fn(KeyRange, usize) -> Scan,
    ) -> impl Iterator<Item = Result<Checkpoint>> {
        let pages = self.pages(move |record| order(keys::checkpoints(record.id, positions), PAGE));
        pages.flat_map(each).map(|row| Checkpoint::decode(self, &row?))
    }

    /// A thread that does not exist has no pages.
    fn pages(
        &self,
        scan: impl FnOnce(&ThreadRecord) -> Scan,
    ) -> impl Iterator<Item = Result<Vec<Row>>> {
        let (scan, error) = match self.load() {
            Ok(loaded) => (loaded.map(|(record, _)| scan(&record)), None),
            Err(error) => (None, Some(Err(error))),
        };
        scan.into_iter().flat_map(|scan| self.partition().catalog().pages(scan)).chain(error)
    }
}
