//! One run of a hook: from the client's input to what is printed for it.

use std::path::Path;
use std::time::Duration;

use backspool::conversation::{Briefing, Reader, Transcript, recall_command};
use backspool::folder::{Folder, OPT_OUT};
use backspool::{Checkpoint, Error, Options, Result, Store};
use serde_json::{Map, json};

use crate::Client;
use crate::client::Payload;
use crate::event::{Effect, Event, Happening};
use crate::record::Recorder;

/// Claude Code takes 10,000 UTF-16 units and Codex about as many bytes. Past that, each cuts.
const BRIEFING_BYTES: usize = 9500;

/// How long the agent may be kept waiting for other writers.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where a client's hooks record.
pub struct Hook<'a> {
    /// Whose hook it is.
    pub client: Client,
    /// Where the store is.
    pub store: &'a backspool::Location,
    /// The owner of the threads.
    pub user: &'a str,
    /// How the agent's shell calls `backspool` on that store.
    pub program: &'a str,
}

/// What came of a hook.
#[derive(Debug, Default)]
pub struct Answer {
    /// What to print for the client, exactly. It is usually empty.
    pub output: String,
    /// What went wrong. The agent must carry on regardless.
    pub failure: Option<Error>,
}

/// Words for the agent, and words for its user.
#[derive(Default)]
struct Words {
    context: Option<String>,
    notice: Option<String>,
}

impl Hook<'_> {
    /// Records what `input` reports. An event that is not known is passed over.
    pub fn answer(&self, input: &[u8]) -> Answer {
        let parsed = Payload::parse(input)
            .and_then(|payload| Ok((self.client.event(&payload)?, payload.event_name())));
        let (event, name) = match parsed {
            Ok((Some(event), name)) if is_of_concern(&event) => (event, name),
            other => return Answer { failure: other.err(), ..Answer::default() },
        };
        let mut words = Words::default();
        let failure = self.handle(&event, xxhash_rust::xxh3::xxh3_64(input), &mut words).err();
        if let (Some(error), Happening::Prompt { .. }) = (&failure, &event.happening) {
            words.notice = Some(format!("Backspool could not record this prompt: {error}"));
        }
        Answer { output: words.spell(&event, &name), failure }
    }

    fn handle(&self, event: &Event, fingerprint: u64, words: &mut Words) -> Result<()> {
        let options = Options { busy_timeout: PATIENCE, short_lived: true, ..Options::default() };
        let folder = Folder::new(
            &Store::open_with(self.store.unredacted(), &options)?.owner(self.user)?,
            &event.root,
        )?;
        if has_opted_out(folder.root()) {
            return Ok(());
        }
        let recorder = Recorder::new(self.client, &folder, event, fingerprint)?;
        // These come first, so that the agent is briefed even by a store that cannot be written.
        let reader = match event.happening {
            Happening::BeforeCompaction => Some(Reader::Summariser),
            Happening::Compacted { .. } => Some(Reader::Agent),
            _ => None,
        };
        words.context = reader
            .zip(recorder.head())
            .map(|(reader, head)| self.brief(reader, head))
            .transpose()?;
        let Some(recorded) = recorder.record(words.context.as_deref())? else { return Ok(()) };
        if recorded.briefing_is_due {
            words.context = Some(self.brief(Reader::Agent, &recorded.checkpoint)?);
        }
        words.notice = recorded.newly_stood_down.map(|cause| {
            format!("Backspool is not capturing this folder's files, since {cause}. Only the chat can be rewound.")
        });
        Ok(())
    }

    fn brief(&self, reader: Reader, head: &Checkpoint) -> Result<String> {
        let recall = recall_command(head.thread(), self.program);
        Briefing { reader, budget: BRIEFING_BYTES, recall: &recall }
            .write(Some(&Transcript::at(head)))
    }
}

/// Of a subagent, only what it does to files concerns its parent.
fn is_of_concern(event: &Event) -> bool {
    let wanted = match &event.happening {
        Happening::CallBegins(call) => call.effect != Effect::Nothing,
        Happening::CallEnds(call) => call.effect != Effect::Nothing || !event.from_subagent,
        _ => !event.from_subagent,
    };
    wanted && !has_opted_out(&event.root)
}

/// Whether nothing is recorded in this folder.
pub fn has_opted_out(root: &Path) -> bool {
    root.ancestors().any(|folder| folder.join(OPT_OUT).exists())
}

impl Words {
    /// All three clients take the same JSON, but the summariser is given plain text.
    fn spell(self, event: &Event, event_name: &str) -> String {
        if let Happening::BeforeCompaction = event.happening {
            return self.context.unwrap_or_default();
        }
        let context = self
            .context
            .map(|text| json!({"hookEventName": event_name, "additionalContext": text}));
        let members =
            [("hookSpecificOutput", context), ("systemMessage", self.notice.map(Into::into))];
        let members: Map<_, _> =
            members.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        if members.is_empty() { String::new() } else { json!(members).to_string() }
    }
}
