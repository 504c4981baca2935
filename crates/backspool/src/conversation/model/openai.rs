use serde_json::{Value, json};

use super::ModelContext;
use super::turns::{Call, Content, Turn};
use crate::Json;

pub fn render(turns: &[Turn]) -> ModelContext {
    let mut messages = Vec::new();
    for turn in turns {
        match turn {
            Turn::System(text) => messages.push(json!({"role": "system", "content": text})),
            Turn::User(contents) => {
                messages.push(json!({"role": "user", "content": user_content(contents)}))
            }
            Turn::Assistant { text, calls, .. } => {
                let mut message = json!({"role": "assistant", "content": (!text.is_empty()).then(|| text.join("\n\n"))});
                if !calls.is_empty() {
                    message["tool_calls"] = calls.iter().map(call).collect();
                }
                messages.push(message);
                messages.extend(calls.iter().map(result));
            }
        }
    }
    ModelContext { system: None, messages: messages.iter().map(Json::of).collect() }
}

/// Plain text where that is all there is, since not every compatible server takes a list.
fn user_content(contents: &[Content]) -> Value {
    if contents.iter().all(|content| matches!(content, Content::Text(_))) {
        return contents.iter().map(Content::as_text).collect::<Vec<_>>().join("\n\n").into();
    }
    let image = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    let part = |content: &Content| match content {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, base64 } => {
            image(&format!("data:{media_type};base64,{base64}"))
        }
        Content::ImageUrl(url) => image(url),
        Content::Pdf { name, base64 } => {
            json!({"type": "file", "file": {"filename": name, "file_data": format!("data:application/pdf;base64,{base64}")}})
        }
    };
    contents.iter().map(part).collect()
}

fn call(call: &Call) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.input.as_str()}})
}

fn result(call: &Call) -> Value {
    let (text, failed) = call.outcome();
    json!({"role": "tool", "tool_call_id": call.id, "content": format!("{}{text}", if failed { "Error: " } else { "" })})
}
