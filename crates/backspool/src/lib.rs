//! Saves, restores, forks and compares the state of long-running AI work.
//!
//! A [`Store`] holds [`Thread`]s. Each write to a thread makes a [`Checkpoint`], which costs only
//! what changed and is on disk when the write returns. A checkpoint that a person names is a
//! [`Version`]. Any checkpoint can be restored, and any restore undone.
//!
//! ```
//! # fn main() -> backspool::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! use backspool::Store;
//! use backspool::conversation::{Context, Conversation};
//!
//! let thread = Store::open(folder.path())?.thread("draft")?;
//! let conversation = Conversation::new(thread.clone());
//! let mut context = Context { document: Some("Tea".into()), ..Context::default() };
//! context.messages.push(r#"{"role": "user", "content": "Write about tea"}"#.parse()?);
//! conversation.save_context(&context)?;
//! let first = thread.save_version("First try", "")?;
//!
//! context.document = Some("Tea, at length".into());
//! conversation.save_context(&context)?;
//!
//! thread.restore(&first)?;
//! assert_eq!(conversation.load_context()?.document.unwrap(), "Tea");
//! thread.undo()?;
//! assert_eq!(conversation.load_context()?.document.unwrap(), "Tea, at length");
//! # Ok(()) }
//! ```
//!
//! For state of your own shape, use [`Thread::commit`] and its [`Draft`].

pub mod compare;
pub mod contents;
pub mod conversation;
pub mod folder;
pub mod graph;
pub mod interchange;
mod json;
mod location;
mod open_struct;
pub mod plain_text;
mod progress;
mod shell;
pub mod state;
pub mod summary;
pub mod tokens;
pub mod training;
pub mod upkeep;

pub use backspool_store::*;

pub use crate::json::{Json, JsonObject, JsonObjectRef, MAX_NESTING, Members};
pub use crate::location::default_location;
pub use crate::progress::Progress;
pub use crate::shell::shell_word;
