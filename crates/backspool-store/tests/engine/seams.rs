//! A real catalog and pack folder, with a hook around every call to either.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use backspool_store::catalog::{Batch, Catalog, Outcome, Row, Scan, Table};
use backspool_store::packs::{FolderPacks, Lease, PackId, PackStorage, UploadId};
use backspool_store::{Error, ErrorKind, Options, Result, Store};

thread_local! {
    /// The largest chunk row that this thread has read through a hooked catalog.
    pub static LARGEST_CHUNK: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// The call fails and does nothing.
    Refused,
    /// The call takes effect, but its caller hears of a failure.
    ReplyLost,
    /// A pack is half written; a batch arrives twice.
    Garbled,
}

#[derive(Clone)]
struct Hook {
    calls: Arc<AtomicUsize>,
    before: Arc<dyn Fn(usize) -> Fault + Send + Sync>,
}

impl Hook {
    fn around<T>(&self, call: impl FnOnce(Fault) -> Result<T>) -> Result<T> {
        match (self.before)(self.calls.fetch_add(1, SeqCst)) {
            Fault::Refused => Err(injected()),
            Fault::ReplyLost => call(Fault::None).and(Err(injected())),
            fault => call(fault),
        }
    }
}

fn injected() -> Error {
    Error::new(ErrorKind::Io, "injected fault")
}

struct Hooked<T>(T, Hook);

/// `before` gets the number of each call, from 0, and says what is to become of it. The counter
/// that comes back tells how many calls there have been.
pub fn open_hooked(
    folder: &Path,
    before: impl Fn(usize) -> Fault + Send + Sync + 'static,
) -> (Store, Arc<AtomicUsize>) {
    let (hook, options) =
        (Hook { calls: Arc::default(), before: Arc::new(before) }, Options::default());
    let catalog = Hooked(crate::support::open_catalog(folder), hook.clone());
    let packs = Hooked(FolderPacks::new(folder.join("packs")), hook.clone());
    (Store::with_backends(catalog, packs, &options).unwrap(), hook.calls)
}

impl Catalog for Hooked<Box<dyn Catalog>> {
    fn format(&self) -> Result<u32> {
        self.0.format()
    }

    fn read(&self, scans: &[Scan]) -> Result<Vec<Vec<Row>>> {
        let answers = self.1.around(|_| self.0.read(scans))?;
        for row in answers.iter().flatten().filter(|row| row.key.table == Table::Chunks) {
            LARGEST_CHUNK.set(LARGEST_CHUNK.get().max(row.value.len()));
        }
        Ok(answers)
    }

    fn apply(&self, batch: Arc<Batch>) -> Result<Outcome> {
        self.1.around(|fault| {
            if fault == Fault::Garbled {
                let _ = self.0.apply(Arc::clone(&batch))?;
            }
            self.0.apply(batch)
        })
    }

    fn compact(&self) -> Result<()> {
        self.1.around(|_| self.0.compact())
    }

    fn size(&self) -> Result<u64> {
        self.1.around(|_| self.0.size())
    }
}

impl PackStorage for Hooked<FolderPacks> {
    fn put(&self, pack: PackId, bytes: &[u8]) -> Result<()> {
        self.1.around(|fault| match fault {
            Fault::Garbled => self.0.put(pack, &bytes[..bytes.len() / 2]).and(Err(injected())),
            _ => self.0.put(pack, bytes),
        })
    }

    fn read_into(&self, pack: PackId, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        self.1.around(|_| self.0.read_into(pack, offset, buffer))
    }

    fn size(&self, pack: PackId) -> Result<Option<u64>> {
        self.1.around(|_| self.0.size(pack))
    }

    fn list(&self) -> Result<Vec<(PackId, u64)>> {
        self.1.around(|_| self.0.list())
    }

    fn delete(&self, pack: PackId) -> Result<()> {
        self.1.around(|_| self.0.delete(pack))
    }

    /// No lease is taken, so collectors cancel live uploads: safety must not rest on leases.
    fn lease(&self, _: UploadId) -> Result<Lease> {
        self.1.around(|_| Ok(Box::new(()) as Lease))
    }

    fn leased(&self) -> Result<Vec<UploadId>> {
        self.1.around(|_| self.0.leased())
    }
}
