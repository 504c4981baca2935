//! Turns one event into one checkpoint.

mod paths;
mod words;

use std::path::Path;
use std::time::Duration;

use backspool::conversation::Writer;
use backspool::folder::{Allowance, FILES, Folder, Listing, RelativePath, Snapshot};
use backspool::{Checkpoint, Draft, Result, Thread, Timestamp};

use crate::event::{Call, Effect, Event, Happening};
use crate::mark::{Mark, Moment};
use crate::session::{State, thread_of};
use crate::{Client, retention};

const ALLOWANCE: Allowance =
    Allowance { bytes: 2_000_000_000, free_space: 1_000_000_000, time: Duration::from_secs(30) };

/// How much of a transcript one hook copies. A long one that is new is caught up with over several.
const MIRRORED_AT_ONCE: u64 = 4 << 20;

pub struct Recorder<'a> {
    client: Client,
    folder: &'a Folder,
    event: &'a Event,
    fingerprint: u64,
    began: Timestamp,
    thread: Thread,
    head: Option<Checkpoint>,
    /// The paths within the folder that the event's edit tool names.
    edits: Option<Vec<RelativePath>>,
}

pub struct Recorded {
    pub checkpoint: Checkpoint,
    pub briefing_is_due: bool,
    /// Why files are not captured, if the user has yet to hear of it.
    pub newly_stood_down: Option<String>,
}

/// What became of the files.
#[derive(Clone, Copy)]
enum Files<'s> {
    Read(&'s Snapshot<'s>),
    StoodDown(&'s str),
    NotNeeded,
}

impl<'a> Recorder<'a> {
    pub fn new(
        client: Client,
        folder: &'a Folder,
        event: &'a Event,
        fingerprint: u64,
    ) -> Result<Self> {
        let (began, thread) = (Timestamp::now(), thread_of(folder, client, &event.session_id)?);
        let edits = match &event.happening {
            Happening::CallBegins(Call { effect: Effect::Edits(paths), .. })
            | Happening::CallEnds(Call { effect: Effect::Edits(paths), .. }) => Some(
                paths
                    .iter()
                    .flat_map(|path| paths::places(folder, &event.cwd.join(path)))
                    .collect(),
            ),
            _ => None,
        };
        Ok(Self { client, folder, event, fingerprint, began, head: thread.head()?, thread, edits })
    }

    pub fn head(&self) -> Option<&Checkpoint> {
        self.head.as_ref()
    }

    /// `None` if there is nothing to record. `briefing` is what the agent is about to be told.
    pub fn record(&self, briefing: Option<&str>) -> Result<Option<Recorded>> {
        let needs_snapshot = self.moment(None).is_some_and(|moment| moment.calls_for_snapshot());
        if self.head.is_none() && !needs_snapshot {
            return Ok(None);
        }
        let is_prompt = matches!(self.event.happening, Happening::Prompt { .. });
        let stood_down = State::at(self.head())?.and_then(|state| state.no_snapshot);
        let mut briefing_is_due = false;
        let mut write = |draft: &mut Draft, files: Files| {
            briefing_is_due = self.write(draft, files, briefing)?;
            Ok(())
        };
        let taken = match stood_down.clone().filter(|_| !is_prompt) {
            _ if !needs_snapshot => {
                Ok(self.thread.commit(|draft| write(draft, Files::NotNeeded))?)
            }
            // Finding that out again would slow every step.
            Some(cause) => Err(cause),
            None if holds_home(self.folder.root()) => Err("it is a home folder".to_owned()),
            None => {
                let watched =
                    [paths::watched(self.head())?, self.edits.clone().unwrap_or_default()].concat();
                let edit =
                    |draft: &mut Draft, snapshot: &Snapshot| write(draft, Files::Read(snapshot));
                self.folder
                    .snapshot(&self.thread, &watched, ALLOWANCE, edit)?
                    .map_err(|cause| cause.to_string())
            }
        };
        let (checkpoint, cause) = match taken {
            Ok(checkpoint) => (checkpoint, None),
            Err(cause) => {
                (self.thread.commit(|draft| write(draft, Files::StoodDown(&cause)))?, Some(cause))
            }
        };
        if self.head.is_none() {
            retention::apply_to(&self.thread)?;
        }
        Ok(Some(Recorded {
            checkpoint,
            briefing_is_due,
            newly_stood_down: cause.filter(|cause| Some(cause) != stood_down.as_ref()),
        }))
    }

