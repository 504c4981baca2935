use serde_json::{Value, json};

use super::ModelContext;
use super::content::{Block, Content};
use super::turns::{Call, Said, Turn};
use crate::Json;

pub fn render(turns: &[Turn]) -> ModelContext {
    let mut messages = Vec::new();
    for turn in turns {
        match turn {
            Turn::System(blocks) => {
                messages.push(json!({"role": "system", "content": joined(blocks)}))
            }
            Turn::User(blocks) => {
                messages.push(json!({"role": "user", "content": user_content(blocks)}))
            }
            Turn::Assistant { said, calls } => {
                let text: Vec<&str> = said.iter().filter_map(Said::text).collect();
                let content = (!text.is_empty()).then(|| text.join("\n\n"));
                let mut message = json!({"role": "assistant", "content": content});
                if !calls.is_empty() {
                    message["tool_calls"] = calls.iter().map(call).collect();
                }
                messages.push(message);
                messages.extend(calls.iter().map(result));
                messages.extend(returned_files(calls));
            }
        }
    }
    ModelContext { system: None, messages: messages.iter().map(Json::of).collect() }
}

fn joined(blocks: &[Block]) -> String {
    blocks.iter().map(|block| block.content.as_text()).collect::<Vec<_>>().join("\n\n")
}

/// Plain text where that is all there is, since not every compatible server takes a list.
fn user_content(blocks: &[Block]) -> Value {
    match blocks.iter().any(|block| is_file(&block.content)) {
        true => blocks.iter().map(|block| part(&block.content)).collect(),
        false => joined(blocks).into(),
    }
}

/// The API takes no PDF by its URL.
fn is_file(content: &Content) -> bool {
    !matches!(content, Content::Text(_) | Content::PdfUrl(_))
}

fn part(content: &Content) -> Value {
    let image = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    match content {
        Content::Text(text) | Content::PdfUrl(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, base64 } => {
            image(&format!("data:{media_type};base64,{base64}"))
        }
        Content::ImageUrl(url) => image(url),
        Content::Pdf { name, base64 } => {
            let data = format!("data:application/pdf;base64,{base64}");
            json!({"type": "file", "file": {"filename": name, "file_data": data}})
        }
    }
}

fn call(call: &Call) -> Value {
    let function = json!({"name": call.name, "arguments": call.input.as_str()});
    json!({"id": call.id, "type": "function", "function": function})
}

fn result(Call { id, outcome, .. }: &Call) -> Value {
    let content = format!("{}{}", if outcome.failed { "Error: " } else { "" }, outcome.text());
    json!({"role": "tool", "tool_call_id": id, "content": content})
}

/// A tool's message holds only text, so its files follow in a user's.
fn returned_files(calls: &[Call]) -> Option<Value> {
    let mut parts = Vec::new();
    for call in calls {
        for file in call.outcome.contents.iter().filter(|content| is_file(content)) {
            let source = format!("[From the tool call {}:]", call.id);
            parts.extend([part(&Content::Text(source)), part(file)]);
        }
    }
    (!parts.is_empty()).then(|| json!({"role": "user", "content": parts}))
}
