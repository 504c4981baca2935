//! Adding and changing messages and steps.

use std::sync::Arc;

use super::slot::{CHAT_MESSAGES, COMPACTION, MESSAGES, STEPS, TODOS};
use super::transcript::{added_at, backwards, id_of, index_of};
use super::{Message, NewMessage, Part, Status, Step, Todo, Transcript};
use crate::{Draft, Error, Item, Json, Members, Result, Timestamp, Value, json, limits};

const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];

/// A message whose id is among this many of the newest is refused, as a request sent twice.
const RETRY_WINDOW: usize = 32;

/// Makes changes to a conversation that land together, as one checkpoint.
///
/// Its methods look messages, steps and notes up as they were before any of the changes.
pub struct Writer<'w, 'd> {
    /// For what has no method here.
    pub draft: &'w mut Draft<'d>,
    /// The snapshot that a step last brought with it, and where that is stored.
    given_snapshot: Option<(Arc<[Todo]>, Value)>,
    /// The todos as they now are, once they have been changed or a step has needed them.
    pub(super) known_todos: Option<Arc<[Todo]>>,
    pub(super) compacts: bool,
}

impl<'w, 'd> Writer<'w, 'd> {
    /// Makes `change` to a draft. [`Conversation::write`](super::Conversation::write) is the usual
    /// way; this is for a commit that has more to it.
    pub fn run<T>(
        draft: &'w mut Draft<'d>,
        label: &str,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        draft.set_label(label);
        draft.skip_if_unchanged();
        let mut writer = Self { draft, given_snapshot: None, known_todos: None, compacts: false };
        let result = change(&mut writer)?;
        writer.freeze_todos()?;
        Ok(result)
    }

    /// Replaces the document.
    pub fn set_document(&mut self, text: &str) -> Result<()> {
        self.draft.set_bytes(super::slot::DOCUMENT, text.as_bytes())
    }

    /// The conversation before this write, unless this is its first.
    pub fn before(&self) -> Option<Transcript> {
        self.draft.head().map(Transcript::at)
    }

    fn existing(&self) -> Result<Transcript> {
        self.before().ok_or_else(|| Error::not_found("the conversation has no messages"))
    }

    /// Adds a message, with any steps that it has.
    pub fn add_message(&mut self, new: &NewMessage) -> Result<Message> {
        if !ROLES.contains(&new.role.as_str()) {
            return Err(Error::invalid(format!(
                "a message's role must be one of {}",
                ROLES.join(", ")
            )));
        }
        limits::check_size("the message's id", new.id.len(), limits::NAME)?;
        new.parts.iter().flatten().try_for_each(Part::check)?;
        if let Some(before) = self.before().filter(|_| !new.id.is_empty()) {
            for recent in
                backwards(&before.messages, before.message_count().saturating_sub(RETRY_WINDOW))
            {
                if id_of(&recent?.1) == new.id {
                    return Err(Error::conflict(format!(
                        "there is already a message {:?}",
                        new.id
                    )));
                }
            }
        }
        let mut stored = NewMessage { id: id_or_new(&new.id), steps: Vec::new(), ..new.clone() };
        if stored.timestamp.is_absent() {
            stored.timestamp = Json::of(&now());
        }
        let members: Members = json::convert(&stored)?;
        self.push_members(&members, Some(self.draft.len(STEPS)))?;
        let steps = new.steps.iter().enumerate().map(|(index, step)| {
            self.push_step(&stored.id, Step { id: id_or_new(&step.id), index, ..step.clone() })
        });
        Ok(Message { members, steps: steps.collect::<Result<_>>()?, was_added: true })
    }

    /// Adds a message exactly as it is. `added_at` is how many steps came before it, if that is known.
    pub(crate) fn push_members(
        &mut self,
        members: &Members,
        added_at: Option<usize>,
    ) -> Result<()> {
        let key = added_at.map(|steps| steps.to_string()).unwrap_or_default();
        self.draft.append(MESSAGES, [Item::keyed(key.as_bytes(), &json::write(members)?)])
    }

    /// Gives the message at `index` other words, and takes away all that came after it. The document
    /// and the todos stay as they are.
    pub fn branch(&mut self, index: usize, text: &str) -> Result<Message> {
        let before = self.existing()?;
        let old = before.messages.get(index)?;
        let old = old
            .ok_or_else(|| Error::not_found(format!("the conversation has no message {index}")))?;
        self.draft.remove(MESSAGES, index..)?;
        self.draft.remove(STEPS, added_at(&old).unwrap_or(usize::MAX).min(before.steps.len())..)?;
        if before.compaction()?.is_some_and(|compaction| index < compaction.messages) {
            self.draft.clear(COMPACTION)?;
        }
        let message =
            self.add_message(&NewMessage::new(&Message::from_item(&old)?.role(), text))?;
        // An application's own list for its model would contradict the messages.
        if self.draft.len(CHAT_MESSAGES) > 0 {
            let messages = self.draft.value(MESSAGES)?;
            self.draft.share(CHAT_MESSAGES, &messages)?;
        }
        Ok(message)
    }

