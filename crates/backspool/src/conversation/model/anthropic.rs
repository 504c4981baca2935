use serde::Serialize;
use serde_json::json;

use super::ModelContext;
use super::turns::{Call, Content, Turn};
use crate::Json;

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: Vec<Json>,
}

pub fn render(turns: &[Turn]) -> ModelContext {
    let (mut system, mut messages) = (Vec::new(), Vec::<Message>::new());
    for (place, turn) in turns.iter().enumerate() {
        let has_begun = !messages.is_empty();
        // Roles must alternate.
        let mut say = |role, blocks: Vec<Json>| match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(blocks),
            _ => messages.extend((!blocks.is_empty()).then_some(Message { role, content: blocks })),
        };
        match turn {
            Turn::System(words) if !has_begun => system.push(words.as_str()),
            // Moving a later one to the top would change what has been cached.
            Turn::System(words) => say("user", vec![text(words)]),
            Turn::User(contents) => say("user", contents.iter().map(block).collect()),
            Turn::Assistant { thoughts, text: texts, calls } => {
                if !has_begun {
                    say("user", vec![text("(The conversation begins.)")]);
                }
                let thinking = thoughts.iter().map(|thought| Json::of(&json!({"type": "thinking", "thinking": thought.text, "signature": thought.signature})));
                // The API refuses a last message of the assistant's that ends in white space.
                let is_last = place + 1 == turns.len() && calls.is_empty();
                let texts =
                    texts.iter().map(|words| text(if is_last { words.trim_end() } else { words }));
                say("assistant", thinking.chain(texts).chain(calls.iter().map(tool_use)).collect());
                say("user", calls.iter().map(tool_result).collect());
            }
        }
    }
    ModelContext {
        system: (!system.is_empty()).then(|| system.join("\n\n")),
        messages: messages.iter().map(Json::of).collect(),
    }
}

fn text(text: &str) -> Json {
    Json::of(&json!({"type": "text", "text": text}))
}

fn block(content: &Content) -> Json {
    let embedded = |kind: &str, media_type: &str, data: &str| json!({"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}});
    Json::of(&match content {
        Content::Text(words) => return text(words),
        Content::Image { media_type, base64 } => embedded("image", media_type, base64),
        Content::ImageUrl(url) => json!({"type": "image", "source": {"type": "url", "url": url}}),
        Content::Pdf { base64, .. } => embedded("document", "application/pdf", base64),
    })
}

fn tool_use(Call { id, name, input, .. }: &Call) -> Json {
    // A struct, so that the input's numbers pass through as they were written.
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "tool_use")]
    struct ToolUse<'a> {
        id: &'a str,
        name: &'a str,
        input: &'a Json,
    }
    Json::of(&ToolUse { id, name, input })
}

fn tool_result(call: &Call) -> Json {
    let (text, failed) = call.outcome();
    let content = if text.is_empty() { "(No output.)" } else { text };
    Json::of(
        &json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": failed}),
    )
}
