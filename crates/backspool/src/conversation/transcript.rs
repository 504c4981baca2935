//! Reading a conversation's messages and steps at one checkpoint.
//!
//! Steps have a slot of their own, in the order in which they were added, so that adding one
//! rewrites nothing. Each is keyed by its message's id. A message's key is the number of steps that
//! there were when it was added, which is where a search for its own can stop.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;

use super::slot::{MESSAGES, STEPS};
use super::{Message, Step, Todo, todos};
use crate::{Checkpoint, Error, Item, Json, Result, Sequence, Value, json};

/// An item, with its position in its slot.
pub(crate) type Placed = (usize, Item);

/// A conversation at one checkpoint.
#[derive(Clone)]
pub struct Transcript {
    pub(super) messages: Sequence,
    pub(super) steps: Sequence,
}

/// Decodes steps, and each list of todos that they refer to only once.
pub(super) struct StepReader<'a> {
    steps: &'a Sequence,
    snapshots: HashMap<Value, Arc<[Todo]>>,
}

impl Transcript {
    /// The conversation as it was at `checkpoint`.
    pub fn at(checkpoint: &Checkpoint) -> Self {
        Self { messages: checkpoint.slot(MESSAGES), steps: checkpoint.slot(STEPS) }
    }

    /// The checkpoint that it is of.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.messages.checkpoint()
    }

    /// How many messages it has, compacted ones included.
    pub fn message_count(&self) -> usize {
        self.messages.len()
    }

    /// Every message, with its steps.
    pub fn all_messages(&self) -> Result<Vec<Message>> {
        self.messages(0..self.message_count())
    }

    /// Some messages, with their steps.
    pub fn messages(&self, range: Range<usize>) -> Result<Vec<Message>> {
        let items = self.messages.read(range)?;
        let first_step = items.iter().map(steps_before).min().unwrap_or(self.steps.len());
        let mut messages = items.iter().map(Message::from_item).collect::<Result<Vec<_>>>()?;
        let (steps, mut reader) = (self.steps_from(first_step)?, self.step_reader());
        for ((_, step), owner) in steps.iter().zip(owners(&items, &steps)) {
            if let Some(owner) = owner {
                messages[owner].steps.push(reader.read(step)?);
            }
        }
        Ok(messages)
    }

    /// The newest message with this id.
    pub fn message(&self, id: &str) -> Result<Message> {
        let (position, _) = self.find_message(id)?;
        Ok(self.messages(position..position + 1)?.remove(0))
    }

    /// One step of a message.
    pub fn step(&self, message_id: &str, index: usize) -> Result<Step> {
        self.step_reader().read(&self.find_step(message_id, index)?.1)
    }

    /// The messages without their steps, newest first, read as they are needed.
    pub fn newest_first(&self) -> impl Iterator<Item = Result<Message>> {
        backwards(&self.messages, 0).map(|found| Message::from_item(&found?.1))
    }

    pub(super) fn steps_from(&self, first: usize) -> Result<Vec<Placed>> {
        Ok((first..self.steps.len()).zip(self.steps.read(first..)?).collect())
    }

    /// It costs the message's distance from the end.
    pub(super) fn find_message(&self, id: &str) -> Result<Placed> {
        let found = first_that(backwards(&self.messages, 0), |item| id_of(item) == id)?;
        found.ok_or_else(|| Error::not_found(format!("the conversation has no message {id:?}")))
    }

    /// The message's newest step, if it has any.
    pub(super) fn last_step(&self, id: &str, message: &Item) -> Result<Option<Placed>> {
        first_that(backwards(&self.steps, steps_before(message)), |step| {
            step.key() == id.as_bytes()
        })
    }

    pub(super) fn find_step(&self, id: &str, index: usize) -> Result<Placed> {
        let first = steps_before(&self.find_message(id)?.1);
        let is_it = |step: &Item| step.key() == id.as_bytes() && index_of(step) == Some(index);
        // Unless another message has had steps in between, it is exactly here.
        let likely = first.saturating_add(index);
        let found = match self.steps.get(likely)?.filter(is_it) {
            Some(step) => Some((likely, step)),
            None => first_that(backwards(&self.steps, likely), is_it)?,
        };
        found.ok_or_else(|| Error::not_found(format!("message {id:?} has no step {index}")))
    }

    pub(super) fn step_reader(&self) -> StepReader<'_> {
        StepReader { steps: &self.steps, snapshots: HashMap::new() }
    }
}

impl StepReader<'_> {
    pub fn read(&mut self, item: &Item) -> Result<Step> {
        let value = item.values().next().cloned().unwrap_or_default();
        let snapshot = match self.snapshots.get(&value) {
            Some(known) => Arc::clone(known),
            None => todos::read(&self.steps.follow(&value))?.into(),
        };
        self.snapshots.insert(value, Arc::clone(&snapshot));
        Ok(Step { todo_snapshot: Some(snapshot), ..json::read(item)? })
    }
}

/// For each step, the place in `messages` of the one that it belongs to.
pub(crate) fn owners(messages: &[Item], steps: &[Placed]) -> Vec<Option<usize>> {
    let mut namesakes: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    for (place, message) in messages.iter().enumerate().filter(|_| !steps.is_empty()) {
        namesakes.entry(id_of(message).into_bytes()).or_default().push(place);
    }
    let owner = |(position, step): &Placed| {
        let mut candidates = namesakes.get(step.key())?.iter().copied();
        candidates.rfind(|&place| steps_before(&messages[place]) <= *position)
    };
    steps.iter().map(owner).collect()
}

/// How many steps there were when it was added. `None` for a message that a client saved itself.
pub(crate) fn added_at(message: &Item) -> Option<usize> {
    str::from_utf8(message.key()).ok()?.parse().ok()
}

/// Where its steps begin at the earliest. Not knowing is slower, and still right.
pub(super) fn steps_before(message: &Item) -> usize {
    added_at(message).unwrap_or(0)
}

pub(super) fn id_of(message: &Item) -> String {
    #[derive(Deserialize)]
    struct Identified {
        id: Json,
    }
    json::read(message).map(|Identified { id }| id.to_text()).unwrap_or_default()
}

pub(super) fn index_of(step: &Item) -> Option<usize> {
    #[derive(Deserialize)]
    struct Indexed {
        #[serde(rename = "stepIndex")]
        index: usize,
    }
    json::read(step).ok().map(|Indexed { index }| index)
}

/// Items from the end down to `floor`, in pages that start small: the last is usually the one.
pub(super) fn backwards(sequence: &Sequence, floor: usize) -> impl Iterator<Item = Result<Placed>> {
    let first = (sequence.len().saturating_sub(1).max(floor), sequence.len());
    let next = move |&(start, end): &(usize, usize)| {
        Some((start.saturating_sub((8 * (end - start)).min(2048)).max(floor), start))
    };
    let pages =
        std::iter::successors(Some(first).filter(|(start, end)| start < end), move |page| {
            next(page).filter(|(start, end)| start < end)
        });
    pages.flat_map(|(start, end)| match sequence.read(start..end) {
        Ok(items) => (start..end).zip(items).rev().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}

fn first_that(
    mut items: impl Iterator<Item = Result<Placed>>,
    test: impl Fn(&Item) -> bool,
) -> Result<Option<Placed>> {
    items.find(|found| found.as_ref().map_or(true, |(_, item)| test(item))).transpose()
}
