//! The order in which messages and steps were written, which a model's context depends on.

use serde::{Deserialize, Serialize};

use crate::conversation::transcript::{Placed, added_at, owners};
use crate::conversation::{Compaction, Message, Position, Step, Transcript, Writer, slot};
use crate::{Error, Members, Result};

/// The member that holds a message's steps. A message may have a `steps` of its own.
pub const STEPS: &str = "steps";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// For each message, how many steps there were when it was added; `None` if it was saved whole.
    added_at: Vec<Option<usize>>,
    /// For each step, its message.
    owners: Vec<usize>,
}

impl Layout {
    /// Steps whose message a client has removed are left out, so `compaction` is renumbered.
    pub fn of(transcript: &Transcript, compaction: Option<&mut Compaction>) -> Result<Self> {
        let messages = transcript.checkpoint().slot(slot::MESSAGES).read(..)?;
        let steps: Vec<Placed> =
            (0..).zip(transcript.checkpoint().slot(slot::STEPS).read(..)?).collect();
        let owners = owners(&messages, &steps);
        let orphans: Vec<usize> =
            (0..owners.len()).filter(|&step| owners[step].is_none()).collect();
        let renumbered = |step: usize| step - orphans.partition_point(|&orphan| orphan < step);
        if let Some(compaction) = compaction {
            let is_left = |step: &usize| orphans.binary_search(step).is_err();
            let Compaction { first_step, unfinished_step, steps, kept_steps, loose_ends, .. } =
                compaction;
            kept_steps.retain(is_left);
            loose_ends.retain(|end| !matches!(&end.at, Position::Step(step) if !is_left(step)));
            let loose = loose_ends.iter_mut().filter_map(|end| match &mut end.at {
                Position::Step(step) => Some(step),
                Position::Message(_) => None,
            });
            let counts = [first_step, unfinished_step, steps];
            loose.chain(kept_steps).chain(counts).for_each(|step| *step = renumbered(*step));
        }
        Ok(Self {
            added_at: messages.iter().map(|message| added_at(message).map(renumbered)).collect(),
            owners: owners.into_iter().flatten().collect(),
        })
    }

    /// What an export that states none means: each message is followed by its own steps.
    pub fn usual(messages: &[Members]) -> Self {
        let mut layout = Self::default();
        for (place, members) in messages.iter().enumerate() {
            let has_id = members.get("id").is_some_and(|id| !id.to_text().is_empty());
            // Ours are the steps that would be written back exactly as they stand.
            let steps = steps_of(members)
                .filter(|steps| has_id && steps.iter().all(|step| step.todo_snapshot.is_some()));
            layout.added_at.push(steps.as_ref().map(|_| layout.owners.len()));
            layout.owners.extend(steps.iter().flatten().map(|_| place));
        }
        layout
    }

    /// Writes the messages and their steps to a conversation that has none.
    pub fn write(&self, messages: &[Members], writer: &mut Writer) -> Result<()> {
        let misfit = || Error::invalid("its `layout` does not fit its messages");
        let mut counts = vec![0; messages.len()];
        for (position, &owner) in self.owners.iter().enumerate() {
            *counts.get_mut(owner).ok_or_else(misfit)? += 1;
            if self.added_at.get(owner).is_none_or(|&added_at| added_at > Some(position)) {
                return Err(misfit());
            }
        }
        if self.added_at.len() != messages.len()
            || self.added_at.iter().any(|&added_at| added_at > Some(self.owners.len()))
        {
            return Err(misfit());
        }
        let mut unwritten = Vec::new();
        for ((members, &added_at), count) in messages.iter().zip(&self.added_at).zip(counts) {
            let (mut message, mut steps) = (Message::from(members.clone()), Vec::new());
            if added_at.is_some() || count > 0 {
                steps =
                    steps_of(members).filter(|steps| steps.len() == count).ok_or_else(misfit)?;
                message.members.shift_remove(STEPS);
            }
            writer.push_members(&message.members, added_at)?;
            unwritten.push((message.id(), steps.into_iter().enumerate()));
        }
        for &owner in &self.owners {
            let (id, steps) = &mut unwritten[owner];
            let (index, step) = steps.next().ok_or_else(misfit)?;
            writer.push_step(id, Step { index, ..step })?;
        }
        Ok(())
    }
}

fn steps_of(message: &Members) -> Option<Vec<Step>> {
    message.get(STEPS)?.decode()
}
