//! Messages, steps and todos in words. What comes back is still to be made safe for where it is shown.

use crate::conversation::{Message, Part, PartKind, Status, Step, Todo, TodoStatus, slot};
use crate::{Checkpoint, Json, Kind, Members, Sequence};

/// The characters shown of a tool's input or result, and in a line of `log`.
const BRIEF: usize = 100;

/// `None` if `json` is none of the three.
pub fn describe(json: &str) -> Option<String> {
    let members: Members = serde_json::from_str(json).ok()?;
    match ["role", "stepIndex", "status"].map(|name| members.contains_key(name)) {
        [true, ..] => Some(message(&members.into())),
        [_, true, _] => serde_json::from_str(json).ok().as_ref().map(step),
        [.., true] => serde_json::from_str::<Todo>(json)
            .ok()
            .filter(|todo| !todo.content.is_empty())
            .as_ref()
            .map(todo),
        _ => None,
    }
}

/// Its role, and all that it says and does.
pub fn message(message: &Message) -> String {
    let own = Message::from(message.members.clone()).parts();
    let said = match (message.role(), own.iter().map(part).collect::<Vec<_>>().join("\n")) {
        (role, _) if role.is_empty() => Json::of(&message.members).to_text(),
        (role, text) => format!("{role}: {text}"),
    };
    message.steps.iter().fold(said, |text, next| {
        format!("{}\n  {}", text.trim_end(), step(next).replace('\n', "\n  "))
    })
}

fn step(step: &Step) -> String {
    let status = match step.status {
        Status::Completed => String::new(),
        other => format!(" ({})", Json::of(&other).to_text()),
    };
    let parts: Vec<String> = step.parts.iter().map(part).collect();
    format!("step {}{status}: {}", step.index, parts.join("\n").replace('\n', "\n  "))
}

fn part(part: &Part) -> String {
    let text = part.content.clone().unwrap_or_default();
    let outcome = match (part.error.is_null(), part.result.is_absent()) {
        (false, _) => format!(" failed: {}", brief(&part.error.to_text())),
        (true, false) => format!(" -> {}", brief(&part.result.to_text())),
        (true, true) => String::new(),
    };
    match part.kind {
        PartKind::Text => text,
        PartKind::Reasoning => format!("(thinking) {text}"),
        PartKind::Tool => format!(
            "{}({}){outcome}",
            part.name.as_deref().unwrap_or(""),
            brief(&part.input.to_text())
        ),
        PartKind::File => format!(
            "(file {})",
            part.relative_path.as_deref().or(part.media_type.as_deref()).unwrap_or("")
        ),
        PartKind::Error => outcome.trim_start().to_owned(),
    }
}

/// One line, with a mark for its status.
pub fn todo(todo: &Todo) -> String {
    let mark = match todo.status {
        TodoStatus::Pending => ' ',
        TodoStatus::InProgress => '>',
        TodoStatus::Completed => 'x',
        TodoStatus::Removed => '-',
    };
    format!("[{mark}] #{} {}", todo.id.to_text(), todo.content)
}

/// What a checkpoint added, for its line in `log`.
pub fn gist(kind: Kind, checkpoint: &Checkpoint) -> crate::Result<String> {
    let last_of = |slot: Sequence| slot.get(slot.len().saturating_sub(1));
    let last = match (kind, checkpoint.reason().label()) {
        (Kind::Conversation, "message" | "prompt" | "branch") => {
            last_of(checkpoint.slot(slot::MESSAGES))?
        }
        (Kind::Conversation, "step" | "step update" | "reply") => {
            last_of(checkpoint.slot(slot::STEPS))?
        }
        (Kind::Graph, _) => crate::graph::view::last_message(checkpoint)?,
        _ => None,
    };
    Ok(last
        .and_then(|item| describe(str::from_utf8(item.bytes()).ok()?))
        .map(|text| brief(&text))
        .unwrap_or_default())
}

/// The start of a text, on one line.
pub fn brief(text: &str) -> String {
    let mut characters =
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let shown: String = characters.by_ref().take(BRIEF).collect();
    if characters.next().is_some() { shown + "…" } else { shown }
}
