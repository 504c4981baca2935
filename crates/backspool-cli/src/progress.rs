use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use backspool::Progress;
use indicatif::ProgressBar;

use crate::output::{count, size};

/// Also how long work may take before any progress is shown.
const TICK: Duration = Duration::from_millis(200);

/// Does `work`, showing its progress on a terminal if it takes a while.
pub fn watching<T>(verb: &str, noun: &str, progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_working, finished) = channel::<()>();
        scope.spawn(move || {
            let spinner = ProgressBar::new_spinner();
            while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                spinner.set_message(format!(
                    "{verb}: {}, {}",
                    count(progress.files(), noun),
                    size(progress.bytes())
                ));
                spinner.tick();
            }
            spinner.finish_and_clear();
        });
        work()
    })
}
