//! Writing a checkpoint's files somewhere other than their own folder.

use std::path::Path;

use super::plan::{Plan, Selection};
use super::{Obstacle, RestoreOptions, Restored, checks};
use crate::folder::disk::Directory;
use crate::folder::listing::{Overlay, is_captured};
use crate::folder::{Entry, FileChange, Listing, Omission};
use crate::{Error, Progress, Result};

impl Listing {
    /// Writes the files, or those that `options` names, into another folder. That is created if
    /// need be, and nothing in it is overwritten.
    pub fn export(
        &self,
        folder: &Path,
        options: &RestoreOptions,
        progress: &Progress,
    ) -> Result<Restored> {
        for path in options.paths.iter().filter(|path| !path.is_root()) {
            if !is_captured(&self.get(path)?) {
                return Err(Error::not_found(format!(
                    "{} does not have {path}",
                    self.checkpoint()
                )));
            }
        }
        let additions: Vec<FileChange> = self
            .differences(None, &Overlay::new())?
            .into_iter()
            .map(FileChange::reversed)
            .collect();
        let selection = Selection::under(&options.paths);
        let plan = Plan::make(&additions, &selection);
        checks::safe_to_write(self, &plan.steps)?;
        let mut restored = Restored { changes: plan.steps, ..Restored::default() };
        for change in additions.iter().filter(|change| selection.includes(&change.path)) {
            if let Some(reason @ (Omission::TooLarge | Omission::Unreadable)) =
                change.new.as_ref().and_then(Entry::omission)
            {
                restored.left_out.push(Obstacle {
                    path: change.path.clone(),
                    cause: format!("it was {reason}"),
                });
            }
        }
        if options.dry_run {
            let is_taken = |step: &mut FileChange| {
                let found = folder.join(step.path.to_path_buf()).symlink_metadata();
                found.is_ok_and(|found| {
                    !(found.is_dir() && step.new.as_ref().is_some_and(Entry::is_folder))
                })
            };
            let obstacle =
                |step: FileChange| Obstacle { path: step.path, cause: "something is there".into() };
            restored.obstacles = restored.changes.extract_if(.., is_taken).map(obstacle).collect();
        } else {
            std::fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
            restored.carry_out(&Directory::open(folder)?, self.checkpoint(), progress);
        }
        Ok(restored)
    }
}
