//! Compaction: the model's context starts again from a summary, while the history stays whole.
//!
//! The slot's first item is the [`Compaction`]. The first write after it adds a second, which refers
//! to the todos as they then are, and so freezes what the model is told of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::slot::{COMPACTION, SUMMARIES, TODOS};
use super::transcript::{added_at, backwards, id_of, owners, steps_before};
use super::{
    LooseEnd, Message, Part, PartKind, Position, Status, Step, Todo, Transcript, Writer, todos,
};
use crate::{Error, Item, Json, Members, Result, json};

/// Of a message that is kept, this many of the last steps are, or `keep_last` if that is more.
const STEPS_KEPT: usize = 10;

/// Only the newest are followed: a client may never record results, and `context` reads each.
const LOOSE_ENDS: usize = 100;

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
    /// From here on every step is kept, even one of a message that was cut off.
    pub unfinished_step: usize,
    /// The steps before that which are kept.
    #[serde(default)]
    pub kept_steps: Vec<usize>,
    /// What was cut off unfinished.
    #[serde(default)]
    pub loose_ends: Vec<LooseEnd>,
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
        let Some(item) = last_cut else { return Ok(0) };
        Ok(match id_of(&item) {
            id if id.is_empty() => Json::of(&json::read::<Members>(&item)?).fingerprint(),
            id => Json::of(&id).fingerprint(),
        })
    }

    /// Moves a cut back to the calls whose results would be the first thing after it.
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
        let unfinished_step = steps - usize::from(self.last_step_is_under_way()?);
        let kept_steps =
            self.last_steps(first_message, keep_last.max(STEPS_KEPT), unfinished_step)?;
        let mut compaction = Compaction {
            summary: summary.to_owned(),
            instructions,
            first_message,
            first_step: kept_steps.first().copied().unwrap_or(unfinished_step),
            unfinished_step,
            kept_steps,
            loose_ends: Vec::new(),
            messages,
            steps,
            fingerprint: self.fingerprint(first_message)?,
        };
        compaction.loose_ends = self.cut_off_unfinished(&compaction)?;
        Ok(compaction)
    }

    /// Whether it is active or has a call that waits, and no message has come after it.
    fn last_step_is_under_way(&self) -> Result<bool> {
        let last = |slot| backwards(slot, 0).next().transpose();
        let (Some((_, message)), Some((position, item))) =
            (last(&self.messages)?, last(&self.steps)?)
        else {
            return Ok(false);
        };
        let is_newest = added_at(&message)
            .map_or_else(|| item.key() == id_of(&message).as_bytes(), |steps| steps <= position);
        let step: Step = json::read(&item)?;
        Ok(is_newest && (step.status == Status::Active || step.parts.iter().any(Part::is_pending)))
    }

    /// The last `most` steps of each message from `first_message` on, as far as they are below `end`.
    fn last_steps(&self, first_message: usize, most: usize, end: usize) -> Result<Vec<usize>> {
        let kept = self.messages.read(first_message..)?;
        let steps = self.steps_from(kept.iter().map(steps_before).fold(end, usize::min))?;
        let (mut counts, mut positions) = (vec![0; kept.len()], Vec::new());
        for ((position, _), owner) in steps.iter().zip(owners(&kept, &steps)).rev() {
            let Some(owner) = owner else { continue };
            counts[owner] += 1;
            positions.extend(Some(*position).filter(|&at| counts[owner] <= most && at < end));
        }
        positions.reverse();
        Ok(positions)
    }

    /// Looks through the model's present context, which has the loose ends of earlier compactions.
    fn cut_off_unfinished(&self, next: &Compaction) -> Result<Vec<LooseEnd>> {
        let mut ends: Vec<(LooseEnd, bool)> = Vec::new();
        for piece in self.window(&self.compaction()?.unwrap_or_default())? {
            if next.keeps(piece.at) {
                continue;
            }
            ends.extend(piece.loose_end().map(|end| (end, piece.is_active)));
            let is_result = |part: &&Part| part.kind == PartKind::Tool && part.name.is_none();
            for id in piece.parts.iter().filter(is_result).flat_map(|part| &part.tool_id) {
                let waiting = ends.iter_mut().rev().find_map(|(end, _)| {
                    Some((end.calls.iter().position(|call| call == id)?, end))
                });
                if let Some((place, end)) = waiting {
                    end.answered.push(end.calls.remove(place));
                }
            }
            ends.retain(|(end, is_active)| *is_active || !end.calls.is_empty());
            if ends.len() > LOOSE_ENDS {
                // Steps that were merely never ended must not crowd out a call.
                ends.remove(ends.iter().position(|(end, _)| end.calls.is_empty()).unwrap_or(0));
            }
        }
        Ok(ends.into_iter().map(|(end, _)| end).collect())
    }
}

impl Compaction {
    fn keeps(&self, position: Position) -> bool {
        match position {
            Position::Message(at) => at >= self.first_message,
            Position::Step(at) => {
                at >= self.unfinished_step || self.kept_steps.binary_search(&at).is_ok()
            }
        }
    }
}

impl Writer<'_, '_> {
    /// Makes the model's context start from `summary`, followed by the last `keep_last` messages,
    /// or a few more where a tool call would be parted from its result. Of a message with many
    /// steps only the last ten are kept, or the last `keep_last` if that is more.
    pub fn compact(&mut self, summary: &str, keep_last: usize) -> Result<Compaction> {
        if summary.trim().is_empty() {
            return Err(Error::invalid("a compaction needs a summary"));
        }
        let blank = || Ok(Compaction { summary: summary.to_owned(), ..Compaction::default() });
        let compaction = self
            .before()
            .map_or_else(blank, |before| before.plan_compaction(summary, keep_last))?;
        if let Some(head) = self.draft.head()
            && let Some(item) = head.slot(COMPACTION).get(0)?
            && let Compaction { summary: earlier, .. } = json::read(&item)?
            && earlier != summary
        {
            self.draft.append(SUMMARIES, [json::write(&earlier)?])?;
        }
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
