//! Which changes to files are a conversation's own.
//!
//! One is, if an edit tool named its path, or if it appeared during a shell step that no other
//! conversation's step overlapped. What appeared between steps is someone else's.

use std::collections::BTreeMap;
use std::ops::Range;

use backspool::folder::{FileChange, Folder, Listing, RelativePath, Reversal};
use backspool::{Result, Timestamp};

use super::history::Marked;
use super::neighbours::{self, Activity};
use crate::mark::Moment;

const OVERLAPPED: &str = "another conversation was at work when it changed";
const UNSEEN: &str = "it changed around a step that was not seen from beginning to end";
const SHARED: &str = "someone else changed it too";

/// A change that is the conversation's, or may be.
pub struct Found {
    pub change: FileChange,
    pub doubt: Option<&'static str>,
    /// The index of the last snapshot before it.
    pub after: usize,
}

/// A call that can change files.
#[derive(Clone)]
struct Call<'m> {
    id: &'m str,
    edits: Option<Vec<RelativePath>>,
    ends: bool,
}

/// The time from one snapshot to the next.
#[derive(Default)]
struct Interval<'m> {
    start: usize,
    /// Those that were under way at any time in it.
    calls: Vec<Call<'m>>,
    /// Whether a snapshot is missing within it.
    has_gap: bool,
}

/// What it takes to revert all that the conversation did after the first of `marks`.
pub fn reversals(folder: &Folder, marks: &[Marked]) -> Result<BTreeMap<RelativePath, Reversal>> {
    let (mut found, last) = walk(marks, &neighbours::activity(folder, marks[0].mark.began)?)?;
    if !last.calls.is_empty() {
        let since = folder.changes_since(&Listing::of(&marks[last.start].checkpoint))?;
        let is_certain = |change: &FileChange| {
            [&change.old, &change.new].into_iter().flatten().all(|entry| entry.omission().is_none())
        };
        found.extend(
            Interval { has_gap: true, ..last }.judge(since.into_iter().filter(is_certain), false),
        );
    }
    let (at_prompt, mut reversals) = (Listing::of(&marks[0].checkpoint), BTreeMap::new());
    for Found { change: FileChange { path, old, new }, doubt, .. } in found {
        if !reversals.contains_key(&path) {
            // An ignored file is first seen when a tool names it.
            let original = match at_prompt.nearest(&path)? {
                Some(nearest) if nearest.entry.omission().is_some() => old.clone(),
                nearest => {
                    nearest.filter(|nearest| nearest.path == path).map(|nearest| nearest.entry)
                }
            };
            reversals.insert(
                path.clone(),
                Reversal { expected: Some(vec![original.clone()]), original, doubt: None },
            );
        }
        let Some(Reversal { expected: Some(own), doubt: known, .. }) = reversals.get_mut(&path)
        else {
            continue;
        };
        *known =
            known.take().or(doubt.or((!own.contains(&old)).then_some(SHARED)).map(str::to_owned));
        own.push(new);
    }
    Ok(reversals)
}

/// The changes from the first of `marks` to the last snapshot among them.
pub fn changes(marks: &[Marked], others: &[Activity]) -> Result<Vec<Found>> {
    Ok(walk(marks, others)?.0)
}

/// Also returns the interval that no snapshot has ended yet.
fn walk<'m>(marks: &'m [Marked], others: &[Activity]) -> Result<(Vec<Found>, Interval<'m>)> {
    let (mut found, mut open, mut interval) = (Vec::new(), Vec::<Call>::new(), Interval::default());
    for (index, Marked { checkpoint, mark }) in marks.iter().enumerate() {
        let before = &marks[interval.start];
        if mark.has_snapshot() && before.mark.has_snapshot() && !interval.calls.is_empty() {
            let time = before.mark.began..checkpoint.created_at();
            let is_overlapped = others.iter().any(|other| {
                !other.id.shares_thread_with(checkpoint.id()) && overlap(&other.time, &time)
            });
            let changes =
                Listing::of(&before.checkpoint).certain_changes_to(&Listing::of(checkpoint))?;
            found.extend(interval.judge(changes.into_iter(), is_overlapped));
        }
        match &mark.moment {
            Moment::Begin { call, edits } => {
                let edits = edits
                    .as_ref()
                    .map(|paths| paths.iter().map(RelativePath::new).collect::<Result<_>>());
                open.push(Call {
                    id: call,
                    edits: edits.transpose()?,
                    ends: end_of(call, &marks[index + 1..]).is_some(),
                });
                interval.calls.extend(open.last().cloned());
            }
            Moment::End { call } => open.retain(|open| open.id != call),
            // One that does end later is a subagent's, at work in the background.
            Moment::Prompt { .. } | Moment::Reply => open.retain(|open| open.ends),
        }
        if mark.has_snapshot() {
            interval = Interval { start: index, calls: open.clone(), has_gap: false };
        }
        interval.has_gap |= mark.no_snapshot.is_some();
    }
    Ok((found, interval))
}

/// A client that gives no ids reuses ours, so the search stops at the next call that has this one.
pub fn end_of<'m>(id: &str, later: &'m [Marked]) -> Option<&'m Marked> {
    let has_id = |one: &&Marked| matches!(&one.mark.moment, Moment::Begin { call, .. } | Moment::End { call } if call == id);
    later.iter().find(has_id).filter(|one| matches!(one.mark.moment, Moment::End { .. }))
}

impl Interval<'_> {
    fn judge(&self, changes: impl Iterator<Item = FileChange>, is_overlapped: bool) -> Vec<Found> {
        let verdict = |call: &Call, change: &FileChange| {
            // An edit tool also makes the folders that lead to its file.
            let is_its = |named: &RelativePath| {
                *named == change.path || change.old.is_none() && change.path.covers(named)
            };
            match &call.edits {
                Some(edits) if !edits.iter().any(is_its) => None,
                _ if self.has_gap || !call.ends => Some(Some(UNSEEN)),
                None if is_overlapped => Some(Some(OVERLAPPED)),
                _ => Some(None),
            }
        };
        let judge = |change: FileChange| {
            let doubt = self.calls.iter().filter_map(|call| verdict(call, &change)).min()?;
            Some(Found { change, doubt, after: self.start })
        };
        changes.filter_map(judge).collect()
    }
}

fn overlap(a: &Range<Timestamp>, b: &Range<Timestamp>) -> bool {
    a.start < b.end && b.start < a.end
}
