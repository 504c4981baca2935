//! Waiting for a network client's futures, from a core that is synchronous.

use std::pin::pin;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::{Result, process};

/// How often a wait asks whether the host wants it to stop.
const ONE_WAIT: Duration = Duration::from_millis(100);

/// A runtime that may be dropped anywhere, even within another.
pub struct Driver(Option<Runtime>);

impl Driver {
    /// For one connection. Its work is done by the thread that waits, which spares two wake-ups a call.
    pub fn inline() -> Result<Self> {
        Ok(Self(Some(Builder::new_current_thread().enable_all().build()?)))
    }

    /// For many transfers at once.
    pub fn threaded() -> Result<Self> {
        Ok(Self(Some(
            Builder::new_multi_thread().thread_name("backspool network").enable_all().build()?,
        )))
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let (runtime, mut work) =
            (self.0.as_ref().expect("it is there until the drop"), pin!(work));
        loop {
            match runtime.block_on(async { tokio::time::timeout(ONE_WAIT, &mut work).await }) {
                Ok(result) => return Ok(result),
                Err(_) => process::check_interrupt()?,
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
