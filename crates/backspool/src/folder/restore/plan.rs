//! Decides what a restore does, from the paths at which the present and the target differ.
//!
//! The rule: nothing is deleted or overwritten unless the present state holds it, and what the
//! target did not look at is left alone.

use std::collections::BTreeSet;

use super::Obstacle;
use crate::folder::capture::Forced;
use crate::folder::listing::is_captured;
use crate::folder::{Entry, FileChange, Omission, RelativePath};

/// Which paths to restore. The folders that lead to them come too.
pub enum Selection {
    /// These, and everything beneath them.
    Under(Vec<RelativePath>),
    /// These, and whatever stands in their way.
    Exactly(BTreeSet<RelativePath>),
    /// These, unless anything else stands in their way.
    Only(BTreeSet<RelativePath>),
}

#[derive(Default)]
pub struct Plan {
    /// From the present to the target, in order of path.
    pub steps: Vec<FileChange>,
    /// Ignored paths that stand in the way. Once they are captured, the plan must be made again.
    pub wanted: Forced,
    pub obstacles: Vec<Obstacle>,
    /// Paths that are left alone to spare someone else's work.
    pub conflicts: Vec<Obstacle>,
}

impl Selection {
    pub fn under(paths: &[RelativePath]) -> Self {
        Self::Under(if paths.is_empty() { vec![RelativePath::default()] } else { paths.to_vec() })
    }

    pub fn includes(&self, path: &RelativePath) -> bool {
        match self {
            Self::Under(tops) => tops.iter().any(|top| top.covers(path)),
            Self::Exactly(paths) | Self::Only(paths) => paths.contains(path),
        }
    }

    fn spares(&self, change: &FileChange) -> bool {
        matches!(self, Self::Only(paths) if change.old.is_some() && !paths.contains(&change.path))
    }
}

impl Plan {
    /// In `differences`, `old` is the present and `new` the target.
    pub fn make(differences: &[FileChange], selection: &Selection) -> Self {
        let mut plan = Self::default();
        plan.visit_each(differences, selection);
        plan.steps.sort_by(|a, b| a.path.cmp(&b.path));
        plan
    }

    fn visit_each(&mut self, mut differences: &[FileChange], selection: &Selection) {
        while let [here, rest @ ..] = differences {
            let below;
            (below, differences) =
                rest.split_at(rest.iter().take_while(|next| here.path.covers(&next.path)).count());
            self.visit(here, below, selection);
        }
    }

    fn visit(&mut self, here: &FileChange, below: &[FileChange], selection: &Selection) {
        let selected = selection.includes(&here.path);
        match (&here.old, &here.new) {
            (_, Some(Entry::NotCaptured { .. })) => {}
            (Some(Entry::NotCaptured { reason }), _) => {
                let due = std::iter::once(here).chain(below);
                let mut due = due
                    .filter(|change| is_captured(&change.new) && selection.includes(&change.path))
                    .peekable();
                if due.peek().is_some() {
                    self.obstruct(&here.path, &here.path, *reason);
                }
                if *reason == Omission::Ignored {
                    // Whatever stands where a file must go is in the way, to any depth.
                    let reach = |change: &FileChange| {
                        (change.path.clone(), !change.new.as_ref().is_some_and(Entry::is_folder))
                    };
                    self.wanted.extend(due.map(reach));
                }
            }
            (Some(Entry::Folder { .. }), None) => {
                let before = self.steps.len();
                self.visit_each(below, selection);
                if selected && self.steps.len() - before == below.len() {
                    self.steps.push(here.clone());
                }
            }
            (old, Some(Entry::Folder { .. })) => {
                let before = self.steps.len();
                self.visit_each(below, selection);
                let is_needed =
                    self.steps.len() > before && !old.as_ref().is_some_and(Entry::is_folder);
                if is_needed && selection.spares(here) {
                    let blocked =
                        self.steps.drain(before..).map(|step| in_the_way(&step.path, &here.path));
                    self.conflicts.extend(blocked);
                } else if selected || is_needed {
                    self.steps.push(here.clone());
                }
            }
            _ if selected => match below.iter().find(|change| selection.spares(change)) {
                Some(spared) => self.conflicts.push(in_the_way(&here.path, &spared.path)),
                None => self.replace(here, below),
            },
            _ => {}
        }
    }

    /// Puts a file, a symlink or nothing at `here`. If a folder is there now, `below` is all of it.
    fn replace(&mut self, here: &FileChange, below: &[FileChange]) {
        let unsaved = below
            .iter()
            .filter_map(|change| Some((&change.path, change.old.as_ref()?.omission()?)));
        match unsaved.max_by_key(|(_, reason)| *reason != Omission::Ignored) {
            Some((inside, reason)) => {
                self.obstruct(&here.path, inside, reason);
                self.wanted
                    .extend((reason == Omission::Ignored).then(|| (here.path.clone(), true)));
            }
            None => {
                self.steps
                    .extend(below.iter().map(|change| FileChange { new: None, ..change.clone() }));
                self.steps.push(here.clone());
            }
        }
    }

    fn obstruct(&mut self, path: &RelativePath, blocker: &RelativePath, reason: Omission) {
        let what =
            if path == blocker { "what is there now".to_owned() } else { blocker.to_string() };
        let cause = format!("{what} cannot be saved first: it is {reason}");
        self.obstacles.push(Obstacle { path: path.clone(), cause });
    }
}

fn in_the_way(path: &RelativePath, blocker: &RelativePath) -> Obstacle {
    Obstacle { path: path.clone(), cause: format!("{blocker} is in the way") }
}
