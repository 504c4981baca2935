//! Copying threads between stores, with their ids, while both are in use.
//!
//! A copy is a series of ordinary commits to the target: each publishes some checkpoints along with
//! all that they newly hold. So it can stop anywhere, and a collector there needs no special rule.

mod attachments;
mod filing;
mod items;
mod tails;
mod transfer;

use self::transfer::Transfer;
use crate::{ErrorKind, Result, Store, Thread, keys};

/// Copies threads into one store. It never deletes anything there.
pub struct Copier {
    target: Store,
    salvages: bool,
    tails: tails::Tails,
}

/// What became of one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// How many checkpoints were sent.
    pub checkpoints: u64,
    /// How many stored bytes of content were.
    pub bytes: u64,
    /// How many checkpoints were left out as damaged.
    pub damaged: u64,
    /// Both stores have checkpoints that the other never had, so the target's was left alone.
    pub has_diverged: bool,
}

impl Copier {
    /// One that fails on a thread with damage in it.
    pub fn new(target: &Store) -> Self {
        Self { target: target.clone(), salvages: false, tails: tails::Tails::default() }
    }

    /// Makes it leave damaged checkpoints out, and copy the rest. It then reads every byte twice.
    pub fn salvaging(self) -> Self {
        Self { salvages: true, ..self }
    }

    /// Sends what the target has never had of `thread`, to the same owner and name there.
    pub fn copy(&self, thread: &Thread) -> Result<Copied> {
        let (target, mut copied) =
            (self.target.owner(thread.owner().name())?.thread(thread.name())?, Copied::default());
        let source = thread.partition();
        let removals = || source.catalog().stamp(keys::removal_signal(source.scope));
        loop {
            let (before, progress) = (removals()?, copied);
            let finished = self.target.retry(|| {
                let is_done = match Transfer::run(self, thread, &target, &mut copied) {
                    Err(error) if error.kind() == ErrorKind::Conflict => {
                        copied.has_diverged = true;
                        true
                    }
                    // What was being read has been pruned and collected.
                    Err(error) if error.kind() == ErrorKind::Damaged && removals()? != before => {
                        return Ok(Some(false));
                    }
                    result => result?,
                };
                Ok((is_done || copied != progress).then_some(is_done))
            })?;
            if finished {
                return Ok(copied);
            }
        }
    }
}
