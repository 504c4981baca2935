//! The catalog, as calls of the two functions in `schema.sql`.

use std::sync::Arc;

use tokio_postgres::types::Type;
use url::Url;

use super::Pool;
use crate::catalog::{
    Batch, Catalog, Expect, Key, KeyRange, Outcome, Row, Scan, Stamp, Table, Write,
};
use crate::{Error, Options, Result, format};

/// The most bytes of a key that are indexed as they are. An index entry holds about 2,700.
const INDEXED: usize = 2000;

/// A [`Catalog`] in one schema of a PostgreSQL database.
pub struct PostgresCatalog {
    pub(crate) pool: Arc<Pool>,
}

/// Key ranges, as an array for each argument: the bounds in the index, and the exact ones.
#[derive(Default)]
struct Ranges([Vec<Vec<u8>>; 4]);

impl PostgresCatalog {
    /// Connects, and creates the tables if there are none.
    pub fn open(url: &Url, options: &Options) -> Result<Self> {
        let pool = Pool::connect(url, options)?;
        if !has_tables(&pool)? {
            create(&pool).map_err(|error| error.context("cannot create the store"))?;
        }
        Ok(Self { pool: Arc::new(pool) })
    }

    pub(crate) fn exists(url: &Url) -> Result<bool> {
        has_tables(&Pool::connect(url, &Options::default())?)
    }

    fn scan(&self, scans: &[Scan], is_limited: bool) -> Result<Vec<Vec<Row>>> {
        let ranges: Ranges = scans.iter().map(|scan| &scan.range).collect();
        let limit = |scan: &Scan| {
            let most = i64::try_from(scan.limit).ok().filter(|_| is_limited).unwrap_or(i64::MAX);
            if scan.descending { -most } else { most }
        };
        let limits: Vec<i64> = scans.iter().map(limit).collect();
        let mut arguments = ranges.arguments();
        arguments.push((&limits, Type::INT8_ARRAY));
        let mut answers = vec![Vec::new(); scans.len()];
        for row in self.pool.query("SELECT * FROM {schema}.read($1, $2, $3, $4, $5)", &arguments)? {
            let place = row.get::<_, i32>(0) as usize - 1;
            let key = Key {
                table: scans[place].range.table,
                bytes: row.get::<_, &[u8]>(1)[1..].to_vec(),
            };
            answers[place].push(Row { key, stamp: Stamp(row.get(2)), value: row.get(3) });
        }
        Ok(answers)
    }
}

fn has_tables(pool: &Pool) -> Result<bool> {
    let query = "SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'format'";
    Ok(!pool.query(query, &[(&pool.schema(), Type::TEXT)])?.is_empty())
}

/// One transaction. Of several processes that start at once, the others wait and then find it done.
fn create(pool: &Pool) -> Result<()> {
    let (name, tables) = (
        pool.schema(),
        include_str!("schema.sql").replace("{format}", &format::CURRENT.to_string()),
    );
    let script = format!(
        "DO $create$ BEGIN
            PERFORM pg_advisory_xact_lock(hashtextextended('backspool {name}', 0));
            IF EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = '{name}' AND tablename = 'format') THEN
                RETURN;
            END IF;
            -- IF NOT EXISTS would need the right to create it, even where it is there.
            IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = '{name}') THEN
                CREATE SCHEMA {{schema}};
            END IF;
            {tables}
        END $create$"
    );
    pool.query(&script, &[]).map(drop)
}

