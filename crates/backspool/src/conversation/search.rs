//! Finds text in conversations, compacted parts included.

use rayon::prelude::*;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};
use serde::Serialize;

use super::slot::{COMPACTION, DECISIONS, DOCUMENT, MESSAGES, NOTES, STEPS, TODOS};
use crate::{Checkpoint, Error, Item, Json, Members, Result, Sequence};

/// How many items one thread reads at a time.
const PAGE: usize = 2048;

/// The bytes shown on each side of a match, and of the match itself.
const AROUND: usize = 100;

/// Members that hold no words of anyone's.
const MECHANICAL: [&str; 9] =
    ["id", "role", "type", "status", "toolId", "tool_call_id", "base64", "signature", "timestamp"];

/// A compiled pattern.
pub struct Search {
    pattern: Regex,
    /// Matches the stored JSON of every item that `pattern` could match, so the rest are not parsed.
    sieve: Option<regex::bytes::Regex>,
}

/// The first match in one message, step or other item.
#[derive(Debug, Serialize)]
pub struct Hit {
    /// The thread's name.
    pub thread: String,
    /// `messages`, `steps`, `document`, `todos`, `notes`, `decisions` or `compaction`.
    pub slot: &'static str,
    /// Its place in that slot.
    pub index: usize,
    /// The id of the message that it is in.
    pub message_id: Option<String>,
    /// That message's role.
    pub role: Option<String>,
    /// The match, with the text around it.
    pub text: String,
    /// The bytes of `text` that matched.
    pub matched: std::ops::Range<usize>,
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
        let needed = regex_syntax::parse(&source).ok().as_ref().and_then(needed_words);
        let sieve = needed.and_then(|words| {
            let choices: Vec<String> = words.iter().map(|word| regex::escape(word)).collect();
            regex::bytes::RegexBuilder::new(&choices.join("|"))
                .case_insensitive(any_case)
                .unicode(false)
                .build()
                .ok()
        });
        Ok(Self { pattern, sieve })
    }

    /// Searches these states on every core. Hits come in their order, then by slot and index.
    pub fn run(&self, states: &[Checkpoint]) -> Result<Vec<Hit>> {
        let mut pages = Vec::new();
        for (state, slot) in states.iter().flat_map(|state| {
            [MESSAGES, STEPS, DOCUMENT, TODOS, NOTES, DECISIONS, COMPACTION]
                .map(|slot| (state, slot))
        }) {
            let step = if slot == DOCUMENT { usize::MAX } else { PAGE };
            pages.extend(
                (0..state.slot(slot).len()).step_by(step).map(|start| (state, slot, start)),
            );
        }
        let found = pages
            .into_par_iter()
            .map(|(state, slot, start)| self.page(&state.slot(slot), slot, start));
        Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn page(&self, sequence: &Sequence, slot: &'static str, start: usize) -> Result<Vec<Hit>> {
        let hit = |index, (text, matched)| {
            let thread = sequence.checkpoint().thread().name().to_owned();
            Hit { thread, slot, index, message_id: None, role: None, text, matched }
        };
        if slot == DOCUMENT {
            let document = sequence.text()?;
            return Ok(document
                .lines()
                .enumerate()
                .filter_map(|(line, text)| Some(hit(line, self.excerpt(text)?)))
                .collect());
        }
        let search = |(index, item): (usize, Item)| {
            if self.sieve.as_ref().is_some_and(|sieve| !sieve.is_match(item.bytes())) {
                return None;
            }
            let json: Json = serde_json::from_slice(item.bytes()).ok()?;
            let found = hit(index, self.within(&json)?);
            let member = |name: &str| Some(json.decode::<Members>()?.get(name)?.to_text());
            Some(match slot {
                MESSAGES => Hit { message_id: member("id"), role: member("role"), ..found },
                STEPS => {
                    Hit { message_id: Some(String::from_utf8_lossy(item.key()).into()), ..found }
                }
                _ => found,
            })
        };
        Ok((start..).zip(sequence.read(start..start + PAGE)?).filter_map(search).collect())
    }

    fn within(&self, json: &Json) -> Option<(String, std::ops::Range<usize>)> {
        match json.as_str().as_bytes()[0] {
            b'"' => self.excerpt(&json.to_text()),
            b'[' => json.decode::<Vec<Json>>()?.iter().find_map(|element| self.within(element)),
            b'{' => {
                let members: Members = json.decode()?;
                let mut worded =
                    members.iter().filter(|(name, _)| !MECHANICAL.contains(&name.as_str()));
                worded.find_map(|(_, value)| self.within(value))
            }
            _ => None,
        }
    }

    fn excerpt(&self, text: &str) -> Option<(String, std::ops::Range<usize>)> {
        let found = self.pattern.find(text)?;
        let end = text.floor_char_boundary(found.end().min(found.start() + 3 * AROUND));
        let from = text.floor_char_boundary(found.start().saturating_sub(AROUND));
        Some((
            text[from..text.floor_char_boundary(end + AROUND)].to_owned(),
            found.start() - from..end - from,
        ))
    }
}

/// Words of which every match must contain one, made only of characters that JSON writers leave alone.
fn needed_words(hir: &Hir) -> Option<Vec<String>> {
    match hir.kind() {
        HirKind::Literal(literal) => {
            let runs = literal
                .0
                .split(|byte| !byte.is_ascii_alphanumeric() && !b" _-.,:;()".contains(byte));
            let longest = runs.max_by_key(|run| run.len()).filter(|run| !run.is_empty())?;
            Some(vec![String::from_utf8_lossy(longest).into_owned()])
        }
        HirKind::Capture(group) => needed_words(&group.sub),
        HirKind::Repetition(repeat) if repeat.min > 0 => needed_words(&repeat.sub),
        HirKind::Concat(parts) => parts
            .iter()
            .filter_map(needed_words)
            .max_by_key(|words| words.iter().map(String::len).min()),
        HirKind::Alternation(choices) => {
            Some(choices.iter().map(needed_words).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}
