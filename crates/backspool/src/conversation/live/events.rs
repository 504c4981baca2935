//! What happened at one checkpoint.

use serde::Serialize;

use super::endings::Endings;
use crate::conversation::blocks::SIGNATURE;
use crate::conversation::slot::{
    CHANGED_FILES, CHAT_MESSAGES, COMPACTION, DECISIONS, DOCUMENT, MESSAGES, NOTES, STEPS,
    SUMMARIES, TODOS,
};
use crate::conversation::{Message, Part, PartKind, Status, Step, Transcript};
use crate::{Change, Checkpoint, Item, Json, Kind, Members, Reason, Result};

/// Something that happened to a thread. `docs/conversations.md` lists the types.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    /// Such as `step-start`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What there is to say of it.
    #[serde(flatten)]
    pub data: Members,
}

impl Event {
    pub(super) fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), data: Members::new() }
    }

    pub(super) fn with(mut self, name: &str, value: &impl Serialize) -> Self {
        self.data.insert(name.to_owned(), Json::of(value));
        self
    }

    pub(super) fn of_step(kind: &str, message_id: &str, step_id: &str, index: usize) -> Self {
        Self::new(kind)
            .with("messageId", &message_id)
            .with("stepId", &step_id)
            .with("stepIndex", &index)
    }

    pub(super) fn delta_kind(kind: PartKind) -> &'static str {
        if kind == PartKind::Reasoning { "reasoning-delta" } else { "text-delta" }
    }
}

/// There is always at least one.
pub fn between(
    kind: Kind,
    parent: Option<&Checkpoint>,
    checkpoint: &Checkpoint,
) -> Result<Vec<Event>> {
    let mut events = match checkpoint.reason() {
        Reason::Write(_) if kind == Kind::Conversation => written(parent, checkpoint)?,
        Reason::Write(_) => Vec::new(),
        Reason::Version => vec![Event::new("version-saved").with("version", &checkpoint.version())],
        Reason::Restore(_) => vec![Event::new("restored")],
        Reason::Undo(_) => vec![Event::new("undone")],
        Reason::Fork(_) => vec![Event::new("forked")],
    };
    if events.is_empty() {
        events.push(Event::new("checkpoint").with("slots", &checkpoint.slots_changed_from(parent)));
    }
    Ok(events
        .into_iter()
        .map(|event| event.with("checkpointId", &checkpoint.id().to_string()))
        .collect())
}

fn written(parent: Option<&Checkpoint>, checkpoint: &Checkpoint) -> Result<Vec<Event>> {
    let (now, changed, mut events) =
        (Transcript::at(checkpoint), checkpoint.slots_changed_from(parent), Vec::new());
    let changes = |slot: &str| match parent {
        Some(parent) => parent.slot(slot).diff(&checkpoint.slot(slot)),
        None => Ok(vec![Change {
            old_start: 0,
            new_start: 0,
            removed: Vec::new(),
            added: checkpoint.slot(slot).read(..)?,
        }]),
    };
    if changed.contains(TODOS) {
        events.push(Event::new("todos-updated").with("todos", &now.todos()?));
    }
    let mut endings = Endings { before: parent.map(Transcript::at), told: Vec::new() };
    for change in changes(MESSAGES)? {
        let is_at_end = change.new_start + change.added.len() == now.message_count();
        events.extend(message_events(&change, is_at_end, &mut endings)?);
    }
    let mut reader = now.step_reader();
    for Change { removed, added, .. } in changes(STEPS)? {
        for (place, item) in added.iter().enumerate() {
            let old = removed.get(place).map(crate::json::read).transpose()?;
            let (message_id, step) = (String::from_utf8_lossy(item.key()), reader.read(item)?);
            step_events(&message_id, old.as_ref(), &step, &mut events);
            events.extend(endings.of_step(&message_id, old.as_ref(), &step)?);
        }
    }
    if changed.contains(DOCUMENT) {
        events.push(Event::new("document-updated"));
    }
    if changed.contains(NOTES) || changed.contains(DECISIONS) {
        events.push(Event::new("notes-updated").with("notes", &now.notes()?));
    }
    if changed.contains(COMPACTION)
        && changes(COMPACTION)?.iter().any(|change| change.new_start == 0)
    {
        events.extend(now.compaction()?.map(|compaction| {
            Event::new("session-compacted").with("summary", &compaction.summary)
        }));
    }
    let told = [
        MESSAGES,
        CHAT_MESSAGES,
        STEPS,
        TODOS,
        DOCUMENT,
        NOTES,
        DECISIONS,
        COMPACTION,
        SUMMARIES,
        CHANGED_FILES,
    ];
    let others: Vec<&str> = changed.into_iter().filter(|slot| !told.contains(slot)).collect();
    events.extend((!others.is_empty()).then(|| Event::new("checkpoint").with("slots", &others)));
    Ok(events)
}

