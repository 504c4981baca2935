//! The catalog of a folder store: one SQLite file.

mod connection;
mod group_commit;
mod mount;
mod reserve;
mod statements;
mod witness;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use self::group_commit::GroupCommit;
use self::witness::Witness;
use super::{Batch, Catalog, Outcome, Row, Scan, Write};
use crate::process::{self, AtWork, Connections};
use crate::{Error, ErrorKind, Options, Result};

/// Connections beyond these are closed after use.
const MAX_IDLE_CONNECTIONS: usize = 16;

const ONE_WAIT: Duration = Duration::from_millis(200);

/// A short-lived process leaves a write-ahead log of up to this size. The next must read all of it.
const SHORT_LOG: u64 = 256 << 10;

/// A [`Catalog`] in an SQLite file, which any number of processes may share.
pub struct SqliteCatalog {
    path: PathBuf,
    options: Options,
    /// A stack, so that a lone caller always gets the connection whose page cache is warm.
    idle: Arc<Mutex<Vec<Connection>>>,
    commits: GroupCommit,
    witness: Witness,
    /// Until this is known, closing must leave the files as they were found.
    is_ours: bool,
}

impl SqliteCatalog {
    /// Opens the file, creating it if there is none.
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let networked = mount::is_networked(folder)? || options.network_file_system;
        if !path.try_exists().map_err(|error| Error::io("look for", path, error))? {
            let _at_work = AtWork::begin();
            connection::create(path, networked)?;
        }
        let mut catalog = Self {
            path: path.to_owned(),
            options: options.clone(),
            idle: Arc::default(),
            commits: GroupCommit::default(),
            witness: Witness::new(folder, options.short_lived),
            is_ours: false,
        };
        process::register(Arc::<Mutex<_>>::downgrade(&catalog.idle));
        crate::format::check_readable(catalog.format()?).map_err(|e| e.context(path.display()))?;
        if !options.salvage {
            catalog
                .witness
                .check(|| catalog.with_connection(|connection| statements::commits(connection)))?;
        }
        if networked {
            // Never the other way: the host that serves the folder sees it as a local disk.
            catalog.with_connection(|connection| connection::use_rollback_journal(connection))?;
        }
        catalog.is_ours = true;
        Ok(catalog)
    }

    /// Whether the files that go with a catalog at `path` show that there was one.
    pub(crate) fn has_left_traces(path: &Path) -> bool {
        Self::log_size(path) > 0 || path.with_file_name(witness::FILE).exists()
    }

    fn log_size(path: &Path) -> u64 {
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        std::fs::metadata(log).map_or(0, |log| log.len())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    fn commit(&self, group: &[Arc<Batch>]) -> Result<Vec<Result<Outcome>>> {
        let size = |write: &Write| if let Write::Put(_, value) = write { value.len() } else { 0 };
        let is_large =
            group.iter().flat_map(|batch| &batch.writes).map(size).sum::<usize>() > 256 << 10;
        let is_counted = self.witness.is_due(is_large);
        let (outcomes, count) =
            self.with_connection(|connection| statements::apply(connection, group, is_counted))?;
        if let Some(count) = count {
            self.witness.note(count);
            if !group.iter().any(|batch| batch.frees_space) {
                reserve::keep(self.folder(), self.size().unwrap_or(0));
            }
        }
        Ok(outcomes)
    }

    /// Waits for locks a little at a time, so that the host can fork or interrupt in between.
    fn with_connection<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            match self.attempt(&mut work) {
                Err(error)
                    if error.kind() == ErrorKind::Busy
                        && started.elapsed() < self.options.busy_timeout =>
                {
                    process::check_interrupt()?;
                    std::thread::sleep(Duration::from_millis(1));
                }
                result => return result,
            }
        }
    }

    fn attempt<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let _at_work = AtWork::begin();
        let idle = self.idle.lock().pop();
        let open = || connection::open(&self.path, self.options.busy_timeout.min(ONE_WAIT));
        let mut connection =
            idle.map_or_else(open, Ok).map_err(|error| explain(&self.path, &error))?;
        // A connection that failed is dropped, which rolls back whatever it had begun.
        let result = work(&mut connection).map_err(|error| explain(&self.path, &error))?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Ok(result)
    }
}

impl Connections for Mutex<Vec<Connection>> {
    fn close_all(&self) {
        self.lock().drain(..).for_each(|open| connection::close(open, false).unwrap_or(()));
    }
}

impl Drop for SqliteCatalog {
    fn drop(&mut self) {
        let _at_work = AtWork::begin();
        let mut idle = std::mem::take(&mut *self.idle.lock());
        let Some(last) = idle.pop().filter(|_| self.is_ours) else { return };
        drop(idle);
        let kept = if self.options.short_lived { SHORT_LOG } else { 0 };
        // Whatever fails here, the log is whole, and the next process reads it.
        connection::close(last, Self::log_size(&self.path) > kept).ok();
    }
}

impl Catalog for SqliteCatalog {
    fn format(&self) -> Result<u32> {
        self.with_connection(|connection| statements::format(connection))
    }

    fn read(&self, scans: &[Scan]) -> Result<Vec<Vec<Row>>> {
        self.with_connection(|connection| statements::read(connection, scans))
    }

    fn apply(&self, batch: Arc<Batch>) -> Result<Outcome> {
        let submit = || self.commits.submit(Arc::clone(&batch), |group| self.commit(group));
        match submit() {
            Err(error) if error.kind() == ErrorKind::Full && batch.frees_space => {
                reserve::release(self.folder());
                self.with_connection(|connection| statements::rewind_log(connection))?;
                submit()
            }
            outcome => outcome,
        }
    }

    fn check(&self) -> Result<()> {
        let problem = self.with_connection(|connection| statements::first_problem(connection))?;
        problem.map_or(Ok(()), |problem| {
            Err(Error::damaged(format!("{}: {problem}", self.path.display())))
        })
    }

    /// Not its path, which hosts may spell differently.
    fn identity(&self) -> Result<String> {
        let file = std::fs::metadata(&self.path)
            .map_err(|error| Error::io("inspect", &self.path, error))?;
        Ok(std::os::unix::fs::MetadataExt::ino(&file).to_string())
    }

    fn compact(&self) -> Result<()> {
        let rebuild = || self.with_connection(|connection| statements::rebuild(connection));
        rebuild().or_else(|error| {
            if error.kind() != ErrorKind::Full {
                return Err(error);
            }
            reserve::release(self.folder());
            self.with_connection(|connection| statements::shrink(connection))?;
            rebuild().map_err(|error| error.context("the space is freed, but erasing its traces needs as much again as the catalog takes"))
        })
    }

    fn size(&self) -> Result<u64> {
        self.with_connection(|connection| statements::size(connection))
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType};
    let kind = match (error, error.sqlite_error_code()) {
        (_, Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked)) => ErrorKind::Busy,
        (_, Some(ErrorCode::DiskFull)) => ErrorKind::Full,
        _ if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
            ErrorKind::Full
        }
        (_, Some(ErrorCode::TooBig)) => ErrorKind::Invalid,
        (_, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        | (InvalidColumnType(..) | FromSqlConversionFailure(..) | IntegralValueOutOfRange(..), _) => {
            ErrorKind::Damaged
        }
        _ => ErrorKind::Io,
    };
    Error::new(kind, format!("{}: {error}", path.display()))
}
