//! The chores that `backspool gc` does, and that a server does by itself.

use crate::tokens::Tokens;
use crate::{ErrorKind, Result, Store, Timestamp};

/// Applies every stored retention policy and forgets expired tokens. Returns how many checkpoints
/// were removed; [`Store::collect`] then frees their space.
pub fn apply_stored_policies(store: &Store) -> Result<usize> {
    Tokens::of(store).forget_expired()?;
    let mut removed = 0;
    for info in store.threads() {
        let info = info?;
        let Some(policy) = &info.policy else { continue };
        let thread = store.owner(&info.owner)?.thread(&info.name)?;
        removed += match thread.plan_prune(policy, Timestamp::now()).and_then(|plan| plan.execute())
        {
            Err(dropped_meanwhile) if dropped_meanwhile.kind() == ErrorKind::NotFound => 0,
            result => result?,
        };
    }
    Ok(removed)
}
