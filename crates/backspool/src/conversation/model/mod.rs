//! A conversation as a model's API wants it.

mod anthropic;
mod openai;
mod turns;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::turns::Turns;
use super::transcript::steps_before;
use super::{Compaction, Message, Part, Step, Transcript, todos};
use crate::{Json, Result, json};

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
    /// For Anthropic, which takes the system messages apart from the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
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
        match self.compaction()? {
            Some(compaction) => self.gather_compacted(&compaction, &mut turns)?,
            None => {
                self.all_messages()?.iter().for_each(|message| turns.add_message(message, None))
            }
        }
        Ok(match format {
            Format::OpenAi => openai::render(&turns.finish()),
            Format::Anthropic => anthropic::render(&turns.finish()),
        })
    }

    fn gather_compacted(&self, compaction: &Compaction, turns: &mut Turns) -> Result<()> {
        for item in self.messages.read(..compaction.instructions)? {
            turns.add_message(&Message::from_item(&item)?, None);
        }
        let items = self.messages.read(compaction.first_message..)?;
        let (messages, other_steps) = self.assemble(&items, compaction.first_step)?;
        let block = todos::block(&self.frozen_todos()?.map_or_else(|| self.todos(), Ok)?);
        let carrier = compaction.messages.checked_sub(compaction.first_message).filter(|&next| {
            messages.get(next).is_some_and(Message::is_request)
                && steps_before(&items[next]) <= compaction.steps
        });

        let summary = format!("The conversation so far, in summary:\n\n{}", compaction.summary);
        let with_summary = Some(&block).filter(|_| carrier.is_none());
        turns.add("user", [&summary].into_iter().chain(with_summary).map(Part::text));
        // The message that was under way goes on, though its beginning was cut off.
        for (_, item) in
            other_steps.iter().filter(|(position, _)| *position >= compaction.unfinished_step)
        {
            turns.add("assistant", json::read::<Step>(item)?.parts);
        }
        for (place, message) in messages.iter().enumerate() {
            turns.add_message(message, Some(block.as_str()).filter(|_| carrier == Some(place)));
        }
        Ok(())
    }
}
