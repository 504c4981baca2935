//! A few prompts at a time, each with what came of it. It reads no further than it must.

use std::collections::BTreeSet;

use backspool::folder::{FileChange, Listing};
use backspool::{Checkpoint, Result};

use super::attribution;
use super::history::{Marked, Prompt};
use crate::Session;
use crate::mark::{Mark, Moment};

/// A prompt, and all up to the next.
pub struct Turn {
    /// What the user asked.
    pub prompt: Prompt,
    /// Its last checkpoint.
    pub end: Checkpoint,
    /// How the files that it changed differ between the two.
    pub changes: Vec<FileChange>,
}

impl Session {
    /// The last `count` turns of this thread that come before `position`, newest first.
    pub fn turns_before(&self, position: u32, count: usize) -> Result<Vec<Turn>> {
        let (mut turns, mut later) = (Vec::new(), Vec::new());
        let mut checkpoints = self.thread.checkpoints_before(position);
        while turns.len() < count
            && let Some(checkpoint) = checkpoints.next().transpose()?
        {
            later.push(checkpoint.clone());
            if is_prompt(&checkpoint) {
                turns.push(Turn::new(checkpoint, std::mem::take(&mut later))?);
            }
        }
        Ok(turns)
    }

    /// The turn that `checkpoint` is part of.
    pub fn turn_of(&self, checkpoint: &Checkpoint) -> Result<Option<Turn>> {
        let mut later = self.thread.checkpoints_after(checkpoint.id().position());
        let next = later.find(|found| found.as_ref().map_or(true, is_prompt)).transpose()?;
        Ok(self.turns_before(next.map_or(u32::MAX, |next| next.id().position()), 1)?.pop())
    }
}

impl Turn {
    fn new(prompt: Checkpoint, newest_first: Vec<Checkpoint>) -> Result<Self> {
        let end = newest_first[0].clone();
        let marks: Vec<Marked> = newest_first.into_iter().rev().filter_map(Marked::of).collect();
        let own =
            attribution::changes(&marks)?.into_iter().filter(attribution::Found::is_surely_a_file);
        let own: BTreeSet<_> = own.map(|found| found.change.path).collect();
        let mut changes = Vec::new();
        if !own.is_empty() {
            changes = Listing::of(&prompt).changes_to(&Listing::of(&end))?;
            changes.retain(|change| own.contains(&change.path));
        }
        Ok(Self { prompt: Prompt { checkpoint: prompt, index: 0 }, end, changes })
    }
}

fn is_prompt(checkpoint: &Checkpoint) -> bool {
    Mark::of(checkpoint).is_some_and(|mark| matches!(mark.moment, Moment::Prompt { .. }))
}
