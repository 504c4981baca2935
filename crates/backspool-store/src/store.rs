use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use url::Url;

use crate::catalog::{Catalog, PostgresCatalog, SqliteCatalog, Table};
use crate::durable::create_private_folder;
use crate::packs::{FolderPacks, PackStorage};
use crate::postgres::{Pool, PostgresPacks};
use crate::recent::{LastRows, Recent};
use crate::turns::Turns;
use crate::{
    Checkpoint, CheckpointId, DEFAULT_OWNER, Error, ErrorKind, Location, Owner, Result, Settings,
    Thread, ThreadInfo, format, keys,
};

const CATALOG: &str = "catalog.db";

/// How to open a store. None of these trades durability for speed.
#[derive(Clone, Debug)]
pub struct Options {
    /// How long to wait for other writers, or for a database that is out of reach, before failing with [`ErrorKind::Busy`].
    pub busy_timeout: Duration,
    /// Treats the folder as shared between hosts even if it looks local. The store remembers this.
    /// The default is whether `BACKSPOOL_NETWORK_FS` is `1`.
    pub network_file_system: bool,
    /// For a process that makes a write or two and exits. Closing then leaves a short write-ahead
    /// log for the next to go on with, which spares each of them three syncs.
    pub short_lived: bool,
    /// Brings a PostgreSQL store to this program's format, which shuts older programs out. A
    /// folder always is.
    pub migrate: bool,
    /// Opens a folder even if its latest writes are known to be lost, to read what remains.
    pub salvage: bool,
}

impl Default for Options {
    fn default() -> Self {
        let forced = std::env::var_os("BACKSPOOL_NETWORK_FS").is_some_and(|value| value == "1");
        Self {
            busy_timeout: Duration::from_secs(15),
            network_file_system: forced,
            short_lived: false,
            migrate: false,
            salvage: false,
        }
    }
}

/// One location that holds threads.
///
/// Clones are cheap and share connections. Any number of threads and processes may use a store at
/// once, and every write that has returned is on disk.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    catalog: Box<dyn Catalog>,
    /// The pack storage that goes with the catalog.
    pub own_packs: Arc<dyn PackStorage>,
    /// The one in use, once that is known.
    pub packs: OnceLock<Arc<dyn PackStorage>>,
    pub postgres: Option<Arc<Pool>>,
    location: Option<Location>,
    busy_timeout: Duration,
    pub turns: Turns,
    pub recent: Recent,
    pub last_rows: LastRows,
}

impl Shared {
    fn new(
        catalog: impl Catalog + 'static,
        packs: impl PackStorage + 'static,
        options: &Options,
    ) -> Self {
        Self {
            catalog: Box::new(catalog),
            own_packs: Arc::new(packs),
            packs: OnceLock::new(),
            postgres: None,
            location: None,
            busy_timeout: options.busy_timeout,
            turns: Turns::default(),
            recent: Recent::default(),
            last_rows: LastRows::default(),
        }
    }

    fn in_folder(folder: &Path, options: &Options) -> Result<Self> {
        create_private_folder(folder)?;
        let (catalog, packs) = (folder.join(CATALOG), FolderPacks::new(folder.join("packs")));
        // A new catalog would disown the packs, and the next collection would delete them.
        let has_remains = || {
            Ok::<_, Error>(SqliteCatalog::has_left_traces(&catalog) || !packs.list()?.is_empty())
        };
        if !catalog.exists() && has_remains()? && !catalog.exists() {
            return Err(Error::damaged(format!("{} is missing", catalog.display())));
        }
        Ok(Self::new(SqliteCatalog::open(&catalog, options)?, packs, options))
    }

    fn in_postgres(url: &Url, options: &Options) -> Result<Self> {
        let catalog = PostgresCatalog::open(url, options)?;
        let pool = Arc::clone(&catalog.pool);
        Ok(Self {
            postgres: Some(Arc::clone(&pool)),
            ..Self::new(catalog, PostgresPacks(pool), options)
        })
    }
}

