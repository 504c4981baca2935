//! Backspool's engine. It knows of threads, checkpoints and sequences of opaque items, and nothing
//! of messages, files or tensors. Most programs use it through the `backspool` crate.
//!
//! ```
//! # fn main() -> backspool_store::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! use backspool_store::Store;
//!
//! let thread = Store::open(folder.path())?.thread("draft")?;
//! thread.commit(|draft| draft.set_bytes("plan", b"Be brief."))?;
//! let first = thread.save_version("First try", "")?;
//! thread.commit(|draft| draft.set_bytes("plan", b"Be thorough."))?;
//!
//! assert_eq!(thread.restore(&first)?.slot("plan").text()?, "Be brief.");
//! assert_eq!(thread.undo()?.slot("plan").text()?, "Be thorough.");
//! # Ok(()) }
//! ```

mod blocking;
pub mod catalog;
mod checkpoint;
mod chunk;
mod copy;
mod draft;
mod durable;
mod error;
pub mod format;
#[cfg(test)]
mod fuzz;
mod id;
mod keys;
pub mod limits;
mod location;
mod maintenance;
mod owner;
pub mod packs;
pub mod parallel;
mod partition;
mod postgres;
pub mod process;
mod recent;
mod rows;
mod sequence;
mod settings;
mod soundness;
mod store;
mod thread;
mod turns;

pub use jiff::{SignedDuration, Timestamp};

pub use crate::checkpoint::{Checkpoint, Reason, Restoration, Version};
pub use crate::chunk::{Blob, Destination, MAX_PIECE, Piece, Upload, large_buffer};
pub use crate::copy::{Copied, Copier};
pub use crate::draft::Draft;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::id::CheckpointId;
pub use crate::location::Location;
pub use crate::maintenance::{Collection, Damage, Verification};
pub use crate::owner::{DEFAULT_OWNER, Owner};
pub use crate::sequence::{Change, Item, Reference, Sequence, Value, differing_ranges};
pub use crate::settings::Settings;
pub use crate::soundness::Soundness;
pub use crate::store::{Options, Store};
pub use crate::thread::{
    Attachment, Best, CheckpointKey, Claim, Goal, Index, Kind, Policy, PrunePlan, Selector, Thread,
    ThreadInfo,
};
