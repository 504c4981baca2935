//! Lets threads that commit at the same time share one transaction, and so one sync.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;

use crate::catalog::{Batch, Outcome};
use crate::{Error, ErrorKind, Result};

/// One caller at a time leads: it commits its own batch and all that are waiting. A caller that
/// finds no leader leads at once, so a lone writer never waits for company.
#[derive(Default)]
pub struct GroupCommit {
    /// `Some` while there is a leader.
    waiting: Mutex<Option<Vec<Follower>>>,
}

struct Follower {
    batch: Arc<Batch>,
    wake: SyncSender<Turn>,
}

enum Turn {
    Done(Result<Outcome>),
    Lead(Vec<Follower>),
}

impl GroupCommit {
    pub fn submit(
        &self,
        batch: Arc<Batch>,
        commit: impl FnOnce(&[Arc<Batch>]) -> Result<Vec<Result<Outcome>>>,
    ) -> Result<Outcome> {
        let followers = match self.wait_for_turn(&batch) {
            Turn::Done(outcome) => return outcome,
            Turn::Lead(followers) => followers,
        };
        let leadership = Leadership(self);
        let mut group = vec![batch];
        group.extend(followers.iter().map(|follower| Arc::clone(&follower.batch)));
        let mut outcomes = commit(&group).unwrap_or_else(|error| vec![Err(error); group.len()]);
        drop(leadership);
        for (follower, outcome) in followers.iter().zip(outcomes.split_off(1)) {
            follower.wake.send(Turn::Done(outcome)).ok();
        }
        outcomes.remove(0)
    }

    fn wait_for_turn(&self, batch: &Arc<Batch>) -> Turn {
        let mut waiting = self.waiting.lock();
        let Some(queue) = waiting.as_mut() else {
            *waiting = Some(Vec::new());
            return Turn::Lead(Vec::new());
        };
        let (wake, woken) = sync_channel(1);
        queue.push(Follower { batch: Arc::clone(batch), wake });
        drop(waiting);
        woken.recv().unwrap_or_else(|_| {
            Turn::Done(Err(Error::new(ErrorKind::Io, "the thread that led this commit panicked")))
        })
    }
}

/// Passes the lead on when dropped, so that even a panic strands nobody.
struct Leadership<'a>(&'a GroupCommit);

impl Drop for Leadership<'_> {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting.lock();
        let mut queue = waiting.take().unwrap_or_default();
        if !queue.is_empty() {
            *waiting = Some(Vec::new());
            drop(waiting);
            queue.remove(0).wake.send(Turn::Lead(queue)).ok();
        }
    }
}
