use crate::catalog::{Batch, Expect};
use crate::{Result, Store, keys};

/// Small named values that belong to the whole store, such as access tokens. They have no history.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub(crate) store: &'a Store,
}

impl Settings<'_> {
    /// The value of `name`, if it has one.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.store.catalog().get(keys::setting(name))?.map(|row| row.decode()).transpose()
    }

    /// Every setting whose name starts with `prefix`, in order of name.
    pub fn list(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let rows = self.store.catalog().walk(keys::setting(prefix).and_below());
        rows.map(|row| row.and_then(|row| Ok((keys::setting_name(&row.key), row.decode()?))))
            .collect()
    }

    /// Gives `name` a value, replacing any that it had.
    pub fn set(&self, name: &str, value: &[u8]) -> Result<()> {
        let mut batch = Batch::new();
        batch.put(keys::setting(name), &value);
        self.store.catalog().try_apply(batch).map(drop)
    }

    /// The value of `name`, which becomes `initial` if it has none. Racing callers all agree.
    pub fn get_or_set(&self, name: &str, initial: &[u8]) -> Result<Vec<u8>> {
        self.store.retry(|| {
            if let Some(value) = self.get(name)? {
                return Ok(Some(value));
            }
            let mut batch = Batch::new();
            batch.expect(keys::setting(name), Expect::Absent);
            batch.put(keys::setting(name), &initial);
            Ok(self.store.catalog().try_apply(batch)?.then(|| initial.to_vec()))
        })
    }

    /// Removes settings, all at once.
    pub fn remove<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<()> {
        let mut batch = Batch::new();
        names.into_iter().for_each(|name| batch.delete(keys::setting(name)));
        self.store.catalog().try_apply(batch).map(drop)
    }
}
