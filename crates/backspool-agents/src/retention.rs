//! The policy that each new conversation of a coding agent's is given.

use backspool::{Policy, Result, SignedDuration, Store, Thread};

const SETTING: &str = "agents/keep";

/// How long checkpoints are kept. `None` is for ever.
pub fn get(store: &Store) -> Result<Option<SignedDuration>> {
    Ok(store.settings().get(SETTING)?.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()))
}

/// Changes that, for conversations that begin from now on.
pub fn set(store: &Store, keep: Option<SignedDuration>) -> Result<()> {
    match keep {
        Some(keep) => store.settings().set(SETTING, keep.to_string().as_bytes()),
        None => store.settings().remove([SETTING]),
    }
}

pub(crate) fn apply_to(thread: &Thread) -> Result<()> {
    let Some(keep) = get(thread.owner().store())? else { return Ok(()) };
    thread.set_policy(Some(&Policy { older_than: Some(keep), ..Policy::default() }))
}
