//! A restore that was killed, or met obstacles. Running it again must end as if it had run once.

use std::collections::BTreeSet;

use super::plan::{Plan, Selection};
use crate::folder::capture::Scope;
use crate::folder::listing::set_files;
use crate::folder::{Entry, FileChange, Folder, Listing, Omission, RelativePath};
use crate::{Checkpoint, Result};

/// The thread's head, if it is a restore or an undo that did not get everything done.
pub struct Unfinished {
    pub restore: Checkpoint,
    before: Listing,
    /// What it set out to do.
    planned: Vec<FileChange>,
}

impl Unfinished {
    pub fn find(folder: &Folder) -> Result<Option<Self>> {
        let head = folder.thread.head()?.filter(|head| head.reason().restoration().is_some());
        let finished = || folder.thread.owner().store().settings().get(&setting(folder));
        let Some(head) = head else { return Ok(None) };
        if finished()?.is_some_and(|id| id == head.id().to_string().as_bytes()) {
            return Ok(None);
        }
        let (restore, Some(before)) = folder.thread.undoable()? else { return Ok(None) };
        let before = Listing::of(&before);
        let planned = before.differences_to(&Listing::of(&restore))?;
        Ok(Some(Self { restore, before, planned }))
    }

    /// Notes that `restore` needs no second run. If that fails, one would only be undone along with it.
    pub fn rule_out(folder: &Folder, restore: &Checkpoint) {
        let settings = folder.thread.owner().store().settings();
        settings.set(&setting(folder), restore.id().to_string().as_bytes()).ok();
    }

    /// The folder as the first run saw it, whatever that has done to the ignore files since.
    pub fn scope(&self) -> Result<Scope> {
        let listed = self.before.under(&RelativePath::default())?.into_iter();
        let ignored = listed.filter(|one| one.entry.omission() == Some(Omission::Ignored));
        Ok(Scope {
            forced: self.planned.iter().map(|step| (step.path.clone(), false)).collect(),
            hidden: ignored.map(|one| one.path).collect(),
            budget: None,
        })
    }

    /// Commits the state that undo should lead to: `present`, as if the first run had not begun.
    pub fn commit_state_before(&self, present: &Checkpoint) -> Result<Checkpoint> {
        let now = Listing::of(present);
        let entries = now.get_each(self.planned.iter().map(|step| &step.path))?;
        let is_ours = |(step, entry): &(&FileChange, Option<Entry>)| {
            *entry == step.new || entry.as_ref().is_none_or(Entry::is_folder)
        };
        let ours: BTreeSet<RelativePath> = self
            .planned
            .iter()
            .zip(entries)
            .filter(is_ours)
            .map(|(step, _)| step.path.clone())
            .collect();
        let back = Plan::make(&now.differences_to(&self.before)?, &Selection::Exactly(ours));
        present.thread().clone().if_head(Some(present.id())).commit(|draft| {
            draft.set_label("before restore");
            draft.set_metadata(&now.metadata()?)?;
            set_files(draft, Some(&now), back.steps.iter().map(|step| (&step.path, &step.new)))
        })
    }
}

fn setting(folder: &Folder) -> String {
    let thread = [folder.thread.owner().name(), folder.thread.name()].join("\n");
    format!("restored/{}", &blake3::hash(thread.as_bytes()).to_hex()[..32])
}
