//! Conversations: messages and the document that they are about.

mod context;
mod snapshot;
mod version;

pub use self::context::Context;
pub use self::version::{DocumentVersion, NewVersion, Style};
use crate::{Kind, Thread};

/// The names of a conversation's slots.
pub mod slot {
    /// Every message, each a JSON object.
    pub const MESSAGES: &str = "messages";
    /// The messages as an application sends them to its model.
    pub const CHAT_MESSAGES: &str = "chat_messages";
    /// The text being written.
    pub const DOCUMENT: &str = "document";
    /// The document's image, as a URL.
    pub const IMAGE: &str = "image";
}

/// A thread, read as a conversation. Restore, undo, fork and history are its [`Thread`]'s.
#[derive(Clone)]
pub struct Conversation {
    thread: Thread,
}

impl Conversation {
    /// The first write creates the thread. If it is of another kind, every call fails.
    pub fn new(thread: Thread) -> Self {
        Self { thread: thread.of_kind(Kind::Conversation) }
    }

    /// Its history.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }
}
