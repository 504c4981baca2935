//! Sharing work between cores.

use std::sync::OnceLock;

use rayon::ThreadPool;
use rayon::prelude::*;

/// Below this many bytes, waking other threads costs more than they save.
const WORTH_SHARING: usize = 256 * 1024;

/// A process's threads. A forked child has none of its parent's, and so adds a link of its own.
struct Pool {
    process: u32,
    threads: ThreadPool,
    next: OnceLock<Box<Pool>>,
}

/// Runs `work` where parallel iterators can be used, even in a forked child.
pub fn install<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static FIRST: OnceLock<Box<Pool>> = OnceLock::new();
    if rayon::current_thread_index().is_some() {
        return work();
    }
    let (process, mut link) = (std::process::id(), &FIRST);
    loop {
        let pool = link.get_or_init(|| {
            let threads =
                rayon::ThreadPoolBuilder::new().build().expect("the system can start threads");
            Box::new(Pool { process, threads, next: OnceLock::new() })
        });
        if pool.process == process {
            return pool.threads.install(work);
        }
        link = &pool.next;
    }
}

/// Maps in order: on every core if the items amount to enough `bytes`, or else on this one.
pub fn map<T: Sync, U: Send>(items: &[T], bytes: usize, f: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if bytes < WORTH_SHARING || items.len() < 2 {
        items.iter().map(f).collect()
    } else {
        install(|| items.par_iter().map(&f).collect())
    }
}

/// As [`map`], for items that are used up.
pub fn for_each<T: Send>(items: Vec<T>, bytes: usize, f: impl Fn(T) + Sync) {
    if bytes < WORTH_SHARING {
        items.into_iter().for_each(f);
    } else {
        install(|| items.into_par_iter().for_each(&f));
    }
}
