//! What requests and event streams share: deltas on their way to disk, and wake-up calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use backspool::Thread;
use backspool::conversation::live::Relay;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};

/// Threads share these, since a needless wake-up costs only a look at the store.
const BELLS: usize = 256;

#[derive(Clone)]
pub struct Live {
    pub relay: Relay,
    /// Each holds whether the server is stopping.
    bells: Arc<[watch::Sender<bool>]>,
    /// Read by each job that outlasts its request.
    jobs: Arc<RwLock<()>>,
}

impl Default for Live {
    fn default() -> Self {
        Self {
            relay: Relay::default(),
            jobs: Arc::default(),
            bells: (0..BELLS).map(|_| watch::Sender::new(false)).collect(),
        }
    }
}

impl Live {
    /// Tells the thread's readers to look now, rather than at their next poll.
    pub fn ring(&self, thread: &Thread) {
        self.bell(thread).send_modify(|_| {});
    }

    pub fn listen(&self, thread: &Thread) -> watch::Receiver<bool> {
        self.bell(thread).subscribe()
    }

    /// Ends every event stream, which would otherwise keep the server from stopping.
    pub fn stop(&self) {
        self.bells.iter().for_each(|bell| _ = bell.send_replace(true));
    }

    /// While the result is held, a server that is stopping waits.
    pub async fn keep_running(&self) -> OwnedRwLockReadGuard<()> {
        Arc::clone(&self.jobs).read_owned().await
    }

    pub async fn jobs_done(&self) {
        drop(self.jobs.write().await);
    }

    fn bell(&self, thread: &Thread) -> &watch::Sender<bool> {
        let mut hasher = DefaultHasher::new();
        (thread.owner().name(), thread.name()).hash(&mut hasher);
        &self.bells[hasher.finish() as usize % BELLS]
    }
}
