use rayon::prelude::*;

/// Below this many bytes, waking other threads costs more than they save.
const WORTH_SHARING: usize = 256 * 1024;

/// Maps in order: on every core if the items amount to enough `bytes`, or else on this one.
pub fn map<T: Sync, U: Send>(items: &[T], bytes: usize, f: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if bytes < WORTH_SHARING || items.len() < 2 {
        items.iter().map(f).collect()
    } else {
        items.par_iter().map(&f).collect()
    }
}