    /// Returns whether the agent must now be briefed.
    fn write(&self, draft: &mut Draft, files: Files, briefing: Option<&str>) -> Result<bool> {
        let Event { session_id, happening, from_subagent, transcript, .. } = self.event;
        let mut state = State::at(draft.head())?
            .unwrap_or_else(|| State::new(self.client, session_id, self.folder.root()));
        let is_repeat =
            std::mem::replace(&mut state.fingerprint, self.fingerprint) == self.fingerprint;
        Writer::run(draft, words::label(happening), |writer| {
            if is_repeat {
                return Ok(false);
            }
            // A prompt with no anchor is rewound to by the copy as it now stands, so that must be whole.
            let is_unanchored = matches!(
                self.moment(state.last_anchor.as_ref()),
                Some(Moment::Prompt { anchor: None })
            );
            self.note_files(writer, files, &mut state)?;
            let mut briefing_is_due = false;
            if !from_subagent {
                state.mirror.path = transcript.clone().or(state.mirror.path.take());
                let lines = state.mirror.catch_up(
                    writer.draft,
                    if is_unanchored { u64::MAX } else { MIRRORED_AT_ONCE },
                )?;
                if let Some(summary) = self.client.adapter().compaction_in(&lines) {
                    writer.compact(&summary, 0)?;
                    state.owes_briefing = true;
                }
                let reaches_model =
                    matches!(happening, Happening::Prompt { .. } | Happening::CallEnds(_));
                briefing_is_due = reaches_model && std::mem::take(&mut state.owes_briefing);
                words::note(writer, happening, briefing)?;
            }
            state.store(writer.draft).map(|()| briefing_is_due)
        })
    }

    fn note_files(&self, writer: &mut Writer, files: Files, state: &mut State) -> Result<()> {
        let Some(moment) = self.moment(state.last_anchor.as_ref()) else { return Ok(()) };
        let (snapshot, no_snapshot) = match files {
            Files::Read(snapshot) => (Some(snapshot), None),
            Files::StoodDown(cause) => {
                writer.draft.clear(FILES).map(|()| (None, Some(cause.to_owned())))?
            }
            Files::NotNeeded => (None, None),
        };
        let (head, edits) = (writer.draft.head().cloned(), self.edits.as_deref());
        match &moment {
            Moment::Prompt { anchor } => {
                state.last_anchor = anchor.clone().or(state.last_anchor.take())
            }
            Moment::Begin { .. } => {
                edits.map_or(Ok(()), |edits| paths::watch(writer.draft, edits))?
            }
            Moment::End { .. } => {
                match snapshot.zip(head.filter(|_| state.no_snapshot.is_none())) {
                    Some((now, before)) => paths::note_step(
                        writer,
                        now.differences_from(&Listing::of(&before))?,
                        edits,
                    )?,
                    None => writer
                        .add_changed_files(edits.into_iter().flatten().map(ToString::to_string))?,
                }
            }
            Moment::Reply => {}
        }
        if moment.calls_for_snapshot() {
            state.no_snapshot.clone_from(&no_snapshot);
        }
        Mark { began: self.began, moment, no_snapshot }.store(writer.draft, snapshot)
    }

    fn moment(&self, last_anchor: Option<&String>) -> Option<Moment> {
        let id = |call: &Call| call.part.tool_id.clone().filter(|_| call.effect != Effect::Nothing);
        Some(match &self.event.happening {
            // Words typed in mid-turn bear the turn's anchor, which is not where they are.
            Happening::Prompt { anchor, .. } => Moment::Prompt {
                anchor: anchor.clone().filter(|anchor| Some(anchor) != last_anchor),
            },
            Happening::CallBegins(call) => {
                let edits = self
                    .edits
                    .as_ref()
                    .map(|paths| paths.iter().map(RelativePath::to_path_buf).collect());
                Moment::Begin { call: id(call)?, edits }
            }
            Happening::CallEnds(call) => Moment::End { call: id(call)? },
            Happening::Reply(_) => Moment::Reply,
            _ => return None,
        })
    }
}

fn holds_home(root: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    root.parent().is_none() || home.is_some_and(|home| home.starts_with(root))
}
