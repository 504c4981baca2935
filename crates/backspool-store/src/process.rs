//! For a host, such as Python, that forks or has signals of its own to answer.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

static INTERRUPTED: OnceLock<fn() -> bool> = OnceLock::new();

// Plain atomics, since a lock that other threads wait on cannot be released in a forked child.
static PAUSED: AtomicBool = AtomicBool::new(false);
static AT_WORK: AtomicUsize = AtomicUsize::new(0);
static HOLDERS: Mutex<Vec<Weak<dyn Connections>>> = Mutex::new(Vec::new());

/// What must not be open when the process forks.
pub(crate) trait Connections: Send + Sync {
    fn close_all(&self);
}

/// Held while a connection is in use.
pub(crate) struct AtWork;

/// Has waits and long jobs ask `is_interrupted` now and then. If it says so, they fail with
/// [`ErrorKind::Interrupted`]. It must be quick, and can be set only once.
pub fn on_interrupt(is_interrupted: fn() -> bool) {
    INTERRUPTED.set(is_interrupted).ok();
}

/// Fails if the host wants the calling thread to stop.
pub fn check_interrupt() -> Result<()> {
    match INTERRUPTED.get().is_some_and(|is_interrupted| is_interrupted()) {
        true => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
        false => Ok(()),
    }
}

/// Waits for calls to catalogs to end, and closes every connection: a child would believe that it
/// held its parent's locks. Call [`after_fork`] in both processes. The child must open its stores anew.
pub fn before_fork() {
    while PAUSED.swap(true, SeqCst) {
        std::thread::sleep(Duration::from_micros(100));
    }
    while AT_WORK.load(SeqCst) > 0 {
        std::thread::sleep(Duration::from_micros(100));
    }
    let holders = HOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    holders.iter().filter_map(Weak::upgrade).for_each(|holder| holder.close_all());
}

/// Lets catalogs be used again.
pub fn after_fork(in_child: bool) {
    if in_child {
        AT_WORK.store(0, SeqCst);
    }
    PAUSED.store(false, SeqCst);
}

pub(crate) fn register(holder: Weak<dyn Connections>) {
    let _at_work = AtWork::begin();
    let mut holders = HOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    holders.retain(|holder| holder.strong_count() > 0);
    holders.push(holder);
}

impl AtWork {
    pub fn begin() -> Self {
        loop {
            AT_WORK.fetch_add(1, SeqCst);
            if !PAUSED.load(SeqCst) {
                return Self;
            }
            AT_WORK.fetch_sub(1, SeqCst);
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for AtWork {
    fn drop(&mut self) {
        AT_WORK.fetch_sub(1, SeqCst);
    }
}
