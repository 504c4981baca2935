//! The kinds of file that a run's checkpoints come from and go to.

use std::io::Write;
use std::path::Path;

use super::{evolution, safetensors};
use crate::{Checkpoint, Error, Result, Thread};

/// A format for one checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// Only its tensors.
    Safetensors,
    /// A [genetic algorithm's](evolution).
    MessagePack,
}

impl FileFormat {
    /// The format that a file's name says it has, if it is one of these.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "safetensors" => Some(Self::Safetensors),
            "bin" | "msgpack" => Some(Self::MessagePack),
            _ => None,
        }
    }

    /// Adds a file to a run. The whole file is held in memory.
    pub fn import(self, thread: Thread, path: &Path) -> Result<Checkpoint> {
        let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
        let imported = match self {
            Self::Safetensors => safetensors::import(thread, &bytes),
            Self::MessagePack => evolution::import(thread, &bytes),
        };
        imported.map_err(|error| error.context(path.display()))
    }

    /// Writes a new file, which appears only once it is whole.
    pub fn export(self, checkpoint: &Checkpoint, path: &Path) -> Result<()> {
        let failed = |error| Error::io("write", path, error);
        let folder = std::path::absolute(path).map_err(failed)?.with_file_name("");
        let mut file = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
        match self {
            Self::Safetensors => safetensors::export(checkpoint, file.path())?,
            Self::MessagePack => file
                .write_all(&evolution::Checkpoint::read(checkpoint)?.to_message_pack())
                .map_err(failed)?,
        }
        std::fs::File::open(file.path()).and_then(|written| written.sync_all()).map_err(failed)?;
        file.persist_noclobber(path).map(drop).map_err(|error| failed(error.error))
    }
}
