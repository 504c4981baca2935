//! Changes to folders that survive a power cut.

use std::fs::{DirBuilder, File};
use std::io::ErrorKind::AlreadyExists;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::{Error, Result};

/// Makes the folder's entries durable: syncing a file does not sync its name.
pub fn sync_folder(folder: &Path) -> Result<()> {
    let synced = File::open(folder).and_then(|handle| handle.sync_all());
    synced.map_err(|error| Error::io("sync", folder, error))
}

/// Creates an absolute path's missing folders, for the current user alone.
pub fn create_private_folder(folder: &Path) -> Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_private_folder(parent)?;
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != AlreadyExists || !folder.is_dir() => {
            Err(Error::io("create the folder", folder, error))
        }
        _ => sync_folder(parent),
    }
}
