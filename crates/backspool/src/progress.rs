use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How much a long job has done so far. Clones share their counts.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

struct Counting<'a, W>(&'a Progress, W);

impl Progress {
    /// The files that have been read or written.
    pub fn files(&self) -> u64 {
        self.0[0].load(Relaxed)
    }

    /// Their bytes.
    pub fn bytes(&self) -> u64 {
        self.0[1].load(Relaxed)
    }

    /// Counts more of each.
    pub fn add(&self, files: u64, bytes: u64) {
        self.0[0].fetch_add(files, Relaxed);
        self.0[1].fetch_add(bytes, Relaxed);
    }

    pub(crate) fn counting(&self, out: impl Write) -> impl Write {
        Counting(self, out)
    }
}

impl<W: Write> Write for Counting<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes).inspect(|&len| self.0.add(0, len as u64))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
