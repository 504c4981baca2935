//! Creating the file, and the settings that make a connection to it durable.

use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::{explain, statements};
use crate::durable::sync_folder;
use crate::{Error, Result};

/// Builds the file under another name and then moves it into place, so that of several processes
/// which start at once, none ever sees half a catalog.
pub fn create(path: &Path, networked: bool) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let failed = |error: io::Error| Error::io("create", path, error);
    let fresh = tempfile::Builder::new().prefix(".catalog").tempfile_in(folder).map_err(failed)?;
    let initialise = || {
        let connection = Connection::open_with_flags(fresh.path(), flags())?;
        // The file has no readers yet, and is synced below.
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")?;
        statements::create_tables(&connection)?;
        if !networked {
            connection.pragma_update(None, "journal_mode", "WAL")?;
        }
        connection.close().map_err(|(_, error)| error)
    };
    initialise().map_err(|error| explain(path, &error))?;
    fresh.as_file().sync_all().map_err(failed)?;
    // Closed before it is in place: closing a file later would drop this process's locks on it.
    match fresh.into_temp_path().persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(failed(lost.error)),
        _ => sync_folder(folder),
    }
}

pub fn open(path: &Path, busy_timeout: Duration) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags())?;
    // The log's files stay, even when emptied: a reader that may not write cannot do without them,
    // and on a full disk they could not be made again.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(busy_timeout)?;
    connection.set_prepared_statement_cache_capacity(64);
    // EXTRA is FULL, plus a sync of the folder once a rollback journal has been unlinked.
    // The size limit keeps one huge commit from leaving a huge log behind.
    connection.execute_batch(
        "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cache_size = -16384;
         PRAGMA journal_size_limit = 8388608",
    )?;
    Ok(connection)
}

pub fn close(connection: Connection, empty_log: bool) -> rusqlite::Result<()> {
    if empty_log {
        connection.busy_timeout(Duration::ZERO)?;
        connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    connection.close().map_err(|(_, error)| error)
}

/// A write-ahead log needs memory shared between all users of the file, which hosts do not have.
pub fn use_rollback_journal(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", "DELETE")
}

fn flags() -> OpenFlags {
    OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX
}
