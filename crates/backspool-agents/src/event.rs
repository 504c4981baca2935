//! What a hook reports, in words that are the same for every client.

use std::path::PathBuf;

use backspool::conversation::{Part, Todo, TodoStatus};
use backspool::{Json, Members};

pub struct Event {
    pub session_id: String,
    /// The project's folder.
    pub root: PathBuf,
    /// Where relative paths start.
    pub cwd: PathBuf,
    pub transcript: Option<PathBuf>,
    pub from_subagent: bool,
    pub happening: Happening,
}

pub enum Happening {
    Prompt {
        /// What the client's transcript calls it.
        anchor: Option<String>,
        text: String,
    },
    CallBegins(Call),
    CallEnds(Call),
    /// The agent's last words of a turn.
    Reply(String),
    /// What is printed now goes to the summariser.
    BeforeCompaction,
    /// What is printed now goes to the agent.
    Compacted {
        summary_follows: bool,
    },
    Summary(String),
    /// The client is exiting, and may be resumed.
    Exit,
}

pub struct Call {
    /// With its outcome, once it has ended.
    pub part: Part,
    pub effect: Effect,
    pub todos: Option<TodoChange>,
}

/// What a tool can do to files.
#[derive(PartialEq)]
pub enum Effect {
    Nothing,
    /// It changes only these.
    Edits(Vec<String>),
    /// A shell, or a tool that is not known.
    Anything,
}

pub enum TodoChange {
    Replace(Vec<Todo>),
    Add(Todo),
    Update { id: Json, content: Option<String>, status: Option<TodoStatus>, extra: Members },
}

impl TodoChange {
    pub fn apply(&self, mut todos: Vec<Todo>) -> Vec<Todo> {
        match self {
            Self::Replace(new) => todos.clone_from(new),
            Self::Add(new) => {
                todos.retain(|todo| todo.id.to_text() != new.id.to_text());
                todos.push(new.clone());
            }
            Self::Update { id, content, status, extra } => {
                if let Some(todo) = todos.iter_mut().find(|todo| todo.id.to_text() == id.to_text())
                {
                    todo.content = content.clone().unwrap_or(std::mem::take(&mut todo.content));
                    todo.status = status.unwrap_or(todo.status);
                    todo.extra.extend(extra.clone());
                }
            }
        }
        todos.retain(|todo| !todo.content.is_empty());
        todos
    }
}
