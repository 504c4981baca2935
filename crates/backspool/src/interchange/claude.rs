//! Claude.ai's `conversations.json`.

use serde::Deserialize;

use super::branches::{Node, Tree};
use crate::conversation::{NewMessage, Part, PartKind, blocks};
use crate::{Error, Json, JsonObject, Members, Result, Timestamp};

#[derive(Deserialize)]
struct Export {
    uuid: Option<String>,
    name: Option<String>,
    current_leaf_message_uuid: Option<String>,
    chat_messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    uuid: Option<String>,
    parent_message_uuid: Option<String>,
    sender: String,
    created_at: Option<String>,
    text: Option<String>,
    content: Option<Vec<Members>>,
    attachments: Option<Vec<Json>>,
    files: Option<Vec<Json>>,
}

pub fn read(text: &str) -> Result<Tree> {
    let export: Export =
        serde_json::from_str(text).map_err(|error| Error::invalid(error.to_string()))?;
    let mut nodes: Vec<Node> = Vec::new();
    for message in &export.chat_messages {
        let id = message.uuid.clone().unwrap_or_else(|| nodes.len().to_string());
        // Older exports have no branches, and name no parents.
        let parent = message.parent_message_uuid.clone().or_else(|| Some(nodes.last()?.id.clone()));
        nodes.push(Node { message: Some(JsonObject::encode(&message.convert(&id))?), id, parent });
    }
    let title = export.name.unwrap_or_default();
    Ok(Tree {
        source: "claude",
        id: export.uuid,
        title,
        nodes,
        may_grow: false,
        current: export.current_leaf_message_uuid,
    })
}

impl Message {
    fn convert(&self, id: &str) -> NewMessage {
        let mut parts: Vec<Part> = Vec::new();
        for part in self.content.iter().flatten().map(blocks::block) {
            // A result may not name its call, and then answers the first that is waiting.
            let answers = |call: &&mut Part| {
                call.is_pending() && (part.tool_id.is_none() || call.tool_id == part.tool_id)
            };
            match parts
                .iter_mut()
                .find(answers)
                .filter(|_| part.kind == PartKind::Tool && part.name.is_none())
            {
                Some(call) => (call.result, call.error) = (part.result, part.error),
                None => parts.push(part),
            }
        }
        let text = match &parts[..] {
            [] => Some(self.text.clone().unwrap_or_default()),
            [Part { kind: PartKind::Text, content, .. }] => content.clone(),
            _ => None,
        };
        let time = self.created_at.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
        let lists = [("attachments", &self.attachments), ("files", &self.files)];
        let lists = lists
            .into_iter()
            .filter(|(_, list)| list.as_ref().is_some_and(|list| !list.is_empty()));
        NewMessage {
            id: id.to_owned(),
            role: if self.sender == "human" { "user".to_owned() } else { self.sender.clone() },
            parts: text.is_none().then_some(parts),
            content: text.as_ref().map(Json::of).unwrap_or_default(),
            timestamp: time.map(|time| Json::of(&time.as_millisecond())).unwrap_or_default(),
            extra: lists.map(|(name, list)| (name.to_owned(), Json::of(list))).collect(),
            ..NewMessage::default()
        }
    }
}
