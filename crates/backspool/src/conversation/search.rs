//! Finds text in conversations, compacted parts included.

use std::collections::HashSet;
use std::ops::Range;

use rayon::prelude::*;
use regex::{Regex, RegexBuilder};
use serde::Serialize;

use super::sieve::Sieve;
use super::slot::{COMPACTION, DECISIONS, DOCUMENT, MESSAGES, NOTES, STEPS, SUMMARIES, TODOS};
use crate::{Checkpoint, Error, Item, Json, Members, Result, Sequence, parallel};

/// How many items one thread reads at a time.
const PAGE: usize = 2048;

/// The bytes shown on each side of a match, and of the match itself.
const AROUND: usize = 100;

const SLOTS: [&str; 8] =
    [MESSAGES, STEPS, DOCUMENT, TODOS, NOTES, DECISIONS, SUMMARIES, COMPACTION];

/// Members of a message, step, part or todo that hold no words of anyone's. Within a tool's input
/// or result the same names are searched like any other.
const MECHANICAL: &[&str] = &[
    "id",
    "role",
    "type",
    "status",
    "toolId",
    "tool_call_id",
    "tool_use_id",
    "base64",
    "signature",
    "redactedData",
    "cache_control",
    "timestamp",
    "stepIndex",
    "startTime",
    "endTime",
    "duration",
    "usage",
    "size",
    "ordering",
    "todoSnapshot",
];

/// What a JSON value is to a search.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// Ours or a model API's, with members that are mechanical.
    Envelope,
    /// A message's `content`: an envelope only where it is a list of blocks that have a `type`.
    Content,
    /// Anyone's.
    Data,
}

/// A compiled pattern.
pub struct Search {
    pattern: Regex,
    sieve: Option<Sieve>,
}

/// The first match in one message, step or other item.
#[derive(Debug, Serialize)]
pub struct Hit {
    /// The thread's name.
    pub thread: String,
    /// `messages`, `steps`, `document`, `todos`, `notes`, `decisions`, `summaries` or `compaction`; or
    /// a graph's channel.
    pub slot: String,
    /// Its place in that slot.
    pub index: usize,
    /// The version that has it, if the state that was searched does not.
    pub version: Option<u32>,
    /// The id of the message that it is in.
    pub message_id: Option<String>,
    /// That message's role.
    pub role: Option<String>,
    /// The match, with the text around it.
    pub text: String,
    /// The bytes of `text` that matched.
    pub matched: Range<usize>,
}

/// Text, and the bytes of it that matched.
type Excerpt = (String, Range<usize>);

impl Hit {
    fn new(state: &Checkpoint, slot: &str, index: usize, (text, matched): Excerpt) -> Self {
        let thread = state.thread().name().to_owned();
        Self {
            thread,
            slot: slot.to_owned(),
            index,
            version: None,
            message_id: None,
            role: None,
            text,
            matched,
        }
    }
}

