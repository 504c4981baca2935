//! The stat cache: how a folder looked when one checkpoint was made of it, so that the next need
//! read only what has changed. It is disposable, local to its host, and no part of any checkpoint.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::folder::{Listing, Omission, RelativePath};
use crate::{Checkpoint, CheckpointId, Owner, Result, Soundness, Store, Timestamp};

/// Part of each file's name, so that a change of layout simply starts new caches.
const LAYOUT: &[u8] = b"1";

/// A hash of all that `stat` says of a file's identity and age. It includes the time of the last
/// change to the inode, which no program can set, so an edit that keeps size and mtime still shows.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature(#[serde(with = "postcard::fixint::le")] u64);

/// When a scan began, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Clock(i128);

/// One folder.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Record<'a> {
    /// While this holds, the folder has the same names.
    pub signature: Option<Signature>,
    /// While this holds, so does each child's `matched`.
    pub rules: u64,
    /// While this holds, so does each child's `tracked`.
    pub index: Option<Signature>,
    #[serde(borrow)]
    pub children: Vec<Child<'a>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Child<'a> {
    pub name: &'a [u8],
    pub is_folder: bool,
    /// Whether a rule ignores it.
    pub matched: bool,
    /// Whether git tracks it, if that has mattered.
    pub tracked: Option<bool>,
    pub seen: Seen,
}

/// What the checkpoint has for a child.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    /// A file or symlink, and its signature if that can be relied on.
    Leaf(Option<Signature>),
    Folder(u16),
    Omitted(Omission),
}

#[derive(Serialize, Deserialize)]
struct Header {
    checkpoint: CheckpointId,
    soundness: Soundness,
}

/// The place of one folder's cache.
pub struct CacheFile(Option<PathBuf>);

/// Records by the key of their folder's path.
#[derive(Default)]
pub struct Records<'a>(HashMap<&'a [u8], &'a [u8]>);

impl Clock {
    pub fn now() -> Self {
        Self(Timestamp::now().as_nanosecond())
    }

    /// `None` for a file so fresh that a second edit could land in the same tick of the file
    /// system's clock, and leave `stat` as it is. A time in whole seconds betrays a coarse clock.
    pub fn sign(self, stat: &Stat) -> Option<Signature> {
        let nanos = |seconds, nanos| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        let (modified, changed) =
            (nanos(stat.st_mtime, stat.st_mtime_nsec), nanos(stat.st_ctime, stat.st_ctime_nsec));
        let tick = if stat.st_ctime_nsec == 0 { 2_100_000_000 } else { 100_000_000 };
        let fields =
            [modified, changed, stat.st_size.into(), stat.st_ino.into(), stat.st_mode.into()];
        let bytes = fields.map(|field| (field as u64).to_le_bytes());
        (changed + tick < self.0).then(|| Signature(xxh3_64(bytes.as_flattened())))
    }
}

impl CacheFile {
    pub fn of(owner: &Owner, root: &Path) -> Self {
        let host = rustix::system::uname();
        let parts = [
            LAYOUT,
            host.nodename().to_bytes(),
            owner.name().as_bytes(),
            root.as_os_str().as_bytes(),
        ];
        let name = blake3::hash(&parts.join(&0)).to_hex();
        Self(folder(owner.store()).map(|folder| folder.join(&name[..32])))
    }

    /// The listing that the cache describes, and its records. There is none if the checkpoint is
    /// gone, or if any of its content has been lost and must be read from the folder again.
    pub fn load(&self, owner: &Owner) -> Result<Option<(Listing, Vec<u8>)>> {
        let Some((header, records)) = self.0.as_deref().and_then(read) else { return Ok(None) };
        let Some(checkpoint) = owner.find(header.checkpoint)? else { return Ok(None) };
        let listing = Listing::of(&checkpoint);
        let sound = owner.soundness()?.nothing_lost_since(&header.soundness)
            || listing.items.is_intact()?;
        Ok(sound.then_some((listing, records)))
    }

    /// A failure costs only time, so it is not reported.
    pub fn save(&self, checkpoint: &Checkpoint, records: &[u8]) {
        let (Some(path), Ok(soundness)) = (&self.0, checkpoint.thread().owner().soundness()) else {
            return;
        };
        let header = postcard::to_stdvec(&Header { checkpoint: checkpoint.id(), soundness });
        write(path, &header.expect("a header serialises"), records).ok();
    }
}

/// Deletes the caches whose checkpoints are gone, since they hold file names.
pub fn remove_stale(store: &Store) -> Result<()> {
    for entry in folder(store).and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten() {
        let path = entry?.path();
        let header = read(&path).map(|(header, _)| store.find(header.checkpoint)).transpose()?;
        if header.flatten().is_none() {
            fs::remove_file(path).ok();
        }
    }
    Ok(())
}

fn folder(store: &Store) -> Option<PathBuf> {
    Some(store.location()?.local_folder()?.join("cache"))
}

/// The file is the records, the header, the header's length and a checksum.
fn read(path: &Path) -> Option<(Header, Vec<u8>)> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    file.lock_shared().ok()?;
    file.read_to_end(&mut bytes).ok()?;
    let (rest, sum) = bytes.split_last_chunk()?;
    let (rest, header_len) = rest.split_last_chunk()?;
    let (records, header) =
        rest.split_at_checked(rest.len().checked_sub(u32::from_le_bytes(*header_len) as usize)?)?;
    let header =
        (checksum(header, records) == *sum).then(|| postcard::from_bytes(header).ok())??;
    bytes.truncate(records.len());
    Some((header, bytes))
}

/// In place: replacing a file by renaming makes some file systems flush it.
fn write(path: &Path, header: &[u8], records: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
    let mut file =
        File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let trailer =
        [header, &(header.len() as u32).to_le_bytes(), &checksum(header, records)].concat();
    file.lock()?;
    file.write_all(records)?;
    file.write_all(&trailer)?;
    file.set_len((records.len() + trailer.len()) as u64)
}

fn checksum(header: &[u8], records: &[u8]) -> [u8; 8] {
    (xxh3_64(header) ^ xxh3_64(records).rotate_left(1)).to_le_bytes()
}

impl<'a> Records<'a> {
    /// Finds the records without decoding them, which is left to whichever thread needs each.
    pub fn index(mut bytes: &'a [u8]) -> Self {
        let mut records = HashMap::new();
        while let Ok(((path, record), rest)) = postcard::take_from_bytes(bytes) {
            records.insert(path, record);
            bytes = rest;
        }
        Self(records)
    }

    /// A folder's record, and the bytes that it was decoded from.
    pub fn get(&self, path: &RelativePath) -> Option<(Record<'a>, &'a [u8])> {
        let bytes = *self.0.get(path.key())?;
        Some((postcard::from_bytes(bytes).ok()?, bytes))
    }

    pub fn append(out: &mut Vec<u8>, path: &RelativePath, record: &[u8]) {
        for bytes in [path.key(), record] {
            postcard::to_io(&bytes.len(), &mut *out).expect("a vector takes any write");
            out.extend_from_slice(bytes);
        }
    }
}
