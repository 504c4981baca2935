//! What both APIs demand, done once: every tool call is answered right after it is made, no result
//! lacks its call, ids are plain and unique, and nothing is empty.

use std::collections::{HashMap, HashSet};

use super::content::{Block, Content, Outcome, cache_control};
use crate::conversation::blocks::{REDACTED, SIGNATURE};
use crate::conversation::{Part, PartKind};
use crate::{Json, Members};

pub enum Turn {
    System(Vec<Block>),
    User(Vec<Block>),
    Assistant { said: Vec<Said>, calls: Vec<Call> },
}

/// Reasoning is here only if Anthropic has signed or redacted it, and so wants it back unchanged.
pub enum Said {
    Text(String, Option<Json>),
    Thought { text: String, signature: String },
    Redacted(String),
}

pub struct Call {
    pub id: String,
    pub name: String,
    pub input: Json,
    pub cache: Option<Json>,
    pub outcome: Outcome,
    is_answered: bool,
    /// Whether it is left out if no result comes.
    is_dormant: bool,
}

#[derive(Default)]
pub struct Turns {
    turns: Vec<Turn>,
    ids: HashSet<String>,
    /// By the id that they were given: the turn and place of calls with no result, oldest first.
    waiting: HashMap<Option<String>, Vec<(usize, usize)>>,
}

impl Turns {
    pub fn add(&mut self, role: &str, parts: impl IntoIterator<Item = Part>) {
        let parts = parts.into_iter().filter(|part| {
            !part.is_prose()
                || part.is_sealed() && role == "assistant"
                || part.content.as_ref().is_some_and(|text| !text.trim().is_empty())
        });
        if role == "assistant" {
            return self.add_assistant(parts);
        }
        let mut blocks = Vec::new();
        for part in parts {
            if self.answer(&part) {
                continue;
            }
            let outcome = Outcome::of(&part).filter(|_| part.kind == PartKind::Tool);
            let files = outcome.into_iter().flat_map(|outcome| outcome.contents);
            blocks.push(Block::from(part));
            blocks.extend(
                files.filter(|file| !file.is_text()).map(|content| Block { content, cache: None }),
            );
        }
        match role {
            _ if blocks.is_empty() => {}
            "system" | "developer" => self.turns.push(Turn::System(blocks)),
            _ => self.turns.push(Turn::User(blocks)),
        }
    }

    /// Adds calls, and their reasoning, that appear only if a result follows.
    pub fn add_dormant(&mut self, parts: Vec<Part>) {
        if !parts.iter().any(Part::is_pending) {
            return;
        }
        let first = self.turns.len();
        self.turns.push(Turn::Assistant { said: Vec::new(), calls: Vec::new() });
        self.add_assistant(parts.into_iter());
        for turn in &mut self.turns[first..] {
            if let Turn::Assistant { calls, .. } = turn {
                calls.iter_mut().for_each(|call| call.is_dormant = true);
            }
        }
    }

    pub fn finish(mut self) -> Vec<Turn> {
        self.turns.retain_mut(|turn| {
            let Turn::Assistant { said, calls } = turn else { return true };
            calls.retain(|call| call.is_answered || !call.is_dormant);
            // Anthropic refuses a message that ends in reasoning.
            while calls.is_empty() && said.pop_if(|last| last.text().is_none()).is_some() {}
            !said.is_empty() || !calls.is_empty()
        });
        self.turns
    }

    fn add_assistant(&mut self, parts: impl Iterator<Item = Part>) {
        // Reasoning that has led to nothing yet belongs with what comes next.
        let mut is_open = matches!(self.turns.last(), Some(Turn::Assistant { said, calls })
            if calls.is_empty() && said.last().is_none_or(|last| last.text().is_none()));
        for part in parts {
            if self.answer(&part) {
                continue;
            }
            let call =
                (part.kind == PartKind::Tool && part.name.is_some()).then(|| self.call(&part));
            // What is said after a call was said knowing its result, so it is another turn.
            let follows_a_call = matches!(self.turns.last(), Some(Turn::Assistant { calls, .. })
                if calls.iter().any(|call| call.is_answered));
            if !std::mem::replace(&mut is_open, true) || follows_a_call && call.is_none() {
                self.turns.push(Turn::Assistant { said: Vec::new(), calls: Vec::new() });
            }
            let turn = self.turns.len() - 1;
            let Turn::Assistant { said, calls } = &mut self.turns[turn] else { continue };
            match call {
                Some(call) => {
                    if !call.is_answered {
                        self.waiting.entry(part.tool_id).or_default().push((turn, calls.len()));
                    }
                    calls.push(call);
                }
                None => said.extend(Said::of(part)),
            }
        }
    }

    /// Gives a result to the nearest call that waits for it, and says whether there was one.
    fn answer(&mut self, part: &Part) -> bool {
        if part.kind != PartKind::Tool || part.name.is_some() {
            return false;
        }
        let Some(waiting) = self.waiting.get_mut(&part.tool_id) else { return false };
        let (Some(&(turn, _)), Some(outcome)) = (waiting.last(), Outcome::of(part)) else {
            return false;
        };
        let (_, place) = waiting.remove(waiting.partition_point(|(earlier, _)| *earlier < turn));
        if let Turn::Assistant { calls, .. } = &mut self.turns[turn] {
            (calls[place].outcome, calls[place].is_answered) = (outcome, true);
        }
        true
    }

    fn call(&mut self, part: &Part) -> Call {
        let (mut id, mut spare) = (plain(part.tool_id.as_deref(), 40), self.ids.len());
        while !self.ids.insert(id.clone()) {
            (id, spare) = (format!("call_{spare}"), spare + 1);
        }
        let input = match part.input.as_str() {
            _ if part.input.is_null() => Json::of(&Members::new()),
            object if object.starts_with('{') => part.input.clone(),
            _ => Json::of(&Members::from([("input".to_owned(), part.input.clone())])),
        };
        let outcome = Outcome::of(part);
        Call {
            id,
            name: plain(part.name.as_deref(), 64),
            input,
            // A part that holds its result ends with that, and so does what it wants cached.
            cache: cache_control(part).filter(|_| outcome.is_none()),
            is_answered: outcome.is_some(),
            is_dormant: false,
            outcome: outcome.unwrap_or_else(Outcome::interrupted),
        }
    }
}

impl Said {
    fn of(part: Part) -> Option<Self> {
        if part.kind != PartKind::Reasoning {
            let Block { content, cache } = part.into();
            return Some(match content {
                Content::Text(text) => Self::Text(text, cache),
                file => Self::Text(file.as_text().to_owned(), cache),
            });
        }
        part.seal(REDACTED).map(Self::Redacted).or_else(|| {
            let signature = part.seal(SIGNATURE)?;
            Some(Self::Thought { text: part.content.unwrap_or_default(), signature })
        })
    }

    /// `None` for reasoning.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text, _) => Some(text),
            _ => None,
        }
    }
}

/// Both APIs limit ids and names to these characters.
fn plain(text: Option<&str>, most: usize) -> String {
    let text = text.filter(|text| !text.is_empty()).unwrap_or("tool");
    text.chars()
        .take(most)
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .collect()
}
