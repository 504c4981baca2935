//! Packs as rows, so that a database alone is a whole store.

use std::sync::Arc;

use tokio_postgres::types::Type;

use super::{Hold, Pool};
use crate::Result;
use crate::packs::{Lease, PackId, PackStorage, UploadId};

pub struct PostgresPacks(pub Arc<Pool>);

impl PackStorage for PostgresPacks {
    /// It waits for the disk, whatever the server's default. The commit that publishes it waits for replicas.
    fn put(&self, pack: PackId, bytes: &[u8]) -> Result<()> {
        let insert = "INSERT INTO {schema}.packs SELECT $1, $2 FROM set_config('synchronous_commit', 'local', true) ON CONFLICT DO NOTHING";
        self.0.query(insert, &[(&pack.to_string(), Type::TEXT), (&bytes, Type::BYTEA)]).map(drop)
    }

    fn read_into(&self, pack: PackId, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        let (first, len) = (offset as i32 + 1, buffer.len() as i32);
        let rows = self.0.query(
            "SELECT substring(bytes FROM $2 FOR $3) FROM {schema}.packs WHERE name = $1",
            &[(&pack.to_string(), Type::TEXT), (&first, Type::INT4), (&len, Type::INT4)],
        )?;
        let bytes = rows
            .first()
            .map(|row| row.get::<_, &[u8]>(0))
            .filter(|bytes| bytes.len() == buffer.len());
        Ok(bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some())
    }

    fn size(&self, pack: PackId) -> Result<Option<u64>> {
        let query = "SELECT octet_length(bytes) FROM {schema}.packs WHERE name = $1";
        Ok(self
            .0
            .query(query, &[(&pack.to_string(), Type::TEXT)])?
            .first()
            .map(|row| row.get::<_, i32>(0) as u64))
    }

    fn list(&self) -> Result<Vec<(PackId, u64)>> {
        let rows = self.0.query("SELECT name, octet_length(bytes) FROM {schema}.packs", &[])?;
        Ok(rows
            .iter()
            .filter_map(|row| Some((PackId::parse(row.get(0))?, row.get::<_, i32>(1) as u64)))
            .collect())
    }

    fn delete(&self, pack: PackId) -> Result<()> {
        self.0
            .query("DELETE FROM {schema}.packs WHERE name = $1", &[(&pack.to_string(), Type::TEXT)])
            .map(drop)
    }

    fn lease(&self, upload: UploadId) -> Result<Lease> {
        Ok(Box::new(Hold::take(&self.0, upload.to_string())?))
    }

    fn leased(&self) -> Result<Vec<UploadId>> {
        Ok(Hold::names(&self.0)?.iter().filter_map(|name| UploadId::parse(name)).collect())
    }
}
