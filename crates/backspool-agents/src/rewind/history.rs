//! A conversation's marked checkpoints, through every rewind that led to it.

use std::collections::BTreeSet;

use backspool::conversation::Transcript;
use backspool::folder::RelativePath;
use backspool::{Checkpoint, Error, Reason, Result, Selector};

use super::attribution;
use crate::Session;
use crate::mark::{Mark, Moment};

/// What a conversation did, as far back as its checkpoints have been kept.
pub struct History {
    pub(super) session: Session,
    /// Oldest first.
    pub(super) marks: Vec<Marked>,
    prompts: Vec<Prompt>,
}

/// Something that the user asked.
pub struct Prompt {
    /// It has the prompt as its last message, and the files as they were before it.
    pub checkpoint: Checkpoint,
    /// Its place among the marks.
    pub(super) index: usize,
}

pub(super) struct Marked {
    pub checkpoint: Checkpoint,
    pub mark: Mark,
}

impl Marked {
    pub fn of(checkpoint: Checkpoint) -> Option<Self> {
        Some(Self { mark: Mark::of(&checkpoint)?, checkpoint })
    }
}

impl Prompt {
    /// The user's words.
    pub fn text(&self) -> Result<String> {
        let last = Transcript::at(&self.checkpoint).newest_first().next().transpose()?;
        Ok(last.map(|message| message.text()).unwrap_or_default())
    }
}

impl History {
    /// Reads the checkpoints' own rows, and none of their contents.
    pub fn of(session: Session) -> Result<Self> {
        let (owner, mut marks, mut taken_back) = (session.thread.owner(), Vec::new(), Vec::new());
        let mut next = Some((session.thread.clone(), u32::MAX));
        while let Some((thread, end)) = next.take() {
            for checkpoint in thread.checkpoints_before(end) {
                let checkpoint = checkpoint?;
                if let Reason::Fork(source) = *checkpoint.reason() {
                    next = owner
                        .find(source)?
                        .map(|found| (found.thread().clone(), source.position() + 1));
                    taken_back.push(source);
                }
                marks.extend(Marked::of(checkpoint));
            }
        }
        marks.reverse();
        let prompt = |(index, Marked { checkpoint, mark }): (usize, &Marked)| {
            let stands = matches!(mark.moment, Moment::Prompt { .. })
                && !taken_back.contains(&checkpoint.id());
            stands.then(|| Prompt { checkpoint: checkpoint.clone(), index })
        };
        Ok(Self { prompts: marks.iter().enumerate().filter_map(prompt).collect(), session, marks })
    }

    /// The conversation that it is of.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The prompts, oldest first.
    pub fn prompts(&self) -> &[Prompt] {
        &self.prompts
    }

    /// The prompt that is `count` from the end: 1 is the last.
    pub fn back(&self, count: usize) -> Result<&Prompt> {
        let have = self.prompts.len();
        let found = have.checked_sub(count).and_then(|index| self.prompts.get(index));
        found.ok_or_else(|| {
            Error::not_found(format!(
                "there is no prompt {count} back: the conversation has {have}"
            ))
        })
    }

    /// The prompt that `selector` names, or in whose turn that checkpoint was made.
    pub fn select(&self, selector: &Selector) -> Result<&Prompt> {
        let is_named = |prompt: &&Prompt| matches!(selector, Selector::Id(start) if prompt.checkpoint.id().to_string().starts_with(start));
        if let Some(prompt) = self.prompts.iter().rfind(is_named) {
            return Ok(prompt);
        }
        let named = self.session.thread.select(selector)?;
        let is_before = |prompt: &&Prompt| {
            let id = prompt.checkpoint.id();
            !id.shares_thread_with(named.id()) || id <= named.id()
        };
        self.prompts
            .iter()
            .rfind(is_before)
            .ok_or_else(|| Error::not_found(format!("no prompt comes before {named}")))
    }

    /// For each of the last `count` prompts, oldest first, the files that its turn changed.
    pub fn changed_files(&self, count: usize) -> Result<Vec<BTreeSet<RelativePath>>> {
        let prompts = &self.prompts[self.prompts.len().saturating_sub(count)..];
        let Some(first) = prompts.first() else { return Ok(Vec::new()) };
        let mut files = vec![BTreeSet::new(); prompts.len()];
        for found in attribution::changes(&self.marks[first.index..])? {
            let turn =
                prompts.partition_point(|prompt| prompt.index <= first.index + found.after) - 1;
            files[turn].extend(found.is_surely_a_file().then_some(found.change.path));
        }
        Ok(files)
    }
}
