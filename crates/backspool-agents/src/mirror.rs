//! A copy of the client's own transcript, a line an item. Only that can be resumed, and the client
//! deletes it in time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use backspool::{Draft, Error, Item, Result};
use serde::{Deserialize, Serialize};

pub const SLOT: &str = ".transcript";

/// How much of the file's copied part is checked for having been rewritten.
const SEAL: u64 = 256;

/// How far the copy has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mirror {
    pub path: Option<PathBuf>,
    offset: u64,
    /// A hash of the bytes just before `offset`.
    seal: u64,
}

impl Mirror {
    /// For a file that has just been written from the slot.
    pub fn of_whole(path: &Path) -> Result<Self> {
        let read = || {
            let file = File::open(path)?;
            let offset = file.metadata()?.len();
            Ok(Self { path: Some(path.to_owned()), offset, seal: seal(&file, offset)? })
        };
        read().map_err(|error: io::Error| Error::io("read", path, error))
    }

    /// Copies the lines that are new, up to about `most` bytes, and returns them. A file that
    /// cannot be read leaves the copy as it is.
    pub fn catch_up(&mut self, draft: &mut Draft, most: u64) -> Result<Vec<Item>> {
        let Some(Ok((start, lines))) =
            self.path.clone().filter(|path| path.is_file()).map(|path| self.read(&path, most))
        else {
            return Ok(Vec::new());
        };
        if !lines.is_empty() {
            let kept = if start == 0 { 0 } else { draft.len(SLOT) };
            draft.splice(SLOT, kept.., lines.iter().cloned())?;
        }
        Ok(lines)
    }

    /// The offset that it read from, and the whole lines after that.
    fn read(&mut self, path: &Path, most: u64) -> io::Result<(u64, Vec<Item>)> {
        let file = File::open(path)?;
        let goes_on = seal(&file, self.offset).is_ok_and(|seal| seal == self.seal);
        let start = if goes_on { self.offset } else { 0 };
        let (mut reader, mut lines, mut end) =
            (BufReader::with_capacity(64 << 10, &file), Vec::new(), start);
        reader.seek(SeekFrom::Start(start))?;
        while end - start < most {
            let mut line = Vec::new();
            let len = reader.read_until(b'\n', &mut line)?;
            if line.pop() != Some(b'\n') {
                break;
            }
            end += len as u64;
            lines.push(line.into());
        }
        if end > start {
            (self.seal, self.offset) = (seal(&file, end)?, end);
        }
        Ok((start, lines))
    }
}

fn seal(file: &File, end: u64) -> io::Result<u64> {
    let mut bytes = vec![0; end.min(SEAL) as usize];
    file.read_exact_at(&mut bytes, end.saturating_sub(SEAL))?;
    Ok(xxhash_rust::xxh3::xxh3_64(&bytes))
}