impl Search {
    /// `pattern` is a regular expression, or with `literal` plain text. Case matters only if it has
    /// a capital letter.
    pub fn new(pattern: &str, literal: bool) -> Result<Self> {
        let source = if literal { regex::escape(pattern) } else { pattern.to_owned() };
        let is_capital = |(before, c): (char, char)| c.is_uppercase() && before != '\\';
        let any_case = !" ".chars().chain(source.chars()).zip(source.chars()).any(is_capital);
        let built = RegexBuilder::new(&source).case_insensitive(any_case).multi_line(true).build();
        let pattern = built.map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self { pattern, sieve: Sieve::new(&source) })
    }

    /// Searches these states on every core, and the messages and steps that only the versions of
    /// their threads have, such as an import's other branches. Hits come in the states' order: those
    /// in versions first, then by slot and index.
    pub fn run(&self, states: &[Checkpoint]) -> Result<Vec<Hit>> {
        let found = states.par_iter().map(|state| {
            if state.key().is_some() {
                let channels = crate::graph::view::channels(state)?;
                return Ok([
                    Vec::new(),
                    channels
                        .iter()
                        .flat_map(|(name, items)| self.among(state, name, 0, items))
                        .collect(),
                ]);
            }
            let mut pages = Vec::new();
            for slot in
                SLOTS.into_iter().filter(|slot| state.slot_names().any(|name| name == *slot))
            {
                let step = if slot == DOCUMENT { usize::MAX } else { PAGE };
                pages.extend((0..state.slot(slot).len()).step_by(step).map(|start| (slot, start)));
            }
            let found = pages
                .into_par_iter()
                .map(|(slot, start)| self.page(&state.slot(slot), slot, start));
            let hits: Vec<Hit> = found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
            Ok([self.branches(state, &hits)?, hits])
        });
        Ok(parallel::install(|| found.collect::<Result<Vec<_>>>())?
            .into_iter()
            .flatten()
            .flatten()
            .collect())
    }

    /// Each version is compared with the one before, so what they share is not read again.
    fn branches(&self, state: &Checkpoint, known: &[Hit]) -> Result<Vec<Hit>> {
        let (thread, mut hits) = (state.thread(), Vec::new());
        if thread.info()?.versions == u32::from(state.version().is_some()) {
            return Ok(hits);
        }
        let identity = |hit: &Hit| (hit.slot.clone(), hit.message_id.clone(), hit.text.clone());
        let mut seen: HashSet<_> = known.iter().map(identity).collect();
        let mut last = state.clone();
        for version in thread.versions() {
            let version = version?;
            let number = version.version().map(|version| version.number);
            for slot in [MESSAGES, STEPS] {
                for change in last.slot(slot).diff(&version.slot(slot))? {
                    let found = self.among(state, slot, change.new_start, &change.added);
                    let new = found.into_iter().filter(|hit| seen.insert(identity(hit)));
                    hits.extend(new.map(|hit| Hit { version: number, ..hit }));
                }
            }
            last = version;
        }
        hits.sort_by_key(|hit| hit.version);
        Ok(hits)
    }

    fn page(&self, sequence: &Sequence, slot: &str, start: usize) -> Result<Vec<Hit>> {
        let state = sequence.checkpoint();
        if slot != DOCUMENT {
            return Ok(self.among(state, slot, start, &sequence.read(start..start + PAGE)?));
        }
        let in_line = |(line, text)| Some(Hit::new(state, slot, line, self.excerpt(text)?));
        Ok(sequence.text()?.lines().enumerate().filter_map(in_line).collect())
    }

    fn among(&self, state: &Checkpoint, slot: &str, start: usize, items: &[Item]) -> Vec<Hit> {
        let search = |(index, item): (usize, &Item)| {
            if self.sieve.as_ref().is_some_and(|sieve| !sieve.passes(item.bytes())) {
                return None;
            }
            let json: Json = serde_json::from_slice(item.bytes()).ok()?;
            let members: Members = json.decode().unwrap_or_default();
            let excerpt = match slot {
                _ if state.key().is_some() && !members.contains_key("role") => {
                    self.within(&json, Level::Data)
                }
                MESSAGES | STEPS => self.in_members(&members, Level::Envelope),
                TODOS => self.within(&json, Level::Envelope),
                COMPACTION => self.within(members.get("summary")?, Level::Data),
                NOTES => {
                    let mut noted = members.iter().filter(|(name, _)| *name != "timestamp");
                    noted.find_map(|(_, value)| self.within(value, Level::Data))
                }
                _ => self.within(&json, Level::Data),
            };
            let hit = Hit::new(state, slot, index, excerpt?);
            let member = |name: &str| members.get(name).map(Json::to_text);
            Some(match slot {
                MESSAGES => Hit { message_id: member("id"), role: member("role"), ..hit },
                STEPS => {
                    Hit { message_id: Some(String::from_utf8_lossy(item.key()).into()), ..hit }
                }
                _ => hit,
            })
        };
        (start..).zip(items).filter_map(search).collect()
    }

    fn within(&self, json: &Json, level: Level) -> Option<Excerpt> {
        match json.as_str().as_bytes()[0] {
            b'"' | b'-' | b'0'..=b'9' => self.excerpt(&json.to_text()),
            b'[' => json.decode::<Vec<Json>>()?.iter().find_map(|one| self.within(one, level)),
            b'{' => self.in_members(&json.decode()?, level),
            _ => None,
        }
    }

    fn in_members(&self, members: &Members, level: Level) -> Option<Excerpt> {
        let is_envelope =
            level == Level::Envelope || level == Level::Content && members.contains_key("type");
        members.iter().find_map(|(name, value)| {
            let inner = match name.as_str() {
                _ if !is_envelope => Level::Data,
                name if MECHANICAL.contains(&name) => return None,
                "parts" | "steps" | "tool_calls" => Level::Envelope,
                "content" if value.as_str().starts_with('[') => Level::Content,
                _ => Level::Data,
            };
            self.within(value, inner)
        })
    }

    fn excerpt(&self, text: &str) -> Option<Excerpt> {
        let found = self.pattern.find(text)?;
        let end = text.floor_char_boundary(found.end().min(found.start() + 3 * AROUND));
        let from = text.floor_char_boundary(found.start().saturating_sub(AROUND));
        Some((
            text[from..text.floor_char_boundary(end + AROUND)].to_owned(),
            found.start() - from..end - from,
        ))
    }
}
