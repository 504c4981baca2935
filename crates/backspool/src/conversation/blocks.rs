//! Reads the content of a message as parts, whether it is in our shape, OpenAI's or Anthropic's.

use super::{Message, Part, PartKind, Step};
use crate::{Json, Members};

/// The member of a file part that says where it is, if it has no content.
pub const URL: &str = "url";

pub fn own_parts(message: &Message) -> Vec<Part> {
    let content = message.members.get("content").cloned().unwrap_or_default();
    if message.role() == "tool" {
        return vec![outcome(message.get("tool_call_id"), content, false)];
    }
    let mut parts: Vec<Part> = match content.decode::<Vec<Members>>() {
        Some(blocks) => blocks.iter().map(block).collect(),
        None if content.is_null() => Vec::new(),
        None => vec![Part::text(content.to_text())],
    };
    let ours = |json: &Json| json.decode::<Part>().filter(|part| part.check().is_ok());
    let listed = message.get::<Vec<Json>>("parts").unwrap_or_default();
    parts.extend(
        listed.iter().filter_map(|json| ours(json).or_else(|| json.decode().as_ref().map(block))),
    );
    parts.extend(
        message.get::<Vec<Members>>("tool_calls").iter().flatten().filter_map(function_call),
    );
    // A client may have read a message with its steps, and saved it back whole.
    if message.steps.is_empty() {
        parts.extend(
            message.get::<Vec<Step>>("steps").into_iter().flatten().flat_map(|step| step.parts),
        );
    }
    parts
}

/// A block of an unknown type becomes text, so that nothing is dropped.
pub fn block(block: &Members) -> Part {
    let json = |name: &str| block.get(name).cloned().unwrap_or_default();
    let text = |name: &str| json(name).decode::<String>();
    let inner =
        |name: &str, member: &str| json(name).decode::<Members>()?.get(member)?.decode::<String>();
    let known = match text("type").unwrap_or_default().as_str() {
        "text" | "input_text" | "output_text" => text("text").map(Part::text),
        "refusal" => text("refusal").map(Part::text),
        "thinking" | "reasoning" => text("thinking").or(text("text")).map(|thought| Part {
            extra: block
                .get_key_value("signature")
                .map(|(key, value)| (key.clone(), value.clone()))
                .into_iter()
                .collect(),
            ..Part::reasoning(thought)
        }),
        "tool_use" => Some(Part::tool(
            text("id").unwrap_or_default(),
            text("name").unwrap_or_default(),
            json("input"),
        )),
        "tool_result" => Some(outcome(
            text("tool_use_id"),
            json("content"),
            json("is_error").decode() == Some(true),
        )),
        "image_url" => inner("image_url", "url").or(text("image_url")).as_deref().map(linked_file),
        "file" => inner("file", "file_data").as_deref().map(linked_file),
        "image" | "document" if inner("source", "type").as_deref() != Some("text") => {
            let embedded = || Some(file(inner("source", "media_type")?, inner("source", "data")?));
            embedded().or_else(|| inner("source", "url").as_deref().map(linked_file))
        }
        _ => None,
    };
    known.unwrap_or_else(|| Part::text(Json::of(block).to_text()))
}

fn function_call(call: &Members) -> Option<Part> {
    let function: Members = call.get("function")?.decode()?;
    let arguments = function.get("arguments").cloned().unwrap_or_default();
    let input =
        arguments.decode::<String>().and_then(|text| text.parse().ok()).unwrap_or(arguments);
    Some(Part::tool(call.get("id")?.to_text(), function.get("name")?.to_text(), input))
}

/// A tool part with no name: the outcome of a call that was made elsewhere.
fn outcome(tool_id: Option<String>, content: Json, failed: bool) -> Part {
    let content = if content.is_null() { Json::of(&"") } else { content };
    let (result, error) =
        if failed { (Json::default(), content) } else { (content, Json::default()) };
    Part { kind: PartKind::Tool, tool_id, result, error, ..Part::default() }
}

fn file(media_type: String, base64: String) -> Part {
    Part {
        kind: PartKind::File,
        media_type: Some(media_type),
        base64: Some(base64),
        ..Part::default()
    }
}

fn linked_file(url: &str) -> Part {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, base64)) => file(media_type.into(), base64.into()),
        None => Part {
            kind: PartKind::File,
            extra: [(URL.into(), Json::of(&url))].into(),
            ..Part::default()
        },
    }
}
