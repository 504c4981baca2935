use serde::{Serialize, Serializer};

use super::{Part, PartKind, Status, Step, Usage};
use crate::open_struct::open_struct;
use crate::{Item, Json, Members, Result, json};

open_struct! {
    /// A message to add. Members that are not named here, such as `tool_calls`, are kept too.
    pub struct NewMessage {
        /// Made up if it is not given.
        "id" id: String,
        /// `system`, `developer`, `user`, `assistant` or `tool`.
        "role" role: String,
    } optional {
        /// Text, or a list of blocks as OpenAI or Anthropic has them.
        "content" content: Json,
        /// In place of `content`.
        "parts" parts: Option<Vec<Part>>,
        /// Steps that it has already.
        "steps" steps: Vec<Step>,
        /// The default is now, in milliseconds since 1970.
        "timestamp" timestamp: Json,
        /// The default is that of its last step.
        "status" status: Option<Status>,
    }
}

/// A stored message, with its steps.
///
/// An application may have saved any JSON object as a message, so its members are untyped. It
/// serialises as that object, and if it has steps or was added piece by piece, with `steps`,
/// `status`, `usage` and `finishReason` worked out.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// As they were stored.
    pub members: Members,
    /// In order.
    pub steps: Vec<Step>,
    /// Whether it was added by itself, rather than saved as part of a whole list.
    pub(crate) was_added: bool,
}

impl NewMessage {
    /// A message that is only text.
    pub fn new(role: &str, text: &str) -> Self {
        Self { role: role.to_owned(), content: Json::of(&text), ..Self::default() }
    }
}

impl From<Members> for Message {
    fn from(members: Members) -> Self {
        Self { members, steps: Vec::new(), was_added: false }
    }
}

impl Message {
    pub(crate) fn from_item(item: &Item) -> Result<Self> {
        Ok(Self { was_added: !item.key().is_empty(), ..json::read::<Members>(item)?.into() })
    }

    /// One member, if it is there and is a `T`.
    pub fn get<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.members.get(name)?.decode()
    }

    /// Its id as text, or nothing if it has none.
    pub fn id(&self) -> String {
        self.members.get("id").map(Json::to_text).unwrap_or_default()
    }

    /// Its role, or nothing if it has none.
    pub fn role(&self) -> String {
        self.get("role").unwrap_or_default()
    }

    /// Its own parts, whichever way they were written, and then those of its steps.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = super::blocks::own_parts(self);
        parts.extend(self.steps.iter().flat_map(|step| step.parts.iter().cloned()));
        parts
    }

    /// Its text parts, as paragraphs.
    pub fn text(&self) -> String {
        let texts = self.parts().into_iter().filter(|part| part.kind == PartKind::Text);
        texts.filter_map(|part| part.content).collect::<Vec<_>>().join("\n\n")
    }

    /// Whether a person said it. Anthropic's API also gives tools' results the role `user`.
    pub fn is_request(&self) -> bool {
        self.role() == "user" && !self.answers_a_tool()
    }

    pub(crate) fn answers_a_tool(&self) -> bool {
        self.role() != "assistant" && self.parts().iter().any(|part| part.kind == PartKind::Tool)
    }

    /// The one that it was given, until its steps say more.
    pub fn status(&self) -> Status {
        match (self.get("status"), self.steps.last()) {
            (None, None) => Status::Completed,
            (None, Some(last)) => last.status,
            (Some(Status::Active), Some(last)) if last.ends_turn() => last.status,
            (Some(given), _) => given,
        }
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            members: &'a Members,
            #[serde(skip_serializing_if = "Option::is_none")]
            steps: Option<&'a [Step]>,
        }
        if self.steps.is_empty() && !self.was_added {
            return self.members.serialize(serializer);
        }
        let mut members = self.members.clone();
        if let Some(last) = self.steps.last() {
            // One that was read and saved back whole has the sum as it was then.
            let was_saved_back = members.shift_remove("steps").is_some();
            members.insert("status".into(), Json::of(&self.status()));
            if was_saved_back || members.get("usage").is_none_or(Json::is_null) {
                let usage = Usage::sum(self.steps.iter().flat_map(|step| &step.usage));
                members.extend(usage.map(|sum| ("usage".into(), Json::of(&sum))));
            }
            if let Some(reason) = &last.finish_reason {
                members.entry("finishReason".into()).or_insert_with(|| Json::of(reason));
            }
        }
        members.entry("status".into()).or_insert_with(|| Json::of(&Status::Completed));
        let steps = (!members.contains_key("steps")).then_some(&self.steps[..]);
        Whole { members: &members, steps }.serialize(serializer)
    }
}
