//! Following a thread as it is written, by this process or any other.
//!
//! Events are not stored: they are worked out from each checkpoint and its parent. Only token deltas
//! are ever sent before they are on disk, and an event's id says how much of them has been seen.

mod endings;
mod events;
mod relay;
mod subscription;

pub use self::events::Event;
pub use self::relay::{Relay, StepAddress};
pub use self::subscription::{Cursor, Subscription};
