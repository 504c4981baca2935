//! Connections, and sending a statement again until it is answered.

use std::error::Error as _;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use url::Url;

use super::settings::Settings;
use crate::blocking::Driver;
use crate::{Error, ErrorKind, Location, Options, Result, process};

pub type Argument<'a> = (&'a (dyn ToSql + Sync), Type);

/// How long a statement may go unanswered before its connection is given up.
const SILENCE: Duration = Duration::from_secs(60);

pub struct Pool {
    settings: Settings,
    /// For errors, so it has no password.
    location: String,
    /// How long a failure that may pass is waited out.
    patience: Duration,
    connections: Mutex<Connections>,
    returned: Condvar,
}

struct Connections {
    /// A stack, so that a lone caller always gets the server process whose plans are ready.
    idle: Vec<Connection>,
    in_use: usize,
}

struct Connection {
    client: Option<Client>,
    driver: Driver,
}

/// Why one attempt failed.
enum Failure {
    Lasting(Error),
    /// It may pass, and the statement had no effect.
    Passing(Error),
    /// It may pass, and the statement may have been carried out.
    Unanswered(Error),
}

impl Pool {
    /// It tries only once, so that a wrong address is heard of at once.
    pub fn connect(url: &Url, options: &Options) -> Result<Self> {
        let location = Location::Postgres(url.clone()).to_string();
        let pool = Self {
            settings: Settings::parse(url).map_err(|error| error.context(&location))?,
            location,
            patience: options.busy_timeout,
            connections: Mutex::new(Connections { idle: Vec::new(), in_use: 0 }),
            returned: Condvar::new(),
        };
        let first = pool.open().map_err(|failure| failure.into_error().context(&pool.location))?;
        pool.connections.lock().idle.push(first);
        Ok(pool)
    }

    pub fn schema(&self) -> &str {
        &self.settings.schema
    }

    /// One round trip. `{schema}` in the statement stands for the store's. It must be safe to repeat.
    pub fn query(&self, statement: &str, arguments: &[Argument]) -> Result<Vec<Row>> {
        self.persist(statement, arguments, SILENCE)
    }

    /// For upkeep, which takes as long as the store is large.
    pub fn query_at_length(&self, statement: &str) -> Result<()> {
        self.persist(statement, &[], Duration::from_hours(24)).map(drop)
    }

    fn persist(
        &self,
        statement: &str,
        arguments: &[Argument],
        silence: Duration,
    ) -> Result<Vec<Row>> {
        let statement = statement.replace("{schema}", &format!("\"{}\"", self.schema()));
        let (mut first_failure, mut is_uncertain, mut pause) =
            (None, false, Duration::from_millis(1));
        loop {
            let error = match self.attempt(&statement, arguments, silence) {
                Ok(rows) => return Ok(rows),
                Err(Failure::Lasting(error)) => return Err(error.context(&self.location)),
                Err(failure) => {
                    is_uncertain |= matches!(failure, Failure::Unanswered(_));
                    failure.into_error()
                }
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > self.patience {
                // "Busy" tells the caller that trying again does nothing twice.
                let kind = if is_uncertain { ErrorKind::Io } else { ErrorKind::Busy };
                return Err(Error::new(kind, format!("{}: {error}", self.location)));
            }
            process::check_interrupt()?;
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(250));
        }
    }

    fn attempt(
        &self,
        statement: &str,
        arguments: &[Argument],
        silence: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let mut connections = self.connections.lock();
        let is_full = |connections: &mut Connections| connections.in_use >= self.settings.pool_size;
        if self
            .returned
            .wait_while_for(&mut connections, is_full, Duration::from_secs(1))
            .timed_out()
        {
            return Err(Failure::Passing(Error::new(
                ErrorKind::Busy,
                "every connection is in use",
            )));
        }
        connections.in_use += 1;
        let idle = connections.idle.pop();
        drop(connections);
        // One that has failed is dropped, since it may be in any state.
        let answered = idle.map_or_else(|| self.open(), Ok).and_then(|connection| {
            Ok((connection.query(statement, arguments, silence)?, connection))
        });
        let mut connections = self.connections.lock();
        connections.in_use -= 1;
        self.returned.notify_one();
        answered.map(|(rows, connection)| {
            connections.idle.push(connection);
            rows
        })
    }

    fn open(&self) -> Result<Connection, Failure> {
        let (driver, Settings { config, tls, .. }) =
            (Driver::inline().map_err(Failure::Lasting)?, &self.settings);
        let limit = config.get_connect_timeout().copied().unwrap_or(SILENCE);
        let connected = driver.wait(async {
            let connected = tokio::time::timeout(limit, config.connect(tls.clone())).await;
            let (client, connection) = connected.map_err(|_| Failure::Passing(silent()))?.map_err(
                |error| match judge(&error) {
                    Failure::Unanswered(error) => Failure::Passing(error),
                    failure => failure,
                },
            )?;
            tokio::spawn(connection);
            Ok(client)
        });
        Ok(Connection { client: Some(connected.map_err(Failure::Lasting)??), driver })
    }
}

impl Connection {
    fn query(
        &self,
        statement: &str,
        arguments: &[Argument],
        silence: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let client = self.client.as_ref().expect("it is there until the drop");
        let answer = self.driver.wait(async {
            tokio::time::timeout(silence, client.query_typed(statement, arguments)).await
        });
        answer
            .map_err(Failure::Lasting)?
            .map_err(|_| Failure::Unanswered(silent()))?
            .map_err(|error| judge(&error))
    }
}

impl Drop for Connection {
    /// Says goodbye, or the server would log a broken connection. Within a runtime it cannot wait to.
    fn drop(&mut self) {
        self.client = None;
        if tokio::runtime::Handle::try_current().is_err() {
            self.driver.wait(tokio::task::yield_now()).ok();
        }
    }
}

impl Failure {
    fn into_error(self) -> Error {
        let (Self::Lasting(error) | Self::Passing(error) | Self::Unanswered(error)) = self;
        error
    }
}

fn silent() -> Error {
    Error::new(ErrorKind::Io, "the server did not answer in time")
}

fn judge(error: &tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        let explained = Error::new(ErrorKind::Io, format!("{error}{cause}"));
        let is_of_the_network =
            error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>());
        return if is_of_the_network {
            Failure::Unanswered(explained)
        } else {
            Failure::Lasting(explained)
        };
    };
    // The detail is left out, since it may quote a row.
    let of_kind = |kind| Error::new(kind, refusal.message());
    match (refusal.code(), &refusal.code().code()[..2]) {
        (&SqlState::DISK_FULL, _) => Failure::Lasting(of_kind(ErrorKind::Full)),
        (&SqlState::DATA_CORRUPTED | &SqlState::INDEX_CORRUPTED, _) => {
            Failure::Lasting(of_kind(ErrorKind::Damaged))
        }
        // A deadlock, a lock that was held too long, or a server that is out of something.
        (&SqlState::LOCK_NOT_AVAILABLE, _) | (_, "40" | "53") => {
            Failure::Passing(of_kind(ErrorKind::Busy))
        }
        // A broken connection, or a server that is stopping or starting.
        (_, "08" | "57") => Failure::Unanswered(of_kind(ErrorKind::Io)),
        _ => Failure::Lasting(of_kind(ErrorKind::Io)),
    }
}