impl Catalog for PostgresCatalog {
    fn format(&self) -> Result<u32> {
        let rows = self.pool.query("SELECT number FROM {schema}.format", &[])?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i32>(0).cast_unsigned()))
    }

    fn read(&self, scans: &[Scan]) -> Result<Vec<Vec<Row>>> {
        let mut answers = self.scan(scans, true)?;
        // Long keys that start alike are indexed in the order of their hashes, so a limit may have
        // cut off the wrong ones.
        let may_be_cut = |(scan, rows): (&Scan, &Vec<Row>)| {
            rows.len() == scan.limit
                && rows.last().is_some_and(|last| last.key.bytes.len() >= INDEXED)
        };
        if scans.iter().zip(&answers).any(may_be_cut) {
            answers = self.scan(scans, false)?;
        }
        for (scan, rows) in scans.iter().zip(&mut answers) {
            rows.sort_by(|a, b| {
                if scan.descending {
                    b.key.bytes.cmp(&a.key.bytes)
                } else {
                    a.key.bytes.cmp(&b.key.bytes)
                }
            });
            rows.truncate(scan.limit);
        }
        Ok(answers)
    }

    fn apply(&self, batch: Arc<Batch>) -> Result<Outcome> {
        let demand = |(key, expect): &(Key, Expect)| match expect {
            Expect::Absent => (indexed(key).0, "absent", 0),
            Expect::Present => (indexed(key).0, "present", 0),
            Expect::Stamped(Stamp(stamp)) => (indexed(key).0, "stamped", *stamp),
        };
        let (checked, demands, stamps): (Vec<_>, Vec<_>, Vec<_>) =
            batch.preconditions.iter().map(demand).collect();
        let (mut rows, mut ranges, mut next_format) = (Vec::new(), Vec::new(), None);
        for write in &batch.writes {
            match write {
                Write::Put(key, value) => rows.push((indexed(key), "put", &value[..])),
                Write::Touch(key) => rows.push((indexed(key), "touch", &[])),
                Write::Delete(key) => rows.push((indexed(key), "delete", &[])),
                Write::DeleteRange(range) => ranges.push(range),
                Write::SetFormat(format) => next_format = Some(format.cast_signed()),
            }
        }
        // Writers that take their locks in one order do not deadlock.
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        let ((written, wholes), actions, contents): ((Vec<_>, Vec<_>), Vec<_>, Vec<_>) =
            rows.into_iter().collect();
        let (assumed, ranges) = (batch.format.cast_signed(), Ranges::from_iter(ranges));
        let mut arguments: Vec<super::pool::Argument> = vec![
            (&assumed, Type::INT4),
            (&batch.stamp.0, Type::INT8),
            (&next_format, Type::INT4),
            (&checked, Type::BYTEA_ARRAY),
            (&demands, Type::TEXT_ARRAY),
            (&stamps, Type::INT8_ARRAY),
            (&written, Type::BYTEA_ARRAY),
            (&actions, Type::TEXT_ARRAY),
            (&wholes, Type::BYTEA_ARRAY),
            (&contents, Type::BYTEA_ARRAY),
        ];
        arguments.extend(ranges.arguments());
        let call =
            "SELECT {schema}.apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        match self.pool.query(call, &arguments)?.first().map(|row| row.get::<_, i32>(0)) {
            Some(0) => Ok(Outcome::Applied),
            Some(place @ 1..) => {
                Ok(Outcome::Refused(batch.preconditions[place as usize - 1].0.clone()))
            }
            Some(found) => Err(format::changed_under_us(found.unsigned_abs())),
            None => Err(Error::damaged("the catalog gave no answer to a write")),
        }
    }

    fn identity(&self) -> Result<String> {
        let query = "SELECT system_identifier || ' ' || current_database() || ' ' || '{schema}.rows'::regclass::oid FROM pg_control_system()";
        Ok(self.pool.query(query, &[])?.iter().map(|row| row.get::<_, &str>(0)).collect())
    }

    /// The space is reused, not returned, and the server's log and backups keep what they keep.
    fn compact(&self) -> Result<()> {
        self.pool.query_at_length("VACUUM {schema}.rows, {schema}.packs")
    }

    fn size(&self) -> Result<u64> {
        let rows = self.pool.query("SELECT pg_total_relation_size('{schema}.rows')", &[])?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0).cast_unsigned()))
    }
}

fn prefixed(table: Table, bytes: &[u8]) -> Vec<u8> {
    [&[table as u8], bytes].concat()
}

/// The key in the index, and the whole one if that differs.
fn indexed(key: &Key) -> (Vec<u8>, Option<Vec<u8>>) {
    let whole = prefixed(key.table, &key.bytes);
    match whole.get(..INDEXED).filter(|_| whole.len() > INDEXED) {
        Some(start) => ([start, blake3::hash(&whole).as_bytes()].concat(), Some(whole)),
        None => (whole, None),
    }
}

impl Ranges {
    fn arguments(&self) -> Vec<super::pool::Argument<'_>> {
        self.0.iter().map(|column| (column as _, Type::BYTEA_ARRAY)).collect()
    }
}

impl<'r> FromIterator<&'r KeyRange> for Ranges {
    fn from_iter<I: IntoIterator<Item = &'r KeyRange>>(ranges: I) -> Self {
        let mut columns = Self::default();
        for KeyRange { table, start, end } in ranges {
            let (start, end) = (prefixed(*table, start), prefixed(*table, end));
            let low = start[..start.len().min(INDEXED)].to_vec();
            let high = if end.len() > INDEXED {
                [&end[..INDEXED], &[u8::MAX; 33]].concat()
            } else {
                end.clone()
            };
            columns
                .0
                .iter_mut()
                .zip([low, high, start, end])
                .for_each(|(column, bound)| column.push(bound));
        }
        columns
    }
}
