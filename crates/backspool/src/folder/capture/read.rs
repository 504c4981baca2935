//! Turns one file on disk into an entry.

use std::io::{self, Read};

use rustix::fs::{FileType, Stat};

use crate::Progress;
use crate::folder::Entry;
use crate::folder::disk::{self, Directory};
use crate::{Error, Timestamp, Upload};

/// Seconds after which the system has surely flushed a written page.
const FLUSHED_AFTER: i64 = 300;

/// A file up to this size is read in one piece.
const SMALL: u64 = 1 << 20;

/// A file that cannot be read is left out; a store that cannot be written ends the save.
pub enum Failure {
    Disk(io::Error),
    Store(Error),
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub upload: &'a Upload,
    pub max_file_size: u64,
    pub progress: &'a Progress,
}

/// Counts what passes, and keeps a failure to read apart from the store's.
struct Watched<'a, R> {
    source: R,
    progress: &'a Progress,
    failure: Option<io::Error>,
}

impl Reader<'_> {
    /// Also says how the file stood before it was read, if any later write is sure to change that.
    pub fn read(
        &self,
        directory: &Directory,
        name: &[u8],
        stat: &Stat,
    ) -> Result<(Entry, Option<Stat>), Failure> {
        self.progress.add(1, 0);
        if disk::kind(stat) == FileType::Symlink {
            return Ok((Entry::Symlink { target: directory.read_link(name)? }, Some(*stat)));
        }
        let (file, stat) = directory.open_file(name)?;
        let is_fresh = Timestamp::now().as_second() - stat.st_ctime < FLUSHED_AFTER;
        let is_settled = !(is_fresh && super::writers::has_writer(&file));
        // A file that keeps growing is taken as far as it reached when it was opened.
        let (size, mode) = (stat.st_size as u64, disk::permissions(&stat));
        let mut source =
            Watched { source: file.take(size), progress: self.progress, failure: None };
        let content = if size <= SMALL {
            let mut bytes = Vec::with_capacity(size as usize);
            source.source.read_to_end(&mut bytes)?;
            self.progress.add(0, size);
            self.upload.write(&bytes)
        } else {
            self.upload.write_from(&mut source)
        };
        match source.failure {
            Some(error) => Err(error.into()),
            None => Ok((Entry::File { mode, content: content? }, is_settled.then_some(stat))),
        }
    }
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer).inspect(|&len| self.progress.add(0, len as u64));
        read.map_err(|error| {
            let kind = error.kind();
            self.failure = (kind != io::ErrorKind::Interrupted).then_some(error);
            kind.into()
        })
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}
