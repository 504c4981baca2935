//! What one request for a thread's page is looking at.

use backspool::{Checkpoint, Kind, Thread, ThreadInfo, shell_word};
use backspool_agents::Session;

use super::address::{Address, Tab};
use crate::Config;
use crate::auth::Caller;
use crate::error::ApiResult;

pub struct View {
    pub address: Address,
    pub thread: Thread,
    pub info: ThreadInfo,
    pub head: Option<Checkpoint>,
    /// The checkpoint that is being previewed.
    pub chosen: Option<Checkpoint>,
    /// `Some` for a coding agent's conversation.
    pub session: Option<Session>,
    /// The name of the model that answers, if there is one.
    pub model: Option<String>,
    program: String,
}

impl View {
    pub fn open(config: &Config, caller: &Caller, address: Address) -> ApiResult<Self> {
        let thread = caller.acting_as(address.user_id.as_deref())?.thread(&address.name)?;
        // It names the store, which is only the owner's business.
        let program = config.program.clone().filter(|_| caller.whole_store().is_ok());
        Ok(Self {
            // First, so that events from here on cover whatever the rest may have missed.
            info: thread.info()?,
            head: thread.head()?,
            chosen: address.at.as_ref().map(|at| thread.get(at)).transpose()?,
            session: Session::of(&thread)?,
            model: config.model.as_ref().map(|model| model.name().to_owned()),
            program: program.unwrap_or_else(|| "backspool".into()),
            address,
            thread,
        })
    }

    pub fn shown(&self) -> Option<&Checkpoint> {
        self.chosen.as_ref().or(self.head.as_ref())
    }

    pub fn is_chosen(&self, checkpoint: &Checkpoint) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| chosen.id() == checkpoint.id())
    }

    /// Whether the page may write to it. A coding agent's client would not see such a write.
    pub fn is_editable(&self) -> bool {
        self.info.kind == Kind::Conversation && self.session.is_none()
    }

    /// The first is the default.
    pub fn tabs(&self) -> Vec<Tab> {
        use Tab::*;
        let mut tabs = match (self.info.kind, self.chosen.is_some()) {
            _ if self.session.is_some() => vec![Turn, Files, Context],
            (Kind::Conversation, false) => return vec![Write, Preview, Context],
            (Kind::Conversation, true) => return vec![AgainstNow, Preview, Context, Details],
            (Kind::Folder, _) => vec![Files, Changes],
            (Kind::Graph | Kind::Plain, _) => vec![Values, Changes],
            (Kind::Run, _) => vec![Metrics, Values, Changes],
        };
        tabs.extend(self.chosen.iter().flat_map(|_| [AgainstNow, Details]));
        tabs
    }

    pub fn tab(&self) -> Tab {
        let tabs = self.tabs();
        self.address.tab.filter(|tab| tabs.contains(tab)).unwrap_or(tabs[0])
    }

    /// A command for this thread, as its user would type it.
    pub fn command(&self, words: &str) -> String {
        let user =
            self.address.user_id.as_ref().map(|user| format!(" --user {}", shell_word(user)));
        let thread = shell_word(self.thread.name());
        format!("{}{} -t {thread} {words}", self.program, user.unwrap_or_default())
    }

    /// How to go back to a checkpoint, where that is not the server's to do.
    pub fn way_back(&self, checkpoint: &Checkpoint) -> Option<String> {
        let (id, quoted) = (checkpoint.id().short(), |text: &str| serde_json::Value::from(text));
        match (self.info.kind, checkpoint.key()) {
            _ if self.session.is_some() => Some(self.command(&format!("rewind {id}"))),
            (Kind::Folder, _) => Some(self.command(&format!("restore {id}"))),
            (Kind::Run, _) => Some(format!("run.load(\"{id}\", into=state)")),
            (Kind::Graph, Some(key)) => Some(format!(
                r#"graph.invoke(None, {{"configurable": {{"thread_id": {}, "checkpoint_ns": {}, "checkpoint_id": {}}}}})"#,
                quoted(self.thread.name()),
                quoted(&key.namespace),
                quoted(&key.name)
            )),
            _ => None,
        }
    }

    /// Whether the server itself restores threads like this one.
    pub fn restores_here(&self) -> bool {
        self.is_editable() || self.info.kind == Kind::Plain
    }
}
