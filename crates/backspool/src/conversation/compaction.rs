//! Compaction: the model's context starts again from a summary, while the history stays whole.
//!
//! The slot's first item is the [`Compaction`]. The first write after it adds a second, which refers
//! to the todos as they then are, and so freezes what the model is told of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::slot::{COMPACTION, TODOS};
use super::transcript::{backwards, id_of, steps_before};
use super::{Message, Part, Status, Step, Todo, Transcript, Writer, todos};
use crate::{Error, Item, Result, json};

/// Where a compaction cut the conversation, and what stands in for the part before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    /// What the model is told of the part before.
    pub summary: String,
    /// How many system messages at the very start are kept in spite of it.
    pub instructions: usize,
    /// The first message that is kept.
    pub first_message: usize,
    /// The first step that is kept, counted through the whole conversation.
    pub first_step: usize,
    /// From here on, even the steps of messages that were cut off are kept.
    pub unfinished_step: usize,
    /// How many messages there were.
    pub messages: usize,
    /// How many steps there were.
    pub steps: usize,
    /// Of the last message that was cut off. If a client has replaced that, the summary is of
    /// another conversation.
    pub fingerprint: u32,
}

impl Transcript {
    /// The last compaction, if it still applies.
    pub fn compaction(&self) -> Result<Option<Compaction>> {
        let Some(item) = self.checkpoint().slot(COMPACTION).get(0)? else { return Ok(None) };
        let compaction: Compaction = json::read(&item)?;
        Ok((self.fingerprint(compaction.first_message)? == compaction.fingerprint)
            .then_some(compaction))
    }

    /// The todos that go with the last compaction, if a write has frozen them.
    pub(crate) fn frozen_todos(&self) -> Result<Option<Vec<Todo>>> {
        let slot = self.checkpoint().slot(COMPACTION);
        let frozen = slot.get(1)?.map(|item| item.values().next().cloned().unwrap_or_default());
        frozen.map(|value| todos::read(&slot.follow(&value))).transpose()
    }

    fn fingerprint(&self, first_message: usize) -> Result<u32> {
        let last_cut =
            first_message.checked_sub(1).map(|last| self.messages.get(last)).transpose()?.flatten();
        Ok(last_cut.map_or(0, |item| match id_of(&item) {
            id if id.is_empty() => xxh3_64(item.bytes()),
            id => xxh3_64(id.as_bytes()),
        }) as u32)
    }

    /// Moves a cut back until no tool call is parted from its result, even one that is yet to come.
    fn safe_cut(&self, wanted: usize) -> Result<usize> {
        let (mut cut, mut answered) = (wanted, Vec::new());
        let first_kept = self.messages.get(wanted)?.as_ref().map(Message::from_item).transpose()?;
        let starts_with_a_result = first_kept.is_some_and(|message| message.answers_a_tool());
        for found in backwards(&self.messages, 0).skip(self.message_count() - wanted) {
            let (position, item) = found?;
            let message = Message::from_item(&item)?;
            if message.answers_a_tool() {
                answered.extend(message.parts().into_iter().filter_map(|part| part.tool_id));
                continue;
            }
            let is_awaited = |part: &Part| {
                part.is_pending() && part.tool_id.as_ref().is_some_and(|id| !answered.contains(id))
            };
            if starts_with_a_result
                || wanted == self.message_count() && message.parts().iter().any(is_awaited)
            {
                cut = position;
            }
            break;
        }
        Ok(cut)
    }

    fn plan_compaction(&self, summary: &str, keep_last: usize) -> Result<Compaction> {
        let (messages, steps) = (self.message_count(), self.steps.len());
        let first_message = self.safe_cut(messages.saturating_sub(keep_last))?;
        let mut instructions = 0;
        while instructions < first_message
            && let Some(item) = self.messages.get(instructions)?
            && matches!(Message::from_item(&item)?.role().as_str(), "system" | "developer")
        {
            instructions += 1;
        }
        // A step under way may yet get a tool's result, in itself or as a message. One that a crash
        // left active long ago will not.
        let floor = self.messages.get(messages.saturating_sub(1))?.as_ref().map_or(0, steps_before);
        let mut unfinished_step = steps;
        for found in backwards(&self.steps, floor) {
            let (position, item) = found?;
            let step: Step = json::read(&item)?;
            if step.status != Status::Active && !step.parts.iter().any(Part::is_pending) {
                break;
            }
            unfinished_step = position;
        }
        let kept = self.messages.read(first_message..)?;
        let first_step = kept.iter().map(steps_before).fold(unfinished_step, usize::min);
        let (summary, fingerprint) = (summary.to_owned(), self.fingerprint(first_message)?);
        Ok(Compaction {
            summary,
            instructions,
            first_message,
            first_step,
            unfinished_step,
            messages,
            steps,
            fingerprint,
        })
    }
}

impl Writer<'_, '_> {
    /// Makes the model's context start from `summary`, followed by the last `keep_last` messages,
    /// or a few more where a tool call would be parted from its result.
    pub fn compact(&mut self, summary: &str, keep_last: usize) -> Result<Compaction> {
        if summary.trim().is_empty() {
            return Err(Error::invalid("a compaction needs a summary"));
        }
        let blank = || Ok(Compaction { summary: summary.to_owned(), ..Compaction::default() });
        let compaction = self
            .before()
            .map_or_else(blank, |before| before.plan_compaction(summary, keep_last))?;
        self.set_compaction(&compaction, None)?;
        Ok(compaction)
    }

    pub(crate) fn set_compaction(
        &mut self,
        compaction: &Compaction,
        frozen: Option<&[Todo]>,
    ) -> Result<()> {
        self.compacts = true;
        self.draft.splice(COMPACTION, .., [json::write(compaction)?])?;
        let Some(frozen) = frozen else { return Ok(()) };
        self.draft.append("@frozen todos", todos::item(frozen)?)?;
        self.freeze("@frozen todos")
    }

    /// Every write ends with this.
    pub(super) fn freeze_todos(&mut self) -> Result<()> {
        if self.draft.len(COMPACTION) == 1 && !self.compacts { self.freeze(TODOS) } else { Ok(()) }
    }

    fn freeze(&mut self, slot: &str) -> Result<()> {
        let todos = self.draft.value(slot)?;
        self.draft.append(COMPACTION, [Item::default().referring_to(todos)])
    }
}
