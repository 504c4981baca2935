use crate::catalog::{Batch, Catalog, Stamp};
use crate::id::Scope;
use crate::packs::PackStorage;
use crate::sequence::Origin;
use crate::{Error, Result, Store, keys};

/// One owner's part of a store. Every block and chunk is reached through one, so no code can
/// cross from one owner's data to another's.
#[derive(Clone)]
pub(crate) struct Partition {
    pub store: Store,
    pub scope: Scope,
}

impl Partition {
    pub fn catalog(&self) -> &(dyn Catalog + 'static) {
        self.store.catalog()
    }

    pub fn packs(&self) -> Result<&dyn PackStorage> {
        self.store.packs()
    }

    pub fn check_holds(&self, origin: Origin) -> Result<()> {
        match origin.scope == self.scope {
            true => Ok(()),
            false => Err(Error::invalid("that checkpoint belongs to another owner")),
        }
    }

    /// Changes whenever damage is found, so that every process stops trusting what it has cached.
    pub fn damage_stamp(&self) -> Result<Option<Stamp>> {
        self.catalog().stamp(keys::damage_signal(self.scope))
    }

    /// Applies `batch` along with the damage signal. A failure is ignored: the store may be
    /// read-only, and the damage itself is the error that the caller must hear of.
    pub fn signal_damage(&self, mut batch: Batch) {
        batch.put(keys::damage_signal(self.scope), &());
        self.catalog().try_apply(batch).ok();
    }
}
