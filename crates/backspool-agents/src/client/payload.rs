//! A client's JSON, read leniently: a member that is missing or of another type is simply not there.

use backspool::conversation::{Part, Todo, TodoStatus};
use backspool::{Error, Json, JsonObject, Members, Result};

use crate::event::{Call, Effect, TodoChange};

#[derive(Default)]
pub struct Payload(Members);

impl Payload {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let members = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        // The parser's own message would quote the input.
        members.map(Self).map_err(|_| Error::invalid("the hook's input is not a JSON object"))
    }

    pub fn event_name(&self) -> String {
        self.text("hook_event_name").unwrap_or_default()
    }

    pub fn json(&self, name: &str) -> Json {
        self.0.get(name).cloned().unwrap_or_default()
    }

    /// `None` if it is empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(Json::to_text).filter(|text| !text.is_empty())
    }

    pub fn object(&self, name: &str) -> Self {
        Self(self.0.get(name).and_then(Json::decode).unwrap_or_default())
    }

    pub fn objects(&self, name: &str) -> Option<Vec<Self>> {
        Some(self.0.get(name)?.decode::<Vec<Members>>()?.into_iter().map(Self).collect())
    }

    /// Those of `names` that it has.
    pub fn pick(&self, names: &[&str]) -> Members {
        names
            .iter()
            .filter_map(|name| self.0.get_key_value(*name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// The call of a tool event. `editing` tools name what they change, and `harmless` ones change
    /// nothing, or do so through calls of their own.
    pub fn call(&self, editing: &[&str], harmless: &[&str]) -> Call {
        let (name, input) =
            (self.text("tool_name").unwrap_or_default(), self.shallow("tool_input"));
        // With no id, the input is all that the beginning and the end of a call have in common.
        let id = self.text("tool_use_id").unwrap_or_else(|| {
            format!("call_{:x}", xxhash_rust::xxh3::xxh3_64(input.as_str().as_bytes()))
        });
        let part = Part {
            result: self.shallow("tool_response"),
            error: self.shallow("error"),
            ..Part::tool(id, &name, input)
        };
        let effect = match editing.contains(&&*name).then(|| part.edited_paths()) {
            Some(paths) if !paths.is_empty() => Effect::Edits(paths),
            _ if harmless.contains(&&*name) => Effect::Nothing,
            _ => Effect::Anything,
        };
        Call { part, effect, todos: None }
    }

    /// A tool's input that lists every todo, each with its words under `content`.
    pub fn todo_list(&self, list: &str, content: &str) -> Option<TodoChange> {
        let todo = |entry: Self| Todo {
            status: entry.todo_status().unwrap_or_default(),
            active_form: entry.text("activeForm"),
            ..Todo::new(entry.text(content).unwrap_or_default())
        };
        Some(TodoChange::Replace(
            self.object("tool_input").objects(list)?.into_iter().map(todo).collect(),
        ))
    }

    pub fn todo_status(&self) -> Option<TodoStatus> {
        match self.text("status")?.as_str() {
            "cancelled" | "deleted" => Some(TodoStatus::Removed),
            _ => self.json("status").decode(),
        }
    }

    /// A value that nests too deeply to be stored within a step becomes its text.
    fn shallow(&self, name: &str) -> Json {
        let value = self.json(name);
        let within_step = Members::from([(String::new(), Json::of(&[[[&value]]]))]);
        if JsonObject::encode(&within_step).is_ok() { value } else { Json::of(&value.as_str()) }
    }
}
