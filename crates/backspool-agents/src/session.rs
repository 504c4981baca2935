//! One conversation of a client's, and the thread that records it.

use std::path::{Path, PathBuf};

use backspool::conversation::{Conversation, Message};
use backspool::folder::Folder;
use backspool::{
    Checkpoint, Draft, Error, Kind, Owner, Result, SignedDuration, Thread, ThreadInfo, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::Client;
use crate::mirror::Mirror;

const SLOT: &str = ".session";

/// Conversations that were written to within this long are all taken to be going on.
const RECENT: SignedDuration = SignedDuration::from_mins(30);

/// A client's conversation. Its thread is named `FOLDER:CLIENT:ID`, so that a folder's are side by side.
pub struct Session {
    pub(crate) thread: Thread,
    pub(crate) info: ThreadInfo,
    pub(crate) state: State,
}

/// What one hook leaves for the next.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct State {
    pub client: Client,
    pub id: String,
    pub root: PathBuf,
    /// The ids of the conversations that it was rewound from, the nearest last.
    pub former_ids: Vec<String>,
    pub mirror: Mirror,
    /// Of the last hook's input. Hooks that are installed in two places fire twice.
    pub fingerprint: u64,
    pub last_anchor: Option<String>,
    /// Why the last snapshot was not taken, if it was not.
    pub no_snapshot: Option<String>,
    /// The client has compacted, and the agent has not been told where things stand.
    pub owes_briefing: bool,
}

impl State {
    pub fn new(client: Client, id: &str, root: &Path) -> Self {
        Self {
            client,
            id: id.to_owned(),
            root: root.to_owned(),
            former_ids: Vec::new(),
            mirror: Mirror::default(),
            fingerprint: 0,
            last_anchor: None,
            no_snapshot: None,
            owes_briefing: false,
        }
    }

    pub fn at(checkpoint: Option<&Checkpoint>) -> Result<Option<Self>> {
        let item = checkpoint.map(|checkpoint| checkpoint.slot(SLOT).get(0)).transpose()?.flatten();
        Ok(item.and_then(|item| serde_json::from_slice(item.bytes()).ok()))
    }

    pub fn store(&self, draft: &mut Draft) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(|error| Error::invalid(error.to_string()))?;
        draft.splice(SLOT, .., [json])
    }
}

pub(crate) fn thread_of(folder: &Folder, client: Client, id: &str) -> Result<Thread> {
    let name = format!("{}:{client}:{id}", folder.thread().name());
    Ok(folder.thread().owner().thread(&name)?.of_kind(Kind::Conversation))
}

/// The conversations whose threads' names start with `prefix`.
pub(crate) fn named<'o>(
    owner: &'o Owner,
    prefix: &'o str,
) -> impl Iterator<Item = Result<ThreadInfo>> {
    let within = owner
        .threads_after(prefix)
        .take_while(move |info| info.as_ref().map_or(true, |info| info.name.starts_with(prefix)));
    within.filter(|info| info.as_ref().map_or(true, |info| info.kind == Kind::Conversation))
}

impl Session {
    /// The conversation that `thread` records, if it is a coding agent's.
    pub fn of(thread: &Thread) -> Result<Option<Self>> {
        let info = thread.info()?;
        let head = thread.head()?.filter(|_| info.kind == Kind::Conversation);
        Ok(State::at(head.as_ref())?.map(|state| Self { thread: thread.clone(), info, state }))
    }

    /// The conversations in `path`, or in the nearest folder above it that has any, newest first.
    pub fn in_folder(owner: &Owner, path: &Path) -> Result<Vec<Self>> {
        for folder in Folder::new(owner, path)?.and_above() {
            let mut sessions = Vec::new();
            for info in named(owner, &format!("{}:", folder?.thread().name())) {
                sessions.extend(Self::of(&owner.thread(&info?.name)?)?);
            }
            if !sessions.is_empty() {
                sessions.sort_by_key(|session| std::cmp::Reverse(session.info.updated_at));
                return Ok(sessions);
            }
        }
        Ok(Vec::new())
    }

    /// Those of [a folder's conversations](Self::in_folder) that its user may mean: the one whose
    /// shell this process runs in; or else the recent ones that no rewind has replaced; or else the newest.
    pub fn likely(mut sessions: Vec<Self>) -> Vec<Self> {
        let is_caller = |session: &Self| {
            std::env::var(session.client().adapter().profile().session_variable)
                .is_ok_and(|id| id == session.state.id)
        };
        if let Some(caller) = sessions.iter().position(is_caller) {
            return vec![sessions.swap_remove(caller)];
        }
        let rewinds: Vec<(String, Timestamp)> = sessions
            .iter()
            .filter_map(|fork| Some((fork.state.former_ids.last()?.clone(), fork.info.created_at)))
            .collect();
        sessions.retain(|old| {
            !rewinds.iter().any(|(id, when)| *id == old.state.id && *when >= old.info.updated_at)
        });
        let recent = sessions.partition_point(|session| {
            Timestamp::now().duration_since(session.info.updated_at) < RECENT
        });
        sessions.truncate(recent.max(1));
        sessions
    }

    /// Its history.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// Whose it is.
    pub fn client(&self) -> Client {
        self.state.client
    }

    /// Its thread's counts and times.
    pub fn info(&self) -> &ThreadInfo {
        &self.info
    }

    /// The project's folder.
    pub fn folder(&self) -> Result<Folder> {
        Folder::new(self.thread.owner(), &self.state.root)
    }

    /// The user's last words in it.
    pub fn latest_request(&self) -> Result<String> {
        let transcript = Conversation::new(self.thread.clone()).transcript()?;
        let found =
            transcript.newest_first().find(|read| read.as_ref().map_or(true, Message::is_request));
        Ok(found.transpose()?.map(|message| message.text()).unwrap_or_default())
    }

    /// Why its files are not being captured, if they are not.
    pub fn no_snapshot(&self) -> Option<&str> {
        self.state.no_snapshot.as_deref()
    }
}
