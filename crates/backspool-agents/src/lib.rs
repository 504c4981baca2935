//! Backspool for coding agents. A client's hooks [record](Hook) each conversation with the project's
//! files, and give the agent its bearings after a compaction. Any prompt can then be
//! [rewound](History::rewind): the chat and the files together.
//!
//! A [`Client`] only translates. Everything else works on one neutral event.

mod client;
mod event;
pub mod health;
mod hook;
mod install;
mod mark;
mod mirror;
mod record;
pub mod retention;
mod rewind;
mod session;

pub use crate::client::Client;
pub use crate::hook::{Answer, Hook, has_opted_out};
pub use crate::install::Settings;
pub use crate::rewind::{History, Prompt, Resumable, RewindOptions, Rewound, Turn};
pub use crate::session::Session;
