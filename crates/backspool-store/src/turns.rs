use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::catalog::Key;
use crate::{Error, ErrorKind, Result};

/// Queues this process's writers to one thread. The catalog's compare-and-set is what keeps them
/// correct; without a queue all but one of them would do their work only to do it again.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<Key, Arc<Mutex<()>>>>);

impl Turns {
    pub fn take<T>(
        &self,
        key: &Key,
        wait: Duration,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let queue = Arc::clone(self.0.lock().entry(key.clone()).or_default());
        let result = match queue.try_lock_for(wait) {
            Some(_turn) => work(),
            None => Err(Error::new(ErrorKind::Busy, "another write to this thread has not ended")),
        };
        let mut queues = self.0.lock();
        drop(queue);
        if queues.get(key).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            queues.remove(key);
        }
        result
    }
}
