//! Conversations: messages and their steps, todos, notes, and the document that they are about.
//!
//! An agent adds to one piece by piece:
//!
//! ```
//! # fn main() -> backspool::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # let store = backspool::Store::open(folder.path())?;
//! use backspool::conversation::{Conversation, Format, NewMessage, Part, Step, Todo};
//!
//! let conversation = Conversation::new(store.thread("agent")?);
//! conversation.add_message(&NewMessage::new("user", "Fix the build"))?;
//! conversation.set_todos(&[Todo::new("Run the tests")])?;
//! let reply = conversation.add_message(&NewMessage::new("assistant", ""))?;
//! let step = conversation.add_step(&reply.id(), &Step::completed([Part::text("On it.")]))?;
//! assert_eq!(step.todo_snapshot.unwrap()[0].content, "Run the tests");
//!
//! conversation.compact("The user wants the build fixed.", 0)?;
//! let context = conversation.transcript()?.context(Format::OpenAi)?;
//! assert!(context.messages[0].as_str().contains("<current-todos>"));
//! # Ok(()) }
//! ```
//!
//! An application that holds a conversation in memory saves all of it with
//! [`Conversation::save_context`].

pub(crate) mod blocks;
mod briefing;
mod compaction;
mod context;
mod edited;
pub mod live;
mod message;
mod model;
pub mod notes;
mod search;
mod sieve;
mod snapshot;
mod step;
pub(crate) mod todos;
pub(crate) mod transcript;
mod version;
mod window;
mod writer;

pub use self::briefing::{Briefing, Reader, recall_command};
pub use self::compaction::Compaction;
pub use self::context::{Context, ContextRef};
pub use self::message::{Message, NewMessage};
pub use self::model::{Format, ModelContext};
pub use self::search::{Hit, Search};
pub use self::step::{Part, PartKind, Status, Step, Usage};
pub use self::todos::{MAX_TODOS, Todo, TodoStatus};
pub use self::transcript::Transcript;
pub use self::version::{DocumentVersion, NewVersion, Style};
pub use self::window::{LooseEnd, Position};
pub use self::writer::Writer;
use crate::{Checkpoint, Kind, Result, Selector, Thread};

/// The names of a conversation's slots.
pub mod slot {
    /// Every message, each a JSON object.
    pub const MESSAGES: &str = "messages";
    /// The messages as an application sends them to its model.
    pub const CHAT_MESSAGES: &str = "chat_messages";
    /// Every step of every message.
    pub const STEPS: &str = "steps";
    /// The list of todos.
    pub const TODOS: &str = "todos";
    /// The text being written.
    pub const DOCUMENT: &str = "document";
    /// The document's image, as a URL.
    pub const IMAGE: &str = "image";
    /// The last compaction.
    pub const COMPACTION: &str = "compaction";
    /// The summaries of the compactions before that.
    pub const SUMMARIES: &str = "summaries";
    /// The notes, but for their decisions.
    pub const NOTES: &str = "notes";
    /// Every decision that was noted.
    pub const DECISIONS: &str = "decisions";
    /// A path for each change that the conversation made to a file.
    pub const CHANGED_FILES: &str = "changed_files";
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

    /// Its present state, to read from. Fails if nothing has been written.
    pub fn transcript(&self) -> Result<Transcript> {
        Ok(Transcript::at(&self.thread.select(&Selector::Latest)?))
    }

    /// Makes any changes as one checkpoint, which `label` names in logs. If nothing changes, none is
    /// made. As with [`Thread::commit`], `change` may run more than once.
    pub fn write<T>(
        &self,
        label: &str,
        mut change: impl FnMut(&mut Writer) -> Result<T>,
    ) -> Result<(T, Checkpoint)> {
        let mut result = None;
        let checkpoint = self.thread.commit(|draft| {
            result = Some(Writer::run(draft, label, &mut change)?);
            Ok(())
        })?;
        Ok((result.expect("a commit runs its edit"), checkpoint))
    }

    /// [`Writer::add_message`], as a write of its own.
    pub fn add_message(&self, message: &NewMessage) -> Result<Message> {
        Ok(self.write("message", |writer| writer.add_message(message))?.0)
    }

    /// [`Writer::add_step`], as a write of its own.
    pub fn add_step(&self, message_id: &str, step: &Step) -> Result<Step> {
        Ok(self.write("step", |writer| writer.add_step(message_id, step))?.0)
    }

    /// [`Writer::update_step`], as a write of its own.
    pub fn update_step(
        &self,
        message_id: &str,
        index: usize,
        change: impl Fn(&mut Step) -> Result<()>,
    ) -> Result<Step> {
        Ok(self.write("step update", |writer| writer.update_step(message_id, index, &change))?.0)
    }

    /// [`Writer::set_todos`], as a write of its own.
    pub fn set_todos(&self, todos: &[Todo]) -> Result<Vec<Todo>> {
        Ok(self.write("todos", |writer| writer.set_todos(todos))?.0)
    }

    /// [`Writer::compact`], as a write of its own.
    pub fn compact(&self, summary: &str, keep_last: usize) -> Result<Compaction> {
        Ok(self.write("compaction", |writer| writer.compact(summary, keep_last))?.0)
    }
}
