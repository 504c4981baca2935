//! Which changes to files are a conversation's own.
//!
//! One is, if an edit tool named its path, or if it appeared during a shell step that no other
//! conversation's step overlapped. What appeared between steps is someone else's.

use std::collections::BTreeMap;
use std::ops::Range;

use backspool::folder::{Entry, FileChange, Folder, Listing, Obstacle, RelativePath, Reversal};
use backspool::{Result, Timestamp};

use super::history::Marked;
use super::neighbours::{self, Activity};
use crate::mark::Moment;

const OVERLAPPED: &str = "another conversation was at work when it changed";
const UNSEEN: &str = "it changed around a step that was not seen from beginning to end";
const MOVED: &str = "it may be the only copy of something ignored that went in the same step";
const VANISHED: &str = "it was never captured, and is gone";
const UNCAPTURED: &str = "it was edited, and could not be captured";
const SHARED: &str = "someone else changed it too";

/// A change that is the conversation's, or may be.
pub struct Found {
    pub change: FileChange,
    pub doubt: Option<&'static str>,
    /// The index of the last snapshot before it.
    pub after: usize,
}

impl Found {
    /// Whether it is beyond doubt the conversation's, and is not of a folder.
    pub fn is_surely_a_file(&self) -> bool {
        self.doubt.is_none() && !self.change.is_of_a_folder()
    }
}

#[derive(Default)]
struct Findings {
    changes: Vec<Found>,
    lost: BTreeMap<RelativePath, &'static str>,
}

/// A call that can change files.
#[derive(Clone)]
struct Call<'m> {
    id: &'m str,
    edits: Option<Vec<RelativePath>>,
    /// Whether both of its hooks were recorded.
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

/// What it takes to revert all that the conversation did after the first of `marks`, and what it
/// did that no snapshot can bring back.
pub fn reversals(
    folder: &Folder,
    marks: &[Marked],
) -> Result<(BTreeMap<RelativePath, Reversal>, Vec<Obstacle>)> {
    let (mut findings, last) = walk(marks, &neighbours::activity(folder, marks[0].mark.began)?)?;
    if !last.calls.is_empty() {
        let since = folder.differences_from(&Listing::of(&marks[last.start].checkpoint))?;
        Interval { has_gap: true, ..last }.judge(since, false, &mut findings);
    }
    let (at_prompt, mut reversals) = (Listing::of(&marks[0].checkpoint), BTreeMap::new());
    for Found { change: FileChange { path, old, new }, doubt, .. } in findings.changes {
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
    let lost =
        findings.lost.into_iter().map(|(path, cause)| Obstacle { path, cause: cause.into() });
    Ok((reversals, lost.collect()))
}

/// The changes from the first of `marks` to the last snapshot among them.
pub fn changes(marks: &[Marked]) -> Result<Vec<Found>> {
    Ok(walk(marks, &[])?.0.changes)
}

/// Also returns the interval that no snapshot has ended yet.
fn walk<'m>(marks: &'m [Marked], others: &[Activity]) -> Result<(Findings, Interval<'m>)> {
    let (mut found, mut open, mut interval) =
        (Findings::default(), Vec::<Call>::new(), Interval::default());
    for (index, Marked { checkpoint, mark }) in marks.iter().enumerate() {
        if let Moment::End { call } = &mark.moment
            && !open.iter().any(|open| open.id == call)
        {
            interval.calls.push(Call { id: call, edits: None, ends: false });
        }
        let before = &marks[interval.start];
        if mark.has_snapshot() && before.mark.has_snapshot() && !interval.calls.is_empty() {
            let time = before.mark.began..checkpoint.created_at();
            let is_overlapped = others.iter().any(|other| {
                !other.id.shares_thread_with(checkpoint.id()) && overlap(&other.time, &time)
            });
            let (old, new) = (Listing::of(&before.checkpoint), Listing::of(checkpoint));
            interval.judge(old.differences_to(&new)?, is_overlapped, &mut found);
            for named in interval.calls.iter().flat_map(|call| call.edits.iter().flatten()) {
                let is_uncaptured =
                    new.nearest(named)?.is_some_and(|nearest| nearest.entry.omission().is_some());
                found.lost.extend(is_uncaptured.then(|| (named.clone(), UNCAPTURED)));
            }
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
    fn judge(&self, differences: Vec<FileChange>, is_overlapped: bool, findings: &mut Findings) {
        let has_shell = self.calls.iter().any(|call| call.edits.is_none());
        let vanished = if has_shell { vanished(&differences) } else { Vec::new() };
        let verdict = |call: &Call, change: &FileChange| {
            // An edit tool also makes the folders that lead to its file.
            let is_its = |named: &RelativePath| {
                *named == change.path || change.old.is_none() && change.path.covers(named)
            };
            match &call.edits {
                Some(edits) if !edits.iter().any(is_its) => None,
                _ if self.has_gap || !call.ends => Some(Some(UNSEEN)),
                None if !vanished.is_empty() && change.old.is_none() => Some(Some(MOVED)),
                None if is_overlapped => Some(Some(OVERLAPPED)),
                _ => Some(None),
            }
        };
        let judge = |change: FileChange| {
            let doubt = self.calls.iter().filter_map(|call| verdict(call, &change)).min()?;
            Some(Found { change, doubt, after: self.start })
        };
        findings.changes.extend(FileChange::certain(differences).into_iter().filter_map(judge));
        findings.lost.extend(vanished.into_iter().map(|path| (path, VANISHED)));
    }
}

/// What was not captured and is gone, unless it only moved along with its folder.
fn vanished(differences: &[FileChange]) -> Vec<RelativePath> {
    let name = |change: &FileChange| change.path.to_path_buf().file_name().map(ToOwned::to_owned);
    let is_uncaptured =
        |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.omission().is_some());
    let hidden: Vec<&FileChange> =
        differences.iter().filter(|change| is_uncaptured(&change.new)).collect();
    let is_gone = |change: &&FileChange| {
        let explains = |other: &&FileChange| {
            other.path.covers(&change.path) || other.old.is_none() && name(other) == name(change)
        };
        is_uncaptured(&change.old) && change.new.is_none() && !hidden.iter().any(explains)
    };
    differences.iter().filter(is_gone).map(|change| change.path.clone()).collect()
}

fn overlap(a: &Range<Timestamp>, b: &Range<Timestamp>) -> bool {
    a.start < b.end && b.start < a.end
}
