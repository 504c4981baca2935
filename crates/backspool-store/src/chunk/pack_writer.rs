//! Register, write, publish: the order that keeps new packs safe from a collector.

use crate::catalog::{Batch, Expect};
use crate::packs::{Lease, PackId, UploadId};
use crate::{Result, Store, id, keys};

/// Writes the packs of one upload.
pub struct PackWriter {
    store: Store,
    pub id: UploadId,
    /// `Some` once the upload is registered.
    lease: Option<Lease>,
}

impl PackWriter {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), id: UploadId(id::random()), lease: None }
    }

    pub fn write(&mut self, number: u32, bytes: &[u8]) -> Result<()> {
        self.register()?;
        self.store.packs()?.put(PackId { upload: self.id, number }, bytes)
    }

    /// After this, packs of the upload may be put by anyone.
    pub fn register(&mut self) -> Result<()> {
        if self.lease.is_none() {
            // The lease comes first: a collector cancels any registration that has none.
            let lease = self.store.packs_to_write()?.lease(self.id)?;
            let mut batch = Batch::new();
            batch.put(keys::upload(self.id), &());
            self.store.catalog().try_apply(batch)?;
            self.lease = Some(lease);
        }
        Ok(())
    }

    pub fn registration(&self) -> Option<UploadId> {
        self.lease.as_ref().map(|_| self.id)
    }

    pub fn publish(&self, batch: &mut Batch) {
        self.registration().into_iter().for_each(|upload| end_registration(upload, batch));
    }
}

/// Makes `batch` end a registration, or be refused if a collector has cancelled it.
pub fn end_registration(upload: UploadId, batch: &mut Batch) {
    batch.expect(keys::upload(upload), Expect::Present);
    batch.delete(keys::upload(upload));
}
