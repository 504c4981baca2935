use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Lease, PackId, PackStorage, UploadId};
use crate::durable::{create_private_folder, sync_folder};
use crate::{Error, Result};

/// A [`PackStorage`] in one folder, which is created with the first pack.
pub struct FolderPacks {
    folder: PathBuf,
}

impl FolderPacks {
    /// Keeps packs in `folder`, an absolute path.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    fn pack_path(&self, pack: PackId) -> PathBuf {
        self.folder.join(format!("{pack}.pack"))
    }

    fn lease_path(&self, upload: UploadId) -> PathBuf {
        self.folder.join(format!("{upload}.lease"))
    }

    /// The ids of the files that end in `suffix`. Files that are not ours are left alone.
    fn ids<T>(&self, suffix: &str, parse: fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let entries = fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = if_present("list", &self.folder, entries)?.unwrap_or_default();
        let id = |entry: &fs::DirEntry| parse(entry.file_name().to_str()?.strip_suffix(suffix)?);
        Ok(entries.iter().filter_map(id).collect())
    }

    fn create(&self, path: &Path) -> Result<File> {
        create_private_folder(&self.folder)?;
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        file.map_err(|error| Error::io("create", path, error))
    }
}

impl PackStorage for FolderPacks {
    fn put(&self, pack: PackId, bytes: &[u8]) -> Result<()> {
        // No rename is needed: nothing refers to a pack until it has been published.
        let path = self.pack_path(pack);
        let file = self.create(&path)?;
        let direct = write_directly(&file, bytes);
        let written =
            file.write_all_at(&bytes[direct..], direct as u64).and_then(|()| file.sync_all());
        written.map_err(|error| Error::io("write", &path, error))?;
        sync_folder(&self.folder)
    }

    fn read_into(&self, pack: PackId, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        let path = self.pack_path(pack);
        let read = File::open(&path).and_then(|file| file.read_exact_at(buffer, offset));
        Ok(if_present("read", &path, read)?.is_some())
    }

    fn size(&self, pack: PackId) -> Result<Option<u64>> {
        let path = self.pack_path(pack);
        if_present("inspect", &path, fs::metadata(&path).map(|metadata| metadata.len()))
    }

    fn list(&self) -> Result<Vec<(PackId, u64)>> {
        let sized = |pack| Some(self.size(pack).transpose()?.map(|size| (pack, size)));
        self.ids(".pack", PackId::parse)?.into_iter().filter_map(sized).collect()
    }

    fn delete(&self, pack: PackId) -> Result<()> {
        let path = self.pack_path(pack);
        if_present("delete", &path, fs::remove_file(&path)).map(drop)
    }

    fn lease(&self, upload: UploadId) -> Result<Lease> {
        let path = self.lease_path(upload);
        loop {
            let file = self.create(&path)?;
            file.lock().map_err(|error| Error::io("lock", &path, error))?;
            // A collector may have swept the file away before it was locked.
            if path.exists() {
                return Ok(Box::new(LeaseFile { path, _locked: file }));
            }
        }
    }

    fn leased(&self) -> Result<Vec<UploadId>> {
        let mut alive = Vec::new();
        for upload in self.ids(".lease", UploadId::parse)? {
            let path = self.lease_path(upload);
            let Some(file) = if_present("open", &path, File::open(&path))? else { continue };
            match file.try_lock_shared() {
                Ok(()) => drop(if_present("delete", &path, fs::remove_file(&path))?),
                Err(TryLockError::WouldBlock) => alive.push(upload),
                Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path, error)),
            }
        }
        Ok(alive)
    }
}

/// Writes what it can of aligned bytes past the page cache, which spares a copy of them and leaves
/// the trainer's data cached. Returns how many; the rest, or all, are for an ordinary write.
#[cfg(target_os = "linux")]
fn write_directly(file: &File, bytes: &[u8]) -> usize {
    use rustix::fs::{OFlags, fcntl_setfl};
    const BLOCK: usize = 4096;
    if !bytes.as_ptr().addr().is_multiple_of(BLOCK) || fcntl_setfl(file, OFlags::DIRECT).is_err() {
        return 0;
    }
    let written = file.write_at(&bytes[..bytes.len() / BLOCK * BLOCK], 0).unwrap_or(0);
    fcntl_setfl(file, OFlags::empty()).ok();
    written
}

#[cfg(not(target_os = "linux"))]
fn write_directly(_: &File, _: &[u8]) -> usize {
    0
}

struct LeaseFile {
    path: PathBuf,
    _locked: File,
}

impl Drop for LeaseFile {
    fn drop(&mut self) {
        // If this fails, the next collection removes the file.
        fs::remove_file(&self.path).ok();
    }
}

fn if_present<T>(verb: &str, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    use io::ErrorKind::{NotFound, StaleNetworkFileHandle, UnexpectedEof};
    match result {
        Ok(value) => Ok(Some(value)),
        Err(e) if matches!(e.kind(), NotFound | StaleNetworkFileHandle | UnexpectedEof) => Ok(None),
        Err(error) => Err(Error::io(verb, path, error)),
    }
}