fn message_events(change: &Change, is_at_end: bool, endings: &mut Endings) -> Result<Vec<Event>> {
    let read = |items: &[Item]| items.iter().map(Message::from_item).collect::<Result<Vec<_>>>();
    let about = |kind: &str, message: &Message| {
        Event::new(kind).with("messageId", &message.id()).with("message", &message.members)
    };
    Ok(match (&read(&change.removed)?[..], &read(&change.added)?[..]) {
        ([], added) if is_at_end => {
            let created = |message: &Message| match message.role().as_str() {
                role @ ("user" | "assistant" | "system" | "tool") => {
                    about(&format!("{role}-message-created"), message)
                }
                _ => about("message-created", message),
            };
            added.iter().map(created).collect()
        }
        ([old], [new]) if old.id() == new.id() => [about("message-updated", new)]
            .into_iter()
            .chain(endings.of_message(old, new)?)
            .collect(),
        (removed, added) => {
            let added: Vec<&Members> = added.iter().map(|message| &message.members).collect();
            vec![
                Event::new("messages-replaced")
                    .with("start", &change.new_start)
                    .with("removed", &removed.len())
                    .with("messages", &added),
            ]
        }
    })
}

fn step_events(message_id: &str, old: Option<&Step>, step: &Step, events: &mut Vec<Event>) {
    let event = |kind: &str| Event::of_step(kind, message_id, &step.id, step.index);
    let whole = Step { todo_snapshot: None, ..step.clone() };
    if old.is_none() {
        events.push(
            event("step-start")
                .with("metadata", &step.metadata)
                .with("provider", &step.provider)
                .with("model", &step.model)
                .with("startTime", &step.start_time)
                .with("todoSnapshot", &step.todo_snapshot),
        );
    }
    let before = old.map_or(&[][..], |old| &old.parts);
    let grown = step
        .parts
        .iter()
        .enumerate()
        .map(|(place, part)| part_events(before.get(place), part, &event));
    let grown = grown.collect::<Option<Vec<_>>>().filter(|_| before.len() <= step.parts.len());
    let has_ended =
        step.status != Status::Active && old.is_none_or(|old| old.status != step.status);
    let is_otherwise_the_same =
        old.is_none_or(|old| Step { parts: step.parts.clone(), ..old.clone() } == whole);
    let is_told = grown.is_some() && (has_ended || is_otherwise_the_same);
    events.extend(grown.into_iter().flatten().flatten());
    if !is_told {
        events.push(event("step-updated").with("step", &whole));
    }
    if has_ended {
        let complete =
            event("step-complete").with("status", &step.status).with("usage", &step.usage);
        events.push(
            complete
                .with("finishReason", &step.finish_reason)
                .with("duration", &step.duration)
                .with("step", &whole),
        );
    }
}

/// `None` if the part was rewritten, rather than added or continued.
fn part_events(
    old: Option<&Part>,
    part: &Part,
    event: &impl Fn(&str) -> Event,
) -> Option<Vec<Event>> {
    if old == Some(part) {
        return Some(Vec::new());
    }
    if old.is_some_and(|old| old.kind != part.kind) {
        return None;
    }
    if part.is_prose() {
        let text = part.content.as_deref().unwrap_or("");
        let more = text.strip_prefix(old.and_then(|old| old.content.as_deref()).unwrap_or(""))?;
        let mut delta = event(Event::delta_kind(part.kind)).with("text", &more);
        delta.data.extend(part.seal(SIGNATURE).map(|seal| (SIGNATURE.into(), Json::of(&seal))));
        return Some(vec![delta]);
    }
    let tool = |kind| event(kind).with("toolId", &part.tool_id).with("name", &part.name);
    let outcome = match (part.is_pending(), part.error.is_null()) {
        (true, _) => None,
        (false, true) => Some(tool("tool-result").with("result", &part.result)),
        (false, false) => Some(tool("tool-error").with("error", &part.error)),
    };
    match (part.kind, old) {
        (PartKind::Tool, None) => Some(
            [tool("tool-call").with("input", &part.input)].into_iter().chain(outcome).collect(),
        ),
        (PartKind::Tool, Some(old)) if old.is_pending() && old.input == part.input => {
            outcome.map(|outcome| vec![outcome])
        }
        (_, None) => Some(vec![event("part-added").with("part", part)]),
        _ => None,
    }
}
