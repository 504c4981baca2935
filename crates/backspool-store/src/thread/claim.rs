//! For a thread that must have one writer at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use parking_lot::Mutex;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use super::Thread;
use crate::durable::create_private_folder;
use crate::process::AtWork;
use crate::{Error, Result};

/// The locks are of the kind that a forked child does not inherit, so a data loader that outlives
/// its killed trainer holds nothing. That kind does not exclude its own process, so this does.
static HELD: Mutex<BTreeSet<(u32, PathBuf)>> = Mutex::new(BTreeSet::new());

/// Held until it is dropped, or its process dies.
pub struct Claim(Option<((u32, PathBuf), File)>);

impl Thread {
    /// Fails if anyone else holds a claim on the thread. It binds only those who ask.
    pub fn claim(&self) -> Result<Claim> {
        let Some(store) = self.owner.store().folder() else { return Ok(Claim(None)) };
        let folder =
            store.canonicalize().map_err(|error| Error::io("find", store, error))?.join("claims");
        create_private_folder(&folder)?;
        let key =
            (std::process::id(), folder.join(&blake3::hash(&self.key().bytes).to_hex()[..32]));
        let taken = || Error::conflict(format!("thread {:?} has another writer", self.name));
        let (_at_work, mut held) = (AtWork::begin(), HELD.lock());
        if held.contains(&key) {
            return Err(taken());
        }
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&key.1);
        let file = file.map_err(|error| Error::io("create", &key.1, error))?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).map_err(
            |error| match error {
                Errno::AGAIN | Errno::ACCESS => taken(),
                _ => Error::io("lock", &key.1, error),
            },
        )?;
        held.insert(key.clone());
        Ok(Claim(Some((key, file))))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Some((key, file)) = self.0.take() else { return };
        let (_at_work, mut held) = (AtWork::begin(), HELD.lock());
        drop(file);
        held.remove(&key);
    }
}
