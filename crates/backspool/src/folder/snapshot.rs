//! The folder's files as part of another thread's checkpoint, taken with nobody watching.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::capture::{Budget, Capture, Changes, Scope};
use super::{FileChange, Folder, Listing, Metadata, RelativePath};
use crate::{Checkpoint, Draft, Error, ErrorKind, Result, Thread};

/// So little is never written to a pack before it is committed, so it need not be counted first.
const UNCOUNTED: u64 = 15 << 20;

/// What a snapshot may take.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The size of the files that are new or changed. Each counts as at least 8 kB.
    pub bytes: u64,
    /// The space that must remain on the store's disk.
    pub free_space: u64,
    /// The time for reading.
    pub time: Duration,
}

/// Files that have been read, and are being committed.
pub struct Snapshot<'a> {
    changes: Changes<'a>,
    metadata: &'a Metadata,
}

impl Folder {
    /// Commits the folder's files to the slot `files` of `thread`, along with what `edit` does. The
    /// paths in `also` are captured even if they are ignored.
    ///
    /// The inner error is why the files could not be read within the allowance. Nothing has then
    /// been committed.
    pub fn snapshot(
        &self,
        thread: &Thread,
        also: &[RelativePath],
        allowance: Allowance,
        mut edit: impl FnMut(&mut Draft, &Snapshot) -> Result<()>,
    ) -> Result<Result<Checkpoint>> {
        let deadline = Instant::now() + allowance.time;
        super::retry_capture(|| {
            let capture = match self.capture_within(also, allowance, deadline) {
                Ok(capture) => capture,
                Err(error) if super::is_passing(&error) => return Err(error),
                Err(refusal) => return Ok(Err(refusal)),
            };
            let metadata = capture.metadata.clone();
            let describe = |draft: &mut Draft, changes: Changes| {
                edit(draft, &Snapshot { changes, metadata: &metadata })
            };
            capture.commit(thread, describe).map(Ok)
        })
    }

    /// A large capture is counted before it is read, so that one which is too large stores nothing.
    fn capture_within(
        &self,
        also: &[RelativePath],
        allowance: Allowance,
        deadline: Instant,
    ) -> Result<Capture> {
        let room = self.free_space()?.saturating_sub(allowance.free_space);
        let short_of_space = || Error::new(ErrorKind::Full, "the store's disk is nearly full");
        if room == 0 {
            return Err(short_of_space());
        }
        let most = allowance.bytes.min(room);
        let attempt = |bytes, is_survey| {
            let forced = also.iter().map(|path| (path.clone(), false)).collect();
            let budget = Some(Budget::new(bytes, deadline, is_survey));
            let scope = Scope { forced, budget, ..Scope::default() };
            let capture = Capture::take(self, self.thread.owner().upload(), &scope);
            (capture, scope.budget.is_some_and(|budget| budget.is_spent()))
        };
        match attempt(most.min(UNCOUNTED), false) {
            (Err(_), true) => {}
            (capture, _) => return capture,
        }
        match attempt(most, true) {
            (Err(_), true) if room < allowance.bytes => Err(short_of_space()),
            (survey, _) => survey.and_then(|_| attempt(most, false).0),
        }
    }

    fn free_space(&self) -> Result<u64> {
        let Some(store) = self.thread.owner().store().folder() else { return Ok(u64::MAX) };
        let disk =
            rustix::fs::statvfs(store).map_err(|error| Error::io("inspect", store, error))?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

impl Snapshot<'_> {
    /// [`Listing::differences_to`], from `old` to these files.
    pub fn differences_from(&self, old: &Listing) -> Result<Vec<FileChange>> {
        (self.changes)(old)
    }

    /// What the checkpoint's metadata has. A caller that sets its own should flatten this into it.
    pub fn metadata(&self) -> impl Serialize {
        self.metadata
    }
}
