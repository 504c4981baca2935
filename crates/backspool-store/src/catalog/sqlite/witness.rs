//! Noticing that the write-ahead log has lost commits. SQLite takes a damaged or missing log for
//! one that ended early, and would pass an older state off as the latest.
//!
//! So commits are counted in the catalog, and once one is durable its count is noted in a file.
//! That file is never synced: a power cut can leave it behind, but never ahead.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Result};

pub const FILE: &str = "commits";

/// Counting writes one more page, so a busy process counts small commits only this often.
const COUNT_EVERY: Duration = Duration::from_millis(100);

pub struct Witness {
    path: PathBuf,
    counted_at: Mutex<Option<Instant>>,
    counts_all: bool,
}

impl Witness {
    pub fn new(folder: &Path, counts_all: bool) -> Self {
        Self { path: folder.join(FILE), counted_at: Mutex::default(), counts_all }
    }

    /// Whether to count the commit that is about to be made.
    pub fn is_due(&self, is_large: bool) -> bool {
        let mut counted_at = self.counted_at.lock();
        let is_due = self.counts_all
            || is_large
            || counted_at.is_none_or(|then| then.elapsed() > COUNT_EVERY);
        *counted_at = is_due.then(Instant::now).or(*counted_at);
        is_due
    }

    /// A failure only leaves it behind.
    pub fn note(&self, count: i64) {
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&self.path);
        file.and_then(|file| file.write_all_at(&[count, !count].map(i64::to_le_bytes).concat(), 0))
            .ok();
    }

    /// The file is read first, so that a commit in between cannot put it ahead.
    pub fn check(&self, count: impl FnOnce() -> Result<i64>) -> Result<()> {
        let bytes = std::fs::read(&self.path).unwrap_or_default();
        let ([noted, inverse], []) = bytes.as_chunks() else { return Ok(()) };
        let noted = i64::from_le_bytes(*noted);
        if noted != !i64::from_le_bytes(*inverse) || noted <= count()? {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "the latest writes are gone: catalog.db-wal is damaged or missing, or catalog.db is an old copy. `copy --salvage` reads what remains; to go on from that here, delete {}",
            self.path.display()
        )))
    }
}
