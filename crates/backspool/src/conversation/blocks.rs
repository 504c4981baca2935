//! Reads the content of a message as parts, whether it is in our shape, OpenAI's or Anthropic's.

use super::{Message, Part, PartKind, Step};
use crate::{Json, Members};

/// The member of a file part that says where it is, if it has no content.
pub const URL: &str = "url";
/// The member of a reasoning part by which Anthropic knows it as its own.
pub const SIGNATURE: &str = "signature";
/// The member of a reasoning part that holds it, if Anthropic has encrypted it.
pub const REDACTED: &str = "redactedData";
/// The member of any part that asks Anthropic to cache everything up to it.
pub const CACHE_CONTROL: &str = "cache_control";

/// The media type of an image that is known only by its URL.
pub const ANY_IMAGE: &str = "image/*";
pub const PDF: &str = "application/pdf";

pub fn own_parts(message: &Message) -> Vec<Part> {
    let mut parts = listed_parts(message);
    if let Some(last) = parts.last_mut() {
        last.extra.extend(member(&message.members, CACHE_CONTROL));
    }
    parts
}

fn listed_parts(message: &Message) -> Vec<Part> {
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
    parts
        .extend(message.get::<Vec<Members>>("attachments").iter().flatten().filter_map(attachment));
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
        "thinking" | "reasoning" => {
            let thought = text("thinking").or(text("text"));
            let extra: Members = member(block, SIGNATURE).into_iter().collect();
            (thought.is_some() || !extra.is_empty())
                .then(|| Part { extra, ..Part::reasoning(thought.unwrap_or_default()) })
        }
        "redacted_thinking" => {
            Some(Part { extra: [(REDACTED.into(), json("data"))].into(), ..Part::reasoning("") })
        }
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
        "image_url" | "input_image" => {
            inner("image_url", "url").or(text("image_url")).map(|url| linked_file(&url, ANY_IMAGE))
        }
        "file" => inner("file", "file_data")
            .as_deref()
            .and_then(embedded_file)
            .map(|file| Part { relative_path: inner("file", "filename"), ..file }),
        kind @ ("image" | "document") if inner("source", "type").as_deref() != Some("text") => {
            let media_type = if kind == "image" { ANY_IMAGE } else { PDF };
            // The second is how MCP's tools give one.
            let embedded = inner("source", "media_type").zip(inner("source", "data"));
            let embedded = embedded.or_else(|| text("mimeType").zip(text("data")));
            let linked = || inner("source", "url").map(|url| linked_file(&url, media_type));
            embedded.map(|(media_type, base64)| file(media_type, base64)).or_else(linked)
        }
        _ => None,
    };
    let mut part = known.unwrap_or_else(|| Part::text(Json::of(block).to_text()));
    part.extra.extend(member(block, CACHE_CONTROL));
    part
}

fn member(members: &Members, name: &str) -> Option<(String, Json)> {
    Some((name.to_owned(), members.get(name)?.clone()))
}

/// Claude.ai gives the text of what was pasted or uploaded, in place of the file.
fn attachment(attachment: &Members) -> Option<Part> {
    let text = |name: &str| Some(attachment.get(name)?.to_text()).filter(|text| !text.is_empty());
    Some(Part {
        kind: PartKind::File,
        relative_path: text("file_name"),
        ..Part::text(text("extracted_content")?)
    })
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

/// The file in a `data:` URL.
pub fn embedded_file(url: &str) -> Option<Part> {
    let (media_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some(file(media_type.into(), base64.into()))
}

fn linked_file(url: &str, media_type: &str) -> Part {
    embedded_file(url).unwrap_or_else(|| Part {
        kind: PartKind::File,
        media_type: Some(media_type.to_owned()),
        extra: [(URL.into(), Json::of(&url))].into(),
        ..Part::default()
    })
}
