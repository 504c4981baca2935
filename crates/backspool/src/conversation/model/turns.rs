//! What both APIs demand, done once: every tool call is answered right after it is made, no result
//! lacks its call, ids are plain and unique, and nothing is empty.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::conversation::blocks::{self, URL};
use crate::conversation::{Message, Part, PartKind};
use crate::{Json, Members};

/// The image types that both APIs take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub enum Turn {
    System(String),
    User(Vec<Content>),
    Assistant { thoughts: Vec<Thought>, text: Vec<String>, calls: Vec<Call> },
}

pub enum Content {
    Text(String),
    Image { media_type: String, base64: String },
    ImageUrl(String),
    Pdf { name: String, base64: String },
}

/// Reasoning that Anthropic has signed, and so wants back. Any other is left out.
pub struct Thought {
    pub text: String,
    pub signature: String,
}

pub struct Call {
    pub id: String,
    given_id: Option<String>,
    pub name: String,
    pub input: Json,
    /// Its text, and whether it is an error.
    outcome: Option<(String, bool)>,
}

#[derive(Default)]
pub struct Turns {
    turns: Vec<Turn>,
    ids: HashSet<String>,
}

impl Turns {
    /// `addition` is text to put at the message's end.
    pub fn add_message(&mut self, message: &Message, addition: Option<&str>) {
        let role = message.role();
        self.add(&role, blocks::own_parts(message).into_iter().chain(addition.map(Part::text)));
        message.steps.iter().for_each(|step| self.add(&role, step.parts.iter().cloned()));
    }

    pub fn add(&mut self, role: &str, parts: impl IntoIterator<Item = Part>) {
        let parts = parts.into_iter().filter(|part| {
            !part.is_prose() || part.content.as_ref().is_some_and(|text| !text.trim().is_empty())
        });
        if role == "assistant" {
            return self.add_assistant(parts);
        }
        let parts: Vec<Part> = parts.filter(|part| !self.answer(part)).collect();
        let contents: Vec<Content> = parts.into_iter().map(content).collect();
        match role {
            _ if contents.is_empty() => {}
            "system" | "developer" => self.turns.push(Turn::System(
                contents.iter().map(Content::as_text).collect::<Vec<_>>().join("\n\n"),
            )),
            _ => self.turns.push(Turn::User(contents)),
        }
    }

    pub fn finish(mut self) -> Vec<Turn> {
        self.turns.retain(|turn| !matches!(turn, Turn::Assistant { text, calls, .. } if text.is_empty() && calls.is_empty()));
        self.turns
    }

    fn add_assistant(&mut self, parts: impl Iterator<Item = Part>) {
        let mut is_open = false;
        for part in parts {
            if self.answer(&part) {
                continue;
            }
            let call = part
                .name
                .is_some()
                .then(|| self.call(&part))
                .filter(|_| part.kind == PartKind::Tool);
            // What is said after a call was said knowing its result, so it is another turn.
            let follows_a_call = matches!(self.turns.last(), Some(Turn::Assistant { calls, .. }) if calls.iter().any(|call| call.outcome.is_some()));
            if !std::mem::replace(&mut is_open, true) || follows_a_call && call.is_none() {
                self.turns.push(Turn::Assistant {
                    thoughts: Vec::new(),
                    text: Vec::new(),
                    calls: Vec::new(),
                });
            }
            let Some(Turn::Assistant { thoughts, text, calls }) = self.turns.last_mut() else {
                continue;
            };
            match (call, part.kind) {
                (Some(call), _) => calls.push(call),
                (None, PartKind::Reasoning) => {
                    let signature = part.extra.get("signature").and_then(Json::decode);
                    thoughts.extend(
                        part.content
                            .zip(signature)
                            .map(|(text, signature)| Thought { text, signature }),
                    );
                }
                (None, _) => text.push(content(part).as_text().to_owned()),
            }
        }
    }

    /// Gives a result to the nearest call that waits for it, and says whether there was one.
    fn answer(&mut self, part: &Part) -> bool {
        if part.kind != PartKind::Tool || part.name.is_some() {
            return false;
        }
        let mut calls = self.turns.iter_mut().rev().take(64).flat_map(|turn| match turn {
            Turn::Assistant { calls, .. } => &mut calls[..],
            _ => &mut [],
        });
        let waiting = calls.find(|call| call.outcome.is_none() && call.given_id == part.tool_id);
        waiting.map(|call| call.outcome = outcome(part)).is_some()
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
        Call {
            id,
            given_id: part.tool_id.clone(),
            name: plain(part.name.as_deref(), 64),
            input,
            outcome: outcome(part),
        }
    }
}

impl Call {
    /// Its text, and whether it is an error.
    pub fn outcome(&self) -> (&str, bool) {
        self.outcome
            .as_ref()
            .map_or(("The call was interrupted, and has no result.", true), |(text, failed)| {
                (text, *failed)
            })
    }
}

impl Content {
    /// For where only text may stand.
    pub fn as_text(&self) -> &str {
        match self {
            Self::Text(text) | Self::ImageUrl(text) => text,
            Self::Image { .. } => "[An image]",
            Self::Pdf { .. } => "[A PDF file]",
        }
    }
}

fn outcome(part: &Part) -> Option<(String, bool)> {
    let failed = !part.error.is_null();
    let json = if failed { &part.error } else { &part.result };
    let blocks = json.decode::<Vec<Members>>().filter(|blocks| {
        !blocks.is_empty() && blocks.iter().all(|block| block.contains_key("type"))
    });
    let texts = blocks.map(|blocks| {
        blocks
            .iter()
            .map(|block| content(blocks::block(block)).as_text().to_owned())
            .collect::<Vec<_>>()
    });
    (!json.is_absent())
        .then(|| (texts.map_or_else(|| json.to_text(), |texts| texts.join("\n")), failed))
}

fn content(part: Part) -> Content {
    let name = part.relative_path.clone().unwrap_or_else(|| "attachment".to_owned());
    let url = part.extra.get(URL).and_then(Json::decode);
    match (part.kind, part.media_type.as_deref(), part.base64.clone()) {
        (PartKind::Text | PartKind::Reasoning, ..) => {
            Content::Text(part.content.unwrap_or_default())
        }
        (PartKind::Error, ..) => Content::Text(format!("[Error: {}]", part.error.to_text())),
        (PartKind::Tool, ..) => {
            Content::Text(format!("[A tool's result: {}]", outcome(&part).unwrap_or_default().0))
        }
        (PartKind::File, Some(image), Some(base64)) if IMAGES.contains(&image) => {
            Content::Image { media_type: image.to_owned(), base64 }
        }
        (PartKind::File, Some("application/pdf"), Some(base64)) => Content::Pdf { name, base64 },
        (PartKind::File, _, base64) => {
            let text = base64
                .and_then(|base64| String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok());
            let described = text.map_or_else(
                || format!("[The file {name}]"),
                |text| format!("[The file {name}:]\n{text}"),
            );
            url.map_or(Content::Text(described), Content::ImageUrl)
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
