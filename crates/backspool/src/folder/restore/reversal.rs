//! Taking back one writer's changes, in a folder that others write to as well.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use super::Obstacle;
use super::plan::{Plan, Selection};
use crate::folder::{Entry, FileChange, RelativePath};

/// The mode of a folder that has to be made again, where none was recorded.
const FOLDER: Entry = Entry::Folder { mode: 0o755 };

/// One path to put back.
#[derive(Clone, Debug)]
pub struct Reversal {
    /// What it should be again.
    pub original: Option<Entry>,
    /// What the writer has made of it since. Anything else that is there is someone else's work,
    /// and is left alone. With `None`, anything may be replaced.
    pub expected: Option<Vec<Option<Entry>>>,
    /// Why it is left alone even so, unless it is as it should be already.
    pub doubt: Option<String>,
}

pub fn plan(
    present: &BTreeMap<RelativePath, Entry>,
    reversals: &BTreeMap<RelativePath, Reversal>,
) -> Plan {
    let (mut conflicts, mut wanted) = (Vec::new(), BTreeMap::new());
    for (path, Reversal { original, expected, doubt }) in reversals {
        let now = present.get(path).cloned();
        let is_foreign = expected.as_ref().is_some_and(|expected| !expected.contains(&now));
        let cause =
            doubt.clone().or(is_foreign.then(|| "someone else has changed it since".into()));
        match cause {
            _ if now == *original => {}
            Some(cause) => conflicts.push(Obstacle { path: path.clone(), cause }),
            None => drop(wanted.insert(path.clone(), original.clone())),
        }
    }
    let selected: BTreeSet<RelativePath> = wanted.keys().cloned().collect();
    // The planner must also see the folders that lead to a path, and all that is in one which goes.
    for path in &selected {
        if wanted[path].is_some() {
            for above in
                path.ancestors().filter(|above| !present.get(above).is_some_and(Entry::is_folder))
            {
                wanted.entry(above).or_insert(Some(FOLDER));
            }
        }
        if !wanted[path].as_ref().is_some_and(Entry::is_folder) {
            for (below, _) in present
                .range((Excluded(path), Unbounded))
                .take_while(|(below, _)| path.covers(below))
            {
                wanted.entry(below.clone()).or_insert(None);
            }
        }
    }
    let difference = |(path, new)| FileChange { old: present.get(&path).cloned(), path, new };
    let differences: Vec<FileChange> = wanted.into_iter().map(difference).collect();
    let mut plan = Plan::make(&differences, &Selection::Only(selected));
    plan.conflicts.extend(conflicts);
    plan.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
    plan
}
