//! The clients. Each adapter translates its hooks to [`Event`]s, and knows its client's files.

mod claude;
mod codex;
mod gemini;
mod payload;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use backspool::conversation::Todo;
use backspool::{Error, Item, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::payload::Payload;
use crate::event::{Event, Happening};

/// A coding agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    /// Claude Code.
    Claude,
    /// Codex CLI.
    Codex,
    /// Gemini CLI.
    Gemini,
}

/// What differs between clients, and needs no code.
pub(crate) struct Profile {
    pub title: &'static str,
    /// The hooks to install.
    pub events: &'static [&'static str],
    /// Its folder of settings, in the home folder or a project, and the file in that.
    pub settings: [&'static str; 2],
    /// The variable that moves the user's settings, and the way from there to their folder.
    pub home_variable: [&'static str; 2],
    /// The variable in which hooks are told the project's folder, if `cwd` can wander.
    pub root_variable: Option<&'static str>,
    /// The variable in which the agent's shell has the conversation's id.
    pub session_variable: &'static str,
    /// What a line of its transcript has if it is the model's.
    pub reply_mark: &'static str,
    /// What the user must do once the hooks are installed.
    pub next_step: &'static str,
}

/// A conversation to write out under a new id.
pub(crate) struct Revival<'a> {
    /// The transcript's place under the old one.
    pub old_path: &'a Path,
    pub old_id: &'a str,
    pub id: &'a str,
    pub todos: &'a [Todo],
    /// Whether nothing has been said in it.
    pub is_blank: bool,
}

/// How a client takes a conversation up.
pub(crate) struct Resumption {
    /// Where the transcript goes. `None` if the client starts one itself.
    pub transcript: Option<PathBuf>,
    /// Other files that it needs.
    pub companions: Vec<(PathBuf, String)>,
    pub command: String,
}

pub(crate) trait Adapter {
    fn profile(&self) -> Profile;

    /// `None` for an event that is of no concern.
    fn translate(&self, payload: &Payload) -> Option<Happening>;

    /// For a client that fires no hook after compacting: the summary, if new lines of its
    /// transcript show that it has.
    fn compaction_in(&self, _lines: &[Item]) -> Option<String> {
        None
    }

    /// How many of a transcript's lines come before a prompt, if it can be found.
    fn lines_before(&self, _anchor: &str, _lines: &[Item]) -> Option<usize> {
        None
    }

    fn resume(&self, revival: &Revival) -> Resumption;
}

impl Client {
    /// Every client.
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// Its full name.
    pub fn title(self) -> &'static str {
        self.adapter().profile().title
    }

    /// What the user must still do once its hooks are installed.
    pub fn next_step(self) -> &'static str {
        self.adapter().profile().next_step
    }

    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Gemini => &gemini::Gemini,
        }
    }

    pub(crate) fn event(self, payload: &Payload) -> Result<Option<Event>> {
        let Some(happening) = self.adapter().translate(payload) else { return Ok(None) };
        let needed = |name| {
            payload
                .text(name)
                .ok_or_else(|| Error::invalid(format!("the hook's input has no `{name}`")))
        };
        let (session_id, cwd) = (needed("session_id")?, PathBuf::from(needed("cwd")?));
        if session_id.contains(['/', ':']) {
            return Err(Error::invalid("the hook's `session_id` is not an id"));
        }
        let root = self.adapter().profile().root_variable.and_then(std::env::var_os);
        Ok(Some(Event {
            session_id,
            root: root.filter(|root| !root.is_empty()).map_or(cwd.clone(), PathBuf::from),
            cwd,
            transcript: payload.text("transcript_path").map(PathBuf::from),
            from_subagent: payload.text("agent_id").is_some(),
            happening,
        }))
    }
}

impl Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Client {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named =
            Self::ALL.into_iter().find(|client| name.eq_ignore_ascii_case(&client.to_string()));
        named.ok_or_else(|| Error::invalid("the clients are claude, codex and gemini"))
    }
}

impl Revival<'_> {
    /// The old path, with the first `len` characters of the new id in place of the old one's.
    pub fn path(&self, len: usize) -> PathBuf {
        let [old, new] = [self.old_id, self.id].map(|id| &id[..id.floor_char_boundary(len)]);
        let name = self.old_path.file_name().unwrap_or_default().to_string_lossy();
        let (start, end) = name.rsplit_once(old).unwrap_or(("", ".jsonl"));
        self.old_path.with_file_name([start, new, end].concat())
    }
}

/// The lines that have `word` in them, parsed, with their numbers.
fn lines_with<'l>(word: &'l str, lines: &'l [Item]) -> impl Iterator<Item = (usize, Payload)> {
    let finder = memchr::memmem::Finder::new(word);
    let found =
        lines.iter().enumerate().filter(move |(_, line)| finder.find(line.bytes()).is_some());
    found.filter_map(|(number, line)| Some((number, Payload::parse(line.bytes()).ok()?)))
}
