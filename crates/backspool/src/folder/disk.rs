//! Access to a working folder by open handle and single name, which no symlink can redirect.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};

use super::RelativePath;
use crate::{Error, Result};

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// An open folder.
pub struct Directory(pub OwnedFd);

impl Directory {
    pub fn open(root: &Path) -> Result<Self> {
        let opened = fs::open(root, READ | OFlags::DIRECTORY, Mode::empty());
        opened.map(Self).map_err(|error| Error::io("open the folder", root, error))
    }

    pub fn enter(&self, name: &[u8]) -> io::Result<Self> {
        Ok(Self(fs::openat(
            &self.0,
            name,
            READ | OFlags::DIRECTORY | OFlags::NOFOLLOW,
            Mode::empty(),
        )?))
    }

    pub fn descend(&self, path: &RelativePath) -> io::Result<Self> {
        path.names().try_fold(self.enter(b".")?, |folder, name| folder.enter(name))
    }

    pub fn stat(&self, name: &[u8]) -> io::Result<Stat> {
        Ok(fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Opens a regular file, and says how it stood before anything was read.
    pub fn open_file(&self, name: &[u8]) -> io::Result<(File, Stat)> {
        // Without NONBLOCK, a pipe that has just taken the file's place would hang the open.
        let file =
            fs::openat(&self.0, name, READ | OFlags::NOFOLLOW | OFlags::NONBLOCK, Mode::empty())?;
        let stat = fs::fstat(&file)?;
        match kind(&stat) {
            FileType::RegularFile => Ok((file.into(), stat)),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<PathBuf> {
        Ok(OsStr::from_bytes(fs::readlinkat(&self.0, name, Vec::new())?.as_bytes()).into())
    }

    /// Its names in order, each with whether it is a folder.
    pub fn list(&self) -> io::Result<Vec<(Vec<u8>, bool)>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let file_type = match entry.file_type() {
                FileType::Unknown => self.stat(name).map_or(FileType::Unknown, |stat| kind(&stat)),
                known => known,
            };
            if !matches!(name, b"." | b"..") {
                names.push((name.to_vec(), file_type == FileType::Directory));
            }
        }
        names.sort_unstable();
        names.dedup_by(|a, b| a.0 == b.0);
        Ok(names)
    }

    /// Keeps other Backspool processes from saving or restoring this folder until it is dropped.
    /// Where folders cannot be locked, the check before each overwrite still keeps files safe.
    pub fn lock(self) -> Self {
        fs::flock(&self.0, fs::FlockOperation::LockExclusive).ok();
        self
    }
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn permissions(stat: &Stat) -> u16 {
    (stat.st_mode & 0o7777) as u16
}

/// What a restore calls a file until it is whole. The name ends in a check of its beginning, so
/// that no file of the user's is taken for one.
pub fn temporary_name() -> String {
    temporary_name_for(&uuid::Uuid::new_v4().simple().to_string()[16..])
}

pub fn is_temporary_name(name: &[u8]) -> bool {
    let id =
        name.strip_prefix(b".backspool-").and_then(|rest| str::from_utf8(rest.get(..16)?).ok());
    id.is_some_and(|id| temporary_name_for(id).as_bytes() == name)
}

fn temporary_name_for(id: &str) -> String {
    format!(".backspool-{id}{:016x}.tmp", xxhash_rust::xxh3::xxh3_64(id.as_bytes()))
}
