//! Bounds on a capture that nobody is watching.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::{Error, ErrorKind, Result};

/// A file counts as at least this large, so one limit bounds both bytes and files.
const LEAST_SIZE: u64 = 8 << 10;

/// How much a capture may read, and until when.
pub struct Budget {
    bytes: u64,
    deadline: Instant,
    spent: AtomicU64,
    /// Only counts what would be read. Such a capture is good for nothing else.
    pub is_survey: bool,
}

impl Budget {
    pub fn new(bytes: u64, deadline: Instant, is_survey: bool) -> Self {
        Self { bytes, deadline, spent: AtomicU64::new(0), is_survey }
    }

    pub fn charge(&self, size: u64) -> Result<()> {
        let size = size.max(LEAST_SIZE);
        if self.spent.fetch_add(size, Relaxed) + size > self.bytes {
            let message =
                format!("over {} MB of its files are new or changed", self.bytes / 1_000_000);
            return Err(Error::new(ErrorKind::Full, message));
        }
        if Instant::now() > self.deadline {
            return Err(Error::new(ErrorKind::Busy, "reading its files takes too long"));
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed) > self.bytes
    }
}