impl Store {
    /// Opens the store in a folder or at a `postgres://` URL, creating it if need be. A folder's
    /// files are private to the current user.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(location, &Options::default())
    }

    /// [`open`](Self::open), with options.
    pub fn open_with(location: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let location = Location::parse(location)?;
        let shared = match &location {
            Location::Folder(folder) => Shared::in_folder(folder, options)?,
            Location::Postgres(url) => Shared::in_postgres(url, options)?,
        };
        // Older workers on other hosts may be using a database.
        format::prepare(&*shared.catalog, shared.postgres.is_none() || options.migrate)?;
        Ok(Self(Arc::new(Shared { location: Some(location), ..shared })))
    }

    /// Whether there is a store at `location`.
    pub fn exists(location: impl AsRef<Path>) -> Result<bool> {
        match Location::parse(location)? {
            Location::Folder(folder) => Ok(folder.join(CATALOG).exists()
                || SqliteCatalog::has_left_traces(&folder.join(CATALOG))),
            Location::Postgres(url) => PostgresCatalog::exists(&url),
        }
    }

    /// Opens a store on any catalog and pack storage, migrating it if its format is old.
    pub fn with_backends(
        catalog: impl Catalog + 'static,
        packs: impl PackStorage + 'static,
        options: &Options,
    ) -> Result<Self> {
        let shared = Shared::new(catalog, packs, options);
        format::prepare(&*shared.catalog, true)?;
        Ok(Self(Arc::new(shared)))
    }

    /// Where it was opened, unless that was [on given backends](Self::with_backends).
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The folder that it is in, if it is in one.
    pub fn folder(&self) -> Option<&Path> {
        match self.location()? {
            Location::Folder(folder) => Some(folder),
            Location::Postgres(_) => None,
        }
    }

    /// One owner's view of the store.
    pub fn owner(&self, name: &str) -> Result<Owner> {
        Owner::new(self, name)
    }

    /// A thread of [the default owner](DEFAULT_OWNER). Its first write creates it.
    pub fn thread(&self, name: &str) -> Result<Thread> {
        self.owner(DEFAULT_OWNER)?.thread(name)
    }

    /// Every owner's threads, grouped by owner.
    pub fn threads(&self) -> impl Iterator<Item = Result<ThreadInfo>> {
        self.catalog().walk(keys::whole(Table::Threads)).map(|row| ThreadInfo::decode(&row?))
    }

    /// The checkpoint with this id, whoever owns it. To act for one owner, use [`Owner::find`].
    pub fn find(&self, id: CheckpointId) -> Result<Option<Checkpoint>> {
        let rows = self.catalog().get_each([keys::thread_name(id.thread), keys::checkpoint(id)])?;
        let [Some(names), Some(row)] = &rows[..] else { return Ok(None) };
        let (owner, name) = names.decode()?;
        Checkpoint::decode(&self.owner(owner)?.thread(name)?, row).map(Some)
    }

    /// Values that belong to the store itself.
    pub fn settings(&self) -> Settings<'_> {
        Settings { store: self }
    }

    /// The bytes that the catalog and the packs occupy.
    pub fn size(&self) -> Result<u64> {
        Ok(self.catalog().size()? + self.packs()?.list()?.iter().map(|(_, size)| size).sum::<u64>())
    }

    /// The bytes of the catalog alone, which is about what a [sweep](Self::sweep) reads.
    pub fn catalog_size(&self) -> Result<u64> {
        self.catalog().size()
    }

    pub(crate) fn catalog(&self) -> &(dyn Catalog + 'static) {
        &*self.0.catalog
    }

    pub(crate) fn busy_timeout(&self) -> Duration {
        self.0.busy_timeout
    }

    /// Repeats an optimistic attempt, which returns `None` when it has lost a race.
    pub(crate) fn retry<T>(&self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let mut first_loss = None;
        for losses in 0.. {
            if let Some(result) = attempt()? {
                return Ok(result);
            }
            if first_loss.get_or_insert_with(Instant::now).elapsed() > self.busy_timeout() {
                break;
            }
            crate::process::check_interrupt()?;
            std::thread::sleep(Duration::from_micros(fastrand::u64(..100 << losses.min(6))));
        }
        Err(Error::new(ErrorKind::Busy, "other writers kept changing the same data"))
    }
}
