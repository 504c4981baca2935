//! When other conversations were at work on the same files.

use std::ops::Range;

use backspool::folder::Folder;
use backspool::{CheckpointId, Result, SignedDuration, Timestamp};

use super::history::Marked;
use crate::mark::Moment;
use crate::session;

/// A call whose end was never reported, in a turn that never ended, is taken to last this long.
const LONGEST_CALL: SignedDuration = SignedDuration::from_hours(1);

/// One call that could change files.
pub struct Activity {
    /// The checkpoint of its beginning.
    pub id: CheckpointId,
    pub time: Range<Timestamp>,
}

/// The calls since `since` of every conversation in the folder, above it or beneath it.
pub fn activity(folder: &Folder, since: Timestamp) -> Result<Vec<Activity>> {
    let (owner, since) = (folder.thread().owner(), since - LONGEST_CALL);
    let mut prefixes = vec![format!("{}/", folder.thread().name())];
    for above in folder.and_above() {
        prefixes.push(format!("{}:", above?.thread().name()));
    }
    let mut activity = Vec::new();
    for info in prefixes.iter().flat_map(|prefix| session::named(owner, prefix)) {
        let thread = owner.thread(&info?.name)?;
        let recent = thread
            .checkpoints()
            .take_while(|found| found.as_ref().map_or(true, |found| found.created_at() >= since));
        let mut marks = recent
            .filter_map(|found| found.map(Marked::of).transpose())
            .collect::<Result<Vec<_>>>()?;
        marks.reverse();
        activity.extend((0..marks.len()).filter_map(|index| call_at(&marks[index..])));
    }
    Ok(activity)
}

/// A tool runs after the hook before it has ended, and before the next begins.
fn call_at(marks: &[Marked]) -> Option<Activity> {
    let (Marked { checkpoint, mark }, later) = marks.split_first()?;
    let Moment::Begin { call, .. } = &mark.moment else { return None };
    let start = checkpoint.created_at();
    let turn_end = || {
        later.iter().find(|one| matches!(one.mark.moment, Moment::Prompt { .. } | Moment::Reply))
    };
    let end = match super::attribution::end_of(call, later) {
        Some(end) => end.mark.began,
        None => turn_end().map_or(Timestamp::MAX, |end| end.mark.began).min(start + LONGEST_CALL),
    };
    Some(Activity { id: checkpoint.id(), time: start..end })
}
