use serde::Serialize;
use serde_json::{Value, json};

use super::ModelContext;
use super::content::{self, Content, Outcome};
use super::turns::{Call, Said, Turn};
use crate::Json;
use crate::conversation::blocks::PDF;

/// The API refuses a request with more blocks than this that have a `cache_control`.
const CACHE_POINTS: usize = 4;

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: Vec<Block>,
}

#[derive(Serialize)]
struct Block {
    #[serde(flatten)]
    members: Value,
    /// Apart from the others, so that its numbers pass through as they were written.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Json>,
}

pub fn render(turns: &[Turn]) -> ModelContext {
    let (mut system, mut messages) = (Vec::new(), Vec::<Message>::new());
    for (place, turn) in turns.iter().enumerate() {
        let has_begun = !messages.is_empty();
        // Roles must alternate.
        let mut say = |role, blocks: Vec<Block>| match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(blocks),
            _ => messages.extend((!blocks.is_empty()).then_some(Message { role, content: blocks })),
        };
        match turn {
            Turn::System(blocks) if !has_begun => system.extend(
                blocks.iter().map(|one| block(text(one.content.as_text()), one.cache.as_ref())),
            ),
            // Moving a later system message to the top would change what has been cached.
            Turn::System(blocks) | Turn::User(blocks) => {
                say("user", blocks.iter().map(user_block).collect())
            }
            Turn::Assistant { said, calls } => {
                if !has_begun {
                    say("user", vec![block(text("(The conversation begins.)"), None)]);
                }
                let ends_all = place + 1 == turns.len() && calls.is_empty();
                let blocks = (1..)
                    .zip(said)
                    .map(|(nth, one)| said_block(one, ends_all && nth == said.len()));
                say("assistant", blocks.chain(calls.iter().map(tool_use)).collect());
                say("user", calls.iter().map(tool_result).collect());
            }
        }
    }
    let blocks = system.iter_mut().chain(messages.iter_mut().flat_map(|one| &mut one.content));
    let cached = blocks.filter(|block| block.cache_control.is_some());
    cached.rev().skip(CACHE_POINTS).for_each(|block| block.cache_control = None);
    ModelContext {
        system: system_prompt(&system),
        messages: messages.iter().map(Json::of).collect(),
    }
}

/// Plain text, unless part of it is to be cached.
fn system_prompt(blocks: &[Block]) -> Option<Json> {
    if blocks.iter().any(|block| block.cache_control.is_some()) {
        return Some(Json::of(&blocks));
    }
    let texts: Vec<&str> =
        blocks.iter().filter_map(|block| block.members["text"].as_str()).collect();
    (!texts.is_empty()).then(|| Json::of(&texts.join("\n\n")))
}

fn block(members: Value, cache: Option<&Json>) -> Block {
    Block { members, input: None, cache_control: cache.cloned() }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn user_block(one: &content::Block) -> Block {
    block(members(&one.content), one.cache.as_ref())
}

fn members(content: &Content) -> Value {
    let embedded = |kind: &str, media_type: &str, data: &str| json!({"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}});
    let linked =
        |kind: &str, url: &str| json!({"type": kind, "source": {"type": "url", "url": url}});
    match content {
        Content::Text(words) => text(words),
        Content::Image { media_type, base64 } => embedded("image", media_type, base64),
        Content::ImageUrl(url) => linked("image", url),
        Content::Pdf { base64, .. } => embedded("document", PDF, base64),
        Content::PdfUrl(url) => linked("document", url),
    }
}

fn said_block(said: &Said, is_last: bool) -> Block {
    match said {
        // The API refuses a last message of the assistant's that ends in white space.
        Said::Text(words, cache) => {
            block(text(if is_last { words.trim_end() } else { words }), cache.as_ref())
        }
        Said::Thought { text, signature } => {
            block(json!({"type": "thinking", "thinking": text, "signature": signature}), None)
        }
        Said::Redacted(data) => block(json!({"type": "redacted_thinking", "data": data}), None),
    }
}

fn tool_use(Call { id, name, input, cache, .. }: &Call) -> Block {
    let members = json!({"type": "tool_use", "id": id, "name": name});
    Block { input: Some(input.clone()), ..block(members, cache.as_ref()) }
}

fn tool_result(Call { id, outcome, .. }: &Call) -> Block {
    let Outcome { contents, failed, cache } = outcome;
    let content: Value = match outcome.text() {
        _ if !contents.iter().all(Content::is_text) => {
            contents.iter().filter(|one| !one.as_text().trim().is_empty()).map(members).collect()
        }
        text if text.is_empty() => "(No output.)".into(),
        text => text.into(),
    };
    let members =
        json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed});
    block(members, cache.as_ref())
}
