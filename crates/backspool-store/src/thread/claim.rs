//! For a thread that must have one writer at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use super::Thread;
use crate::durable::create_private_folder;
use crate::postgres::Hold;
use crate::process::AtWork;
use crate::{Error, Result};

/// The locks are of the kind that a forked child does not inherit, so a data loader that outlives
/// its killed trainer holds nothing. That kind does not exclude its own process, so this does.
static HELD: Mutex<BTreeSet<(u32, PathBuf)>> = Mutex::new(BTreeSet::new());

/// Held until it is dropped, or its process dies.
pub struct Claim {
    thread: String,
    _lock: Option<Lock>,
    hold: Option<Hold>,
}

struct Lock(Option<((u32, PathBuf), File)>);

impl Thread {
    /// Fails if anyone else holds a claim on the thread. It binds only those who ask.
    pub fn claim(&self) -> Result<Claim> {
        let (store, name) = (self.owner.store(), &blake3::hash(&self.key().bytes).to_hex()[..32]);
        let hold = |pool| Hold::take(pool, name.to_owned())?.ok_or_else(|| taken(&self.name));
        Ok(Claim {
            thread: self.name.to_string(),
            _lock: store.folder().map(|folder| self.lock(folder, name)).transpose()?,
            hold: store.0.postgres.as_ref().map(hold).transpose()?,
        })
    }

    fn lock(&self, store: &Path, name: &str) -> Result<Lock> {
        let folder =
            store.canonicalize().map_err(|error| Error::io("find", store, error))?.join("claims");
        create_private_folder(&folder)?;
        let key = (std::process::id(), folder.join(name));
        let (_at_work, mut held) = (AtWork::begin(), HELD.lock());
        if held.contains(&key) {
            return Err(taken(&self.name));
        }
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&key.1);
        let file = file.map_err(|error| Error::io("create", &key.1, error))?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).map_err(
            |error| match error {
                Errno::AGAIN | Errno::ACCESS => taken(&self.name),
                _ => Error::io("lock", &key.1, error),
            },
        )?;
        held.insert(key.clone());
        Ok(Lock(Some((key, file))))
    }
}

impl Claim {
    /// Fails if this process was out of a database's reach for so long that another took it.
    pub fn check(&self) -> Result<()> {
        self.hold
            .as_ref()
            .map_or(Ok(true), Hold::is_still_held)?
            .then_some(())
            .ok_or_else(|| taken(&self.thread))
    }
}

fn taken(thread: &str) -> Error {
    Error::conflict(format!("thread {thread:?} has another writer"))
}

impl Drop for Lock {
    fn drop(&mut self) {
        let Some((key, file)) = self.0.take() else { return };
        let (_at_work, mut held) = (AtWork::begin(), HELD.lock());
        drop(file);
        held.remove(&key);
    }
}
