//! ChatGPT's `conversations.json`. Almost any member may be absent or null.

use indexmap::IndexMap;
use serde::Deserialize;

use super::branches::{Node, Tree};
use crate::conversation::{NewMessage, Part};
use crate::{Error, Json, JsonObject, Members, Result};

#[derive(Deserialize)]
struct Export {
    id: Option<String>,
    conversation_id: Option<String>,
    title: Option<String>,
    create_time: Option<f64>,
    current_node: Option<String>,
    mapping: Option<IndexMap<String, Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    parent: Option<String>,
    message: Option<Message>,
}

#[derive(Deserialize)]
struct Message {
    author: Option<Author>,
    create_time: Option<f64>,
    recipient: Option<String>,
    content: Option<Members>,
    metadata: Option<Members>,
}

#[derive(Deserialize)]
struct Author {
    role: Option<String>,
    name: Option<String>,
}

pub fn read(text: &str) -> Result<Tree> {
    let export: Export =
        serde_json::from_str(text).map_err(|error| Error::invalid(error.to_string()))?;
    let mapping = export.mapping.unwrap_or_default();
    let mut entries: Vec<(&String, &Entry)> = mapping.iter().collect();
    let time = |entry: &Entry| {
        entry.message.as_ref().and_then(|message| message.create_time).unwrap_or(0.0)
    };
    entries.sort_by(|(_, a), (_, b)| time(a).total_cmp(&time(b)));
    let node = |(id, entry): (&String, &Entry)| {
        let is_call = |parent: &&String| {
            mapping.get(*parent).and_then(|above| above.message.as_ref()?.tool()).is_some()
        };
        let message = entry
            .message
            .as_ref()
            .and_then(|message| message.convert(id, entry.parent.as_ref().filter(is_call)));
        Ok(Node {
            id: id.clone(),
            parent: entry.parent.clone(),
            message: message.as_ref().map(JsonObject::encode).transpose()?,
        })
    };
    Ok(Tree {
        source: "chatgpt",
        id: export
            .conversation_id
            .or(export.id)
            .or(export.create_time.map(|time| time.to_string())),
        title: export.title.unwrap_or_default(),
        nodes: entries.into_iter().map(node).collect::<Result<_>>()?,
        may_grow: false,
        current: export.current_node,
    })
}

impl Message {
    fn tool(&self) -> Option<&str> {
        self.recipient.as_deref().filter(|recipient| *recipient != "all")
    }

    /// `None` for one that is hidden or empty. `call` is the id of the tool call before it.
    fn convert(&self, id: &str, call: Option<&String>) -> Option<NewMessage> {
        let (author, content) = (self.author.as_ref()?, self.content.as_ref()?);
        let detail = |name: &str| {
            self.metadata.as_ref()?.get(name).filter(|value| !value.is_null()).cloned()
        };
        let listed =
            |name: &str| content.get(name).and_then(Json::decode::<Vec<Json>>).unwrap_or_default();
        let words_of = |json: &Json, name: &str| {
            json.decode().or_else(|| json.decode::<Members>()?.get(name)?.decode())
        };
        let (mut texts, mut attachments) = (Vec::<String>::new(), Vec::new());
        for part in listed("parts").into_iter().filter(|part| !part.is_null()) {
            match words_of(&part, "text") {
                Some(text) => texts.push(text),
                None => attachments.push(part),
            }
        }
        texts.extend(listed("thoughts").iter().filter_map(|thought| words_of(thought, "content")));
        texts.extend(
            ["text", "result", "content"].iter().filter_map(|name| content.get(*name)?.decode()),
        );
        attachments.extend(
            detail("attachments")
                .and_then(|files| files.decode::<Vec<Json>>())
                .into_iter()
                .flatten(),
        );
        let text = texts.join("\n\n");
        let is_hidden = detail("is_visually_hidden_from_conversation")
            .and_then(|hidden| hidden.decode())
            == Some(true);
        if is_hidden || text.trim().is_empty() && attachments.is_empty() {
            return None;
        }

        let role = author.role.clone()?;
        let is_thought = content
            .get("content_type")
            .is_some_and(|kind| ["thoughts", "reasoning_recap"].contains(&&*kind.to_text()));
        let (content, part) = match self.tool().filter(|_| role == "assistant") {
            Some(tool) => (
                Json::default(),
                Some(Part::tool(id, tool, text.parse().unwrap_or_else(|_| Json::of(&text)))),
            ),
            None if is_thought => (Json::default(), Some(Part::reasoning(text))),
            None => (Json::of(&text), None),
        };
        let extra = [
            ("name", author.name.as_ref().map(Json::of)),
            ("tool_call_id", call.filter(|_| role == "tool").map(Json::of)),
            ("model", detail("model_slug")),
            ("attachments", (!attachments.is_empty()).then(|| Json::of(&attachments))),
        ];
        Some(NewMessage {
            id: id.to_owned(),
            role,
            content,
            parts: part.map(|part| vec![part]),
            timestamp: self
                .create_time
                .map(|seconds| Json::of(&((seconds * 1000.0).round() as i64)))
                .unwrap_or_default(),
            extra: extra
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
            ..NewMessage::default()
        })
    }
}