    /// Replaces some members of a message, such as `status` or `content`.
    pub fn update_message(&mut self, id: &str, changes: &Members) -> Result<()> {
        if let Some(fixed) =
            ["id", "role", "steps"].iter().find(|name| changes.contains_key(**name))
        {
            return Err(Error::invalid(format!("a message's `{fixed}` cannot be changed")));
        }
        json::convert::<NewMessage>(changes)?.parts.iter().flatten().try_for_each(Part::check)?;
        let (position, item) = self.existing()?.find_message(id)?;
        let members: Members = json::merged(&json::read(&item)?, changes)?;
        self.draft.replace(MESSAGES, position, Item::keyed(item.key(), &json::write(&members)?))
    }

    /// Adds a step to a message. It refers to the todos as they now are.
    pub fn add_step(&mut self, message_id: &str, step: &Step) -> Result<Step> {
        let before = self.existing()?;
        let last = before.last_step(message_id, &before.find_message(message_id)?.1)?;
        let index = last.and_then(|(_, last)| index_of(&last)).map_or(0, |last| last + 1);
        if step.index != 0 && step.index != index {
            return Err(Error::conflict(format!(
                "the message's next step is {index}, not {}",
                step.index
            )));
        }
        let start_time = step.start_time.clone().or(Some(now().into()));
        self.push_step(
            message_id,
            Step { id: id_or_new(&step.id), index, start_time, ..step.clone() },
        )
    }

    /// Changes a step, active or not. Its id, index and todos stay as they are. When it ends, it
    /// gets an `end_time` and a `duration` unless it has them.
    pub fn update_step(
        &mut self,
        message_id: &str,
        index: usize,
        change: impl FnOnce(&mut Step) -> Result<()>,
    ) -> Result<Step> {
        let before = self.existing()?;
        let (position, item) = before.find_step(message_id, index)?;
        let old = before.step_reader().read(&item)?;
        let mut step = old.clone();
        change(&mut step)?;
        if (&step.id, step.index, &step.todo_snapshot) != (&old.id, old.index, &old.todo_snapshot) {
            return Err(Error::invalid(
                "a step's `id`, `stepIndex` and `todoSnapshot` cannot be changed",
            ));
        }
        if old.status == Status::Active && step.status != Status::Active {
            let end = step.end_time.get_or_insert(now().into()).as_i64();
            let elapsed = end.zip(step.start_time.as_ref().and_then(|start| start.as_i64()));
            step.duration =
                step.duration.or(elapsed.map(|(end, start)| end.saturating_sub(start).into()));
        }
        self.draft.replace(
            STEPS,
            position,
            step_item(message_id, &mut step, item.values().next().cloned())?,
        )?;
        self.note_edited_files(step.parts.iter().filter(|part| !old.parts.contains(part)))?;
        Ok(step)
    }

    pub(crate) fn push_step(&mut self, message_id: &str, mut step: Step) -> Result<Step> {
        let todos = match step.todo_snapshot.clone() {
            Some(given) => self.store_snapshot(given)?,
            None => {
                step.todo_snapshot = Some(self.shared_todos()?);
                self.draft.value(TODOS)?
            }
        };
        let todos = Some(todos).filter(|todos| *todos != Value::default());
        self.draft.append(STEPS, [step_item(message_id, &mut step, todos)?])?;
        self.note_edited_files(step.parts.iter())?;
        Ok(step)
    }

    fn shared_todos(&mut self) -> Result<Arc<[Todo]>> {
        let todos = self.known_todos.clone().map_or_else(|| self.todos().map(Arc::from), Ok)?;
        Ok(Arc::clone(self.known_todos.insert(todos)))
    }

    /// For a step that brings its own todos, as one that was exported does.
    fn store_snapshot(&mut self, todos: Arc<[Todo]>) -> Result<Value> {
        if self.given_snapshot.as_ref().is_none_or(|(last, _)| *last != todos) {
            let slot = format!("@todos {}", self.draft.len(STEPS));
            self.draft.append(&slot, super::todos::item(&todos)?)?;
            self.given_snapshot = Some((todos, self.draft.value(&slot)?));
        }
        Ok(self.given_snapshot.clone().map(|(_, value)| value).unwrap_or_default())
    }
}

/// The snapshot is stored as a reference, not as part of the step.
fn step_item(message_id: &str, step: &mut Step, todos: Option<Value>) -> Result<Item> {
    step.parts.iter().try_for_each(Part::check)?;
    let snapshot = step.todo_snapshot.take();
    let item = json::write(step).map(|bytes| Item::keyed(message_id.as_bytes(), &bytes));
    step.todo_snapshot = snapshot;
    Ok(todos.into_iter().fold(item?, Item::referring_to))
}

fn id_or_new(given: &str) -> String {
    if given.is_empty() { uuid::Uuid::new_v4().to_string() } else { given.to_owned() }
}

pub(super) fn now() -> i64 {
    Timestamp::now().as_millisecond()
}
