use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use backspool::summary::ThreadSummary;
use backspool::{Location, Owner, upkeep};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;

use crate::host::{blocking, blocking_json, raise};

/// One user's view of a store. It is opened again after being closed, and in a forked child.
#[pyclass(frozen, module = "backspool._native")]
pub struct Store {
    location: Location,
    #[pyo3(get)]
    user: String,
    /// With the process that opened it. Locked only while Python's own lock is held.
    open: Mutex<Option<(u32, Owner)>>,
}

impl Store {
    pub fn owner(&self, py: Python<'_>) -> PyResult<Owner> {
        if let Some((_, owner)) = &*self.own() {
            return Ok(owner.clone());
        }
        let owner =
            blocking(py, || backspool::Store::open(self.location.unredacted())?.owner(&self.user))?;
        let mut open = self.own();
        Ok(open.get_or_insert((std::process::id(), owner)).1.clone())
    }

    pub fn thread(&self, py: Python<'_>, name: &str) -> PyResult<backspool::Thread> {
        self.owner(py)?.thread(name).map_err(|error| raise(py, &error))
    }

    /// A parent's store may have been copied with its locks held, so a child must not even drop it.
    fn own(&self) -> MutexGuard<'_, Option<(u32, Owner)>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::forget(open.take_if(|(process, _)| *process != std::process::id()));
        open
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        drop(self.own());
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, location: Option<PathBuf>, user: String) -> PyResult<Self> {
        let location =
            location.map_or_else(backspool::default_location, Ok).and_then(Location::parse);
        let store = Self {
            location: location.map_err(|error| raise(py, &error))?,
            user,
            open: Mutex::default(),
        };
        store.owner(py).map(|_| store)
    }

    fn __getnewargs__(&self) -> (OsString, String) {
        (self.location.unredacted().into(), self.user.clone())
    }

    /// Without its password.
    #[getter]
    fn location(&self) -> String {
        self.location.to_string()
    }

    fn close(&self, py: Python<'_>) {
        let open = self.own().take();
        py.detach(|| drop(open));
    }

    fn threads<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let owner = self.owner(py)?;
        blocking_json(py, || {
            owner
                .threads()
                .map(|info| Ok(ThreadSummary::from(&info?)))
                .collect::<backspool::Result<Vec<_>>>()
        })
    }

    fn size(&self, py: Python<'_>) -> PyResult<u64> {
        let owner = self.owner(py)?;
        blocking(py, || owner.store().size())
    }

    fn gc(&self, py: Python<'_>) -> PyResult<u64> {
        let owner = self.owner(py)?;
        let collect = || {
            upkeep::apply_stored_policies(owner.store())
                .and_then(|_| upkeep::collect(owner.store()))
        };
        blocking(py, collect).map(|done| done.size_before.saturating_sub(done.size_after))
    }

    fn verify<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let owner = self.owner(py)?;
        let describe = |damage: backspool::Damage| json!({"thread": damage.thread.map(|(_, name)| name), "checkpoint": damage.checkpoint.map(|id| id.to_string()), "problem": damage.problem});
        blocking_json(py, || {
            Ok(owner.store().verify()?.damage.into_iter().map(describe).collect::<Vec<_>>())
        })
    }
}
