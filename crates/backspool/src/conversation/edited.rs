//! Which files the tool calls in messages have changed.
//!
//! A step's are recorded as it is written. Messages are also saved and imported as whole lists, so
//! theirs are worked out when they are asked for.

use std::collections::HashMap;

use super::transcript::backwards;
use super::{Message, Part, PartKind, Step, Transcript};
use crate::{Result, json};

/// How many of the newest messages, and of the newest steps, are looked through.
const LOOK_BACK: usize = 2000;

impl Transcript {
    /// The newest first. A call counts unless its result is an error.
    pub(super) fn files_edited_in_messages(&self) -> Result<Vec<String>> {
        // By the id of a call that has not been met yet: whether it succeeded.
        let (mut paths, mut outcomes) = (Vec::new(), HashMap::new());
        let mentions_tools = memchr::memmem::Finder::new("\"tool");
        for found in backwards(&self.messages, self.messages.len().saturating_sub(LOOK_BACK)) {
            let (_, item) = found?;
            if mentions_tools.find(item.bytes()).is_none() {
                continue;
            }
            let parts = Message::from_item(&item)?.parts();
            for part in parts.into_iter().rev().filter(|part| part.kind == PartKind::Tool) {
                if part.name.is_none() {
                    outcomes.insert(part.tool_id, part.error.is_null());
                } else if outcomes.remove(&part.tool_id).unwrap_or(part.error.is_null()) {
                    paths.extend(part.edited_paths());
                }
            }
        }
        // What is left answers calls that were made in steps.
        let mut steps = backwards(&self.steps, self.steps.len().saturating_sub(LOOK_BACK));
        while !outcomes.is_empty()
            && let Some(found) = steps.next()
        {
            let calls = json::read::<Step>(&found?.1)?.parts.into_iter().filter(Part::is_pending);
            let done = calls.rev().filter(|call| outcomes.remove(&call.tool_id) == Some(true));
            paths.extend(done.flat_map(|call| call.edited_paths()));
        }
        Ok(paths)
    }
}
