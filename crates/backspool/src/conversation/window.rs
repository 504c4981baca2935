//! The messages and steps that the model is given, in the order in which it gets them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::transcript::{Placed, added_at, owners};
use super::{Compaction, Message, Part, PartKind, Status, Step, Transcript, blocks};
use crate::{ErrorKind, Item, Json, Result, json};

/// Where a message or a step is, counted through the whole conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    /// Among the messages.
    Message(usize),
    /// Among the steps.
    Step(usize),
}

/// A message or step that a compaction cut off unfinished. It comes back into the model's context
/// when it changes, or when one of its calls gets a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LooseEnd {
    /// Which it is.
    pub at: Position,
    /// The ids of its calls that had no result.
    pub calls: Vec<String>,
    /// The ids of those that a message had answered, which went into the summary.
    pub answered: Vec<String>,
    /// Of its parts as they were.
    pub fingerprint: u32,
}

/// A step, or a message without its steps.
pub(super) struct Piece {
    pub at: Position,
    pub role: String,
    pub parts: Vec<Part>,
    pub is_active: bool,
    /// Whether it is a loose end that has not changed.
    pub is_dormant: bool,
    /// If it is a loose end: its fingerprint now, and the calls that it leaves out as answered.
    earlier: Option<(u32, Vec<String>)>,
}

impl Piece {
    fn of_message(position: usize, message: &Message) -> Self {
        Self::new(Position::Message(position), message.role(), blocks::own_parts(message), false)
    }

    fn of_step((position, item): &Placed, role: &str) -> Result<Self> {
        let Step { parts, status, .. } = json::read(item)?;
        Ok(Self::new(Position::Step(*position), role.to_owned(), parts, status == Status::Active))
    }

    fn new(at: Position, role: String, parts: Vec<Part>, is_active: bool) -> Self {
        Self { at, role, parts, is_active, is_dormant: false, earlier: None }
    }

    /// It as a loose end, if it is unfinished.
    pub fn loose_end(&self) -> Option<LooseEnd> {
        let pending = self.parts.iter().filter(|part| part.is_pending());
        let calls: Vec<String> = pending.filter_map(|part| part.tool_id.clone()).collect();
        (self.is_active || !calls.is_empty()).then(|| {
            let (fingerprint, answered) =
                self.earlier.clone().unwrap_or_else(|| (self.fingerprint(), Vec::new()));
            LooseEnd { at: self.at, calls, answered, fingerprint }
        })
    }

    fn fingerprint(&self) -> u32 {
        Json::of(&self.parts).fingerprint()
    }

    fn resumed(mut self, end: &LooseEnd) -> Self {
        let fingerprint = self.fingerprint();
        let is_among =
            |ids: &[String], part: &Part| part.tool_id.as_ref().is_some_and(|id| ids.contains(id));
        self.is_dormant = fingerprint == end.fingerprint;
        self.earlier = Some((fingerprint, end.answered.clone()));
        if self.is_dormant {
            // Anthropic wants a call's reasoning back with it.
            self.parts
                .retain(|part| is_among(&end.calls, part) || part.kind == PartKind::Reasoning);
        } else {
            self.parts.retain(|part| !is_among(&end.answered, part));
        }
        self
    }
}

impl Transcript {
    /// What follows the summary. With no compaction, pass the default one.
    pub(super) fn window(&self, compaction: &Compaction) -> Result<Vec<Piece>> {
        let items = self.messages.read(compaction.first_message..)?;
        let steps = self.kept_steps(compaction)?;
        let (mut own, mut late) = (vec![Vec::new(); items.len()], Vec::new());
        let mut roles = HashMap::new();
        for (step, owner) in steps.iter().zip(owners(&items, &steps)) {
            let id = step.1.key();
            match owner {
                Some(owner) => own[owner].push(step),
                None => {
                    if !roles.contains_key(id) {
                        roles.insert(id, self.role_of(id)?);
                    }
                    late.extend(roles[id].clone().map(|role| (step, role)));
                }
            }
        }

        // A message that was cut off may go on. Its steps stand where they came, among the others.
        let (mut pieces, mut late) = (self.loose_ends(compaction)?, late.into_iter().peekable());
        for ((position, item), own) in (compaction.first_message..).zip(&items).zip(own) {
            let unknown = if position < compaction.messages { 0 } else { usize::MAX };
            let came_at = added_at(item).unwrap_or(unknown);
            while let Some((step, role)) = late.next_if(|(step, _)| step.0 < came_at) {
                pieces.push(Piece::of_step(step, &role)?);
            }
            let piece = Piece::of_message(position, &message_without(item, !own.is_empty())?);
            let role = piece.role.clone();
            pieces.push(piece);
            for step in own {
                pieces.push(Piece::of_step(step, &role)?);
            }
        }
        for (step, role) in late {
            pieces.push(Piece::of_step(step, &role)?);
        }
        Ok(pieces)
    }

    fn kept_steps(&self, compaction: &Compaction) -> Result<Vec<Placed>> {
        let runs = compaction.kept_steps.chunk_by(|a, b| a.checked_add(1) == Some(*b));
        let runs = runs.map(|run| run[0]..run[0].saturating_add(run.len()));
        let mut steps = Vec::new();
        for run in runs.chain(std::iter::once(compaction.unfinished_step..self.steps.len())) {
            steps.extend(run.clone().zip(self.steps.read(run)?));
        }
        Ok(steps)
    }

    fn loose_ends(&self, compaction: &Compaction) -> Result<Vec<Piece>> {
        let read = |end: &LooseEnd| -> Result<Option<Piece>> {
            let piece = match end.at {
                Position::Message(at) => self.messages.get(at)?.map(|item| {
                    Message::from_item(&item).map(|message| Piece::of_message(at, &message))
                }),
                Position::Step(at) => {
                    self.steps.get(at)?.map(|item| Piece::of_step(&(at, item), "assistant"))
                }
            };
            Ok(piece.transpose()?.map(|piece| piece.resumed(end)))
        };
        compaction.loose_ends.iter().filter_map(|end| read(end).transpose()).collect()
    }

    /// `None` if a client has removed the message, and left its steps behind.
    fn role_of(&self, message_id: &[u8]) -> Result<Option<String>> {
        match self.find_message(&String::from_utf8_lossy(message_id)) {
            Ok((_, item)) => Ok(Some(Message::from_item(&item)?.role())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// A message that a client saved back whole has a copy of its steps, which the stored ones outrank.
fn message_without(item: &Item, its_steps: bool) -> Result<Message> {
    let mut message = Message::from_item(item)?;
    if its_steps {
        message.members.shift_remove("steps");
    }
    Ok(message)
}
