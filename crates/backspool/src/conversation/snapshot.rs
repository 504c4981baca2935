//! The `context_snapshot` that a client sends with a version. Most of it repeats the version's
//! slots, so those members are cut out of its text when it is stored, and put back when it is read.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Context;
use crate::{JsonObject, Result};

/// The members that may repeat a slot.
#[derive(Default, Deserialize)]
struct Members<'a> {
    #[serde(borrow)]
    messages: Option<&'a RawValue>,
    #[serde(borrow, rename = "chatContext")]
    chat_context: Option<&'a RawValue>,
    #[serde(borrow)]
    current_blog: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Filling {
    Messages,
    ChatMessages,
    Document,
}

/// Where a member was cut out of the remainder, and what goes there.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Gap(usize, Filling);

pub struct Snapshot {
    pub messages: Option<Vec<JsonObject>>,
    pub chat_messages: Option<Vec<JsonObject>>,
    pub remainder: String,
    pub gaps: Vec<Gap>,
}

impl Snapshot {
    /// A member of an unexpected shape is nothing to the version, and stays in the remainder.
    pub fn take_apart(snapshot: &JsonObject, document: &str) -> Result<Self> {
        let members: Members =
            snapshot.decode().map_err(|error| error.context("context_snapshot"))?;
        let list =
            |raw: Option<&RawValue>| serde_json::from_str::<Vec<JsonObject>>(raw?.get()).ok();
        let (messages, chat_messages) = (list(members.messages), list(members.chat_context));
        let is_document = |raw: &&RawValue| {
            serde_json::from_str::<String>(raw.get()).is_ok_and(|text| text == document)
        };
        let cuts = [
            (members.messages.filter(|_| messages.is_some()), Filling::Messages),
            (members.chat_context.filter(|_| chat_messages.is_some()), Filling::ChatMessages),
            (members.current_blog.filter(is_document), Filling::Document),
        ];
        let mut cuts: Vec<_> =
            cuts.into_iter().filter_map(|(raw, filling)| Some((raw?.get(), filling))).collect();
        cuts.sort_by_key(|(member, _)| member.as_ptr());

        let (text, mut kept_from) = (snapshot.as_str(), 0);
        let (mut remainder, mut gaps) = (String::new(), Vec::new());
        for (member, filling) in cuts {
            // A borrowed raw value is a slice of the text that was parsed.
            let start = member.as_ptr().addr() - text.as_ptr().addr();
            remainder.push_str(&text[kept_from..start]);
            gaps.push(Gap(remainder.len(), filling));
            kept_from = start + member.len();
        }
        remainder.push_str(&text[kept_from..]);
        Ok(Self { messages, chat_messages, remainder, gaps })
    }
}

pub fn put_together(mut remainder: String, gaps: &[Gap], context: &Context) -> Result<JsonObject> {
    for &Gap(at, filling) in gaps.iter().rev() {
        let member = match filling {
            Filling::Messages => serde_json::to_string(&context.messages),
            Filling::ChatMessages => serde_json::to_string(&context.chat_messages),
            Filling::Document => serde_json::to_string(context.document.as_deref().unwrap_or("")),
        };
        remainder.insert_str(at, &member.expect("text and JSON objects serialise"));
    }
    remainder.parse()
}
