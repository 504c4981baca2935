//! Living inside Python: its lock, its exceptions, its signals and its forks.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use backspool::{Error, ErrorKind, process};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How often a long call takes Python's lock to look for signals.
const SIGNAL_CHECKS: Duration = Duration::from_millis(50);

thread_local! {
    static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
    /// Set while the main thread is in a call.
    static NEXT_CHECK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What a signal's handler raised.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    process::on_interrupt(is_interrupted);
    let hooks = [
        ("before", wrap_pyfunction!(before_fork, module)?),
        ("after_in_parent", wrap_pyfunction!(after_fork_in_parent, module)?),
        ("after_in_child", wrap_pyfunction!(after_fork_in_child, module)?),
    ];
    let py = module.py();
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?)).map(drop)
}

/// Does `work` while other Python threads run. Ctrl-C stops it.
pub fn blocking<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> backspool::Result<T> + Send,
) -> PyResult<T> {
    let outer = NEXT_CHECK.replace(is_main(py)?.then(|| Instant::now() + SIGNAL_CHECKS));
    let result = py.detach(work);
    NEXT_CHECK.set(outer);
    RAISED.take().map_or_else(|| result.map_err(|error| raise(py, &error)), Err)
}

pub fn raise(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::Stale => "StaleError",
        ErrorKind::Busy | ErrorKind::Overtaken | ErrorKind::Interrupted => "BusyError",
        ErrorKind::Damaged => "DamagedError",
        ErrorKind::Full | ErrorKind::Unsupported | ErrorKind::Io => "StorageError",
    };
    exception(py, class, error.to_string())
}

pub fn exception(py: Python<'_>, class: &str, message: String) -> PyErr {
    let made =
        py.import("backspool.errors").and_then(|errors| errors.call_method1(class, (message,)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// [`blocking`], for a result that Python reads as JSON.
pub fn blocking_json<'py, T: Serialize>(
    py: Python<'py>,
    work: impl FnOnce() -> backspool::Result<T> + Send,
) -> PyResult<Bound<'py, PyBytes>> {
    let json = blocking(py, || {
        serde_json::to_vec(&work()?).map_err(|error| Error::invalid(error.to_string()))
    })?;
    Ok(PyBytes::new(py, &json))
}

pub fn parse<T: DeserializeOwned>(json: &str) -> backspool::Result<T> {
    serde_json::from_str(json).map_err(|error| Error::invalid(error.to_string()))
}

fn is_main(py: Python<'_>) -> PyResult<bool> {
    if IS_MAIN.get().is_none() {
        let threading = py.import("threading")?;
        IS_MAIN.set(Some(
            threading.call_method0("current_thread")?.is(threading.call_method0("main_thread")?),
        ));
    }
    Ok(IS_MAIN.get() == Some(true))
}

fn is_interrupted() -> bool {
    if NEXT_CHECK.get().is_some_and(|next| Instant::now() >= next)
        && RAISED.with_borrow(Option::is_none)
    {
        RAISED.set(Python::attach(|py| py.check_signals()).err());
        NEXT_CHECK.set(Some(Instant::now() + SIGNAL_CHECKS));
    }
    RAISED.with_borrow(Option::is_some)
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    py.detach(process::before_fork);
}

#[pyfunction]
fn after_fork_in_parent() {
    process::after_fork(false);
}

#[pyfunction]
fn after_fork_in_child() {
    IS_MAIN.set(Some(true));
    process::after_fork(true);
}

/// Keeps Python's cycle collector from running. While thousands of objects are being made, it would
/// find no garbage, and would promote them all to where they cause full collections later.
pub struct CollectorPause<'py> {
    _py: Python<'py>,
    was_enabled: bool,
}

#[allow(unsafe_code, reason = "the `gc` module would cost a call into Python each way")]
impl<'py> CollectorPause<'py> {
    pub fn begin(py: Python<'py>) -> Self {
        // SAFETY: it needs only Python's lock, which `py` proves.
        Self { _py: py, was_enabled: unsafe { pyo3::ffi::PyGC_Disable() } != 0 }
    }
}

#[allow(unsafe_code, reason = "as for `begin`")]
impl Drop for CollectorPause<'_> {
    fn drop(&mut self) {
        if self.was_enabled {
            // SAFETY: the lock is held for as long as `_py` is.
            unsafe { pyo3::ffi::PyGC_Enable() };
        }
    }
}
