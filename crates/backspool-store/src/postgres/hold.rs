//! Showing that a process is alive, by renewing a row. A session's lock would not pass through a
//! pooler, and would outlast a host that lost power. Only the server's own clock is read.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, SystemTime};

use tokio_postgres::types::Type;

use super::Pool;
use crate::{Result, id, process};

const RENEW_EVERY: Duration = Duration::from_secs(1);

/// Held until it is dropped, or for a few seconds after its process dies.
pub struct Hold {
    row: Arc<HeldRow>,
    _renewing: Sender<()>,
}

struct HeldRow {
    pool: Arc<Pool>,
    name: String,
    holder: i64,
}

impl Hold {
    /// `None` if another process has it, and is seen to renew it.
    pub fn take(pool: &Arc<Pool>, name: String) -> Result<Option<Self>> {
        let row = Arc::new(HeldRow {
            pool: Arc::clone(pool),
            name,
            holder: i64::from_le_bytes(id::random()),
        });
        let take = "INSERT INTO {schema}.holds AS old VALUES ($1, $2, now())
            ON CONFLICT (name) DO UPDATE SET holder = $2, renewed = now()
            WHERE old.holder = $2 OR old.renewed NOT BETWEEN now() - interval '5 s' AND now() + interval '5 s'
            RETURNING true";
        let mut first_seen = None;
        while !row.run(take)? {
            let rows = pool.query(
                "SELECT renewed FROM {schema}.holds WHERE name = $1",
                &[(&row.name, Type::TEXT)],
            )?;
            let renewed: Option<SystemTime> = rows.first().map(|row| row.get(0));
            if renewed.is_some_and(|renewed| *first_seen.get_or_insert(renewed) != renewed) {
                return Ok(None);
            }
            process::check_interrupt()?;
            std::thread::sleep(RENEW_EVERY / 10);
        }
        let ((renewing, dropped), renewed) = (channel(), Arc::clone(&row));
        std::thread::Builder::new().name("backspool hold".into()).spawn(move || {
            while dropped.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout)
                && renewed.renew().unwrap_or(true)
            {}
        })?;
        Ok(Some(Self { row, _renewing: renewing }))
    }

    /// `false` if it went unrenewed for so long that another process took it.
    pub fn is_still_held(&self) -> Result<bool> {
        self.row.renew()
    }

    /// The names that are held, with a wide margin. The rest are forgotten.
    pub fn names(pool: &Pool) -> Result<Vec<String>> {
        let query =
            "WITH gone AS (DELETE FROM {schema}.holds WHERE renewed < now() - interval '1 day')
            SELECT name FROM {schema}.holds WHERE renewed > now() - interval '2 min'";
        Ok(pool.query(query, &[])?.iter().map(|row| row.get(0)).collect())
    }
}

impl HeldRow {
    fn renew(&self) -> Result<bool> {
        self.run("UPDATE {schema}.holds SET renewed = now() WHERE name = $1 AND holder = $2 RETURNING true")
    }

    fn run(&self, statement: &str) -> Result<bool> {
        Ok(!self
            .pool
            .query(statement, &[(&self.name, Type::TEXT), (&self.holder, Type::INT8)])?
            .is_empty())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // If this fails, the row runs out by itself.
        self.row.run("DELETE FROM {schema}.holds WHERE name = $1 AND holder = $2").ok();
    }
}
