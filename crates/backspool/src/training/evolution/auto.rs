use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Checkpoint, CheckpointManager};
use crate::{Error, ErrorKind, Result};

/// Saves on a timer, from one thread of its own, so that no two saves overlap.
pub struct AutoCheckpointer {
    /// Dropping it stops the timer.
    running: Option<Sender<()>>,
    worker: Option<JoinHandle<Result<CheckpointManager>>>,
}

impl AutoCheckpointer {
    /// Saves what `state` gives, one `interval` after the start and after each save, and then cleans
    /// up to the last `keep`. `state` should copy the trainer's under its lock, or give `None` to skip
    /// a turn. A failure goes to `report`, and the timer carries on.
    pub fn start(
        mut manager: CheckpointManager,
        interval: Duration,
        keep: Option<u32>,
        mut state: impl FnMut() -> Option<Checkpoint> + Send + 'static,
        mut report: impl FnMut(&Error) + Send + 'static,
    ) -> Self {
        let (running, stopped) = channel();
        let worker = std::thread::spawn(move || {
            let mut save = || {
                let Some(checkpoint) = state() else { return Ok(()) };
                let cleaned = manager.save(&checkpoint).and_then(|_| {
                    keep.map(|keep| manager.cleanup_old_checkpoints(keep)).transpose()
                });
                cleaned.map(drop).inspect_err(&mut report)
            };
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                save().ok();
            }
            save().map(|()| manager)
        });
        Self { running: Some(running), worker: Some(worker) }
    }

    /// Saves once more, and gives the manager back. Dropping it saves too.
    pub fn stop(mut self) -> Result<CheckpointManager> {
        self.finish().unwrap_or_else(|| Err(Error::new(ErrorKind::Io, "taking the state panicked")))
    }

    fn finish(&mut self) -> Option<Result<CheckpointManager>> {
        self.running = None;
        self.worker.take()?.join().ok()
    }
}

impl Drop for AutoCheckpointer {
    fn drop(&mut self) {
        self.finish();
    }
}
