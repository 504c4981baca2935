//! The chores that `backspool gc` does, and that a server does by itself.

use crate::tokens::Tokens;
use crate::{Collection, ErrorKind, Result, Store, Timestamp};

/// Applies every stored retention policy and forgets expired tokens. Returns how many checkpoints
/// were removed; [`collect`] then frees their space.
pub fn apply_stored_policies(store: &Store) -> Result<usize> {
    Tokens::of(store).forget_expired()?;
    let mut removed = 0;
    for info in store.threads() {
        // One damaged thread must not stop the upkeep of all others. Collection reports it.
        let info = match info {
            Err(damage) if damage.kind() == ErrorKind::Damaged => continue,
            info => info?,
        };
        let Some(policy) = &info.policy else { continue };
        let thread = store.owner(&info.owner)?.thread(&info.name)?;
        removed += match thread.plan_prune(policy, Timestamp::now()).and_then(|plan| plan.execute())
        {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Damaged) => 0,
            result => result?,
        };
    }
    Ok(removed)
}

/// [`Store::collect`], and also deletes the stat caches of folders whose checkpoints are gone.
pub fn collect(store: &Store) -> Result<Collection> {
    crate::folder::remove_stale_caches(store)?;
    store.collect()
}
