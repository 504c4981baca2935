//! A list of messages, bare or in the body of a request to a model.

use serde::Deserialize;

use crate::{Error, Json, JsonObject, Members, Result};

#[derive(Deserialize)]
struct Request {
    messages: Vec<JsonObject>,
    #[serde(default)]
    system: Json,
    #[serde(default)]
    tools: Json,
}

/// A request's `system` becomes the first message, and its `tools` a member of the first message.
pub fn read(text: &str) -> Result<Vec<JsonObject>> {
    let invalid = |error: serde_json::Error| Error::invalid(error.to_string());
    if text.starts_with('[') {
        return serde_json::from_str(text).map_err(invalid);
    }
    let Request { mut messages, system, tools } = serde_json::from_str(text).map_err(invalid)?;
    if !system.to_text().is_empty() {
        let members = [("role".into(), Json::of(&"system")), ("content".into(), system)];
        messages.insert(0, JsonObject::encode(&Members::from(members))?);
    }
    if let Some(first) = messages.first_mut().filter(|_| !tools.is_null()) {
        let mut members: Members = first.decode()?;
        members.entry("tools".into()).or_insert(tools);
        *first = JsonObject::encode(&members)?;
    }
    Ok(messages)
}
