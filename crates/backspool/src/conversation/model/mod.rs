//! A conversation as a model's API wants it.

mod anthropic;
mod content;
mod openai;
mod turns;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::turns::Turns;
use super::transcript::steps_before;
use super::{Compaction, Message, Part, Position, Transcript, blocks, todos};
use crate::{Json, Result};

/// Whose API a context is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// OpenAI's Chat Completions, and the many that follow it.
    #[default]
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

/// Arguments for a model's API, ready to send.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ModelContext {
    /// For Anthropic, which takes the system messages apart from the others: text, or a list of
    /// blocks if one has a `cache_control`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<Json>,
    /// The messages.
    pub messages: Vec<Json>,
}

impl Transcript {
    /// What to send to a model: everything since the last compaction, after its summary. It costs
    /// what it returns, whatever lies before that.
    ///
    /// The open todos appear once. If the first thing said after the compaction is a user's message,
    /// they are in that; otherwise they are with the summary.
    pub fn context(&self, format: Format) -> Result<ModelContext> {
        let mut turns = Turns::default();
        let compaction = self.compaction()?;
        let mut todos = match &compaction {
            Some(compaction) => self.begin_compacted(compaction, &mut turns)?,
            None => None,
        };
        for piece in self.window(&compaction.unwrap_or_default())? {
            let addition = todos.take_if(|(carrier, _)| *carrier == piece.at).map(|(_, part)| part);
            match piece.is_dormant {
                true => turns.add_dormant(piece.parts),
                false => turns.add(&piece.role, piece.parts.into_iter().chain(addition)),
            }
        }
        Ok(match format {
            Format::OpenAi => openai::render(&turns.finish()),
            Format::Anthropic => anthropic::render(&turns.finish()),
        })
    }

    /// Adds the instructions and the summary. Returns the todos, if a message is to carry them.
    fn begin_compacted(
        &self,
        compaction: &Compaction,
        turns: &mut Turns,
    ) -> Result<Option<(Position, Part)>> {
        for item in self.messages.read(..compaction.instructions)? {
            let message = Message::from_item(&item)?;
            turns.add(&message.role(), blocks::own_parts(&message));
        }
        let todos =
            Part::text(todos::block(&self.frozen_todos()?.map_or_else(|| self.todos(), Ok)?));
        let next = self.messages.get(compaction.messages)?;
        let next = next.filter(|next| steps_before(next) <= compaction.steps);
        let summary = format!("The conversation so far, in summary:\n\n{}", compaction.summary);
        if next.as_ref().map(Message::from_item).transpose()?.is_some_and(|next| next.is_request())
        {
            turns.add("user", [Part::text(summary)]);
            return Ok(Some((Position::Message(compaction.messages), todos)));
        }
        turns.add("user", [Part::text(summary), todos]);
        Ok(None)
    }
}
