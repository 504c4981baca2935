//! The present state of a working folder, read but not yet committed.

mod budget;
mod cache;
mod read;
mod rules;
mod scan;
mod writers;

use std::collections::BTreeMap;
use std::path::Path;

pub(super) use self::budget::Budget;
pub(crate) use self::cache::remove_stale as remove_stale_caches;
use self::cache::{CacheFile, Clock, Records};
pub(super) use self::read::{Failure, Reader};
use self::scan::Scanner;
pub(super) use self::scan::{Forced, Scope};
use super::disk::Directory;
use super::git::Repository;
use super::listing::{Overlay, set_files};
use super::{Entry, FileChange, Folder, LeftOut, Listing, Metadata, RelativePath};
use crate::{Checkpoint, Draft, Result, Thread, Upload};

/// [`Capture::differences_from`], for while the capture is being committed.
pub(super) type Changes<'a> = &'a dyn Fn(&Listing) -> Result<Vec<FileChange>>;

/// The listing that the stat cache describes, and what differs from it.
pub(super) struct Capture {
    base: Option<Listing>,
    overlay: Overlay,
    upload: Upload,
    cache: CacheFile,
    records: Vec<u8>,
    pub metadata: Metadata,
    pub left_out: Vec<LeftOut>,
    pub litter: Vec<RelativePath>,
    pub files: usize,
    /// Where nested repositories keep their own data under a name other than `.git`.
    pub git_folders: Vec<RelativePath>,
}

impl Capture {
    /// Writes the content of each file that has changed to `upload`.
    pub fn take(folder: &Folder, upload: Upload, scope: &Scope) -> Result<Self> {
        let (owner, clock, repository) =
            (folder.thread.owner(), Clock::now(), Repository::around(&folder.root));
        let mut metadata = folder.metadata(repository.as_ref())?;
        let cache = CacheFile::of(owner, &folder.root);
        let (base, cached) = cache.load(owner)?.unzip();
        let local = owner.store().location().and_then(crate::Location::local_folder);
        let excluded = repository.iter().flat_map(Repository::own_folders).chain(local.as_deref());
        let scanner = Scanner {
            root: &folder.root,
            cache: Records::index(cached.as_deref().unwrap_or_default()),
            scope,
            reader: Reader {
                upload: &upload,
                max_file_size: metadata.max_file_size(),
                progress: &folder.progress,
            },
            clock,
            excluded: excluded.filter_map(|path| rustix::fs::stat(path).ok()).collect(),
            findings: Default::default(),
        };
        let scan::Findings { changes, records, mut left_out, litter, files, nested } =
            scanner.scan(Directory::open(&folder.root)?)?;
        left_out.sort_by(|a, b| a.path.cmp(&b.path));
        let positions =
            nested.iter().filter_map(|(path, git)| Some((path.to_string(), git.position()?)));
        metadata.nested = positions.collect();
        let own_folders = nested.iter().flat_map(|(_, git)| git.own_folders());
        let within = |path: &Path| RelativePath::new(path.strip_prefix(&folder.root).ok()?).ok();
        let git_folders =
            own_folders.filter_map(within).filter(RelativePath::is_safe_to_write).collect();
        let overlay = changes.into_iter().collect();
        Ok(Self {
            base,
            overlay,
            upload,
            cache,
            records,
            metadata,
            left_out,
            litter,
            files,
            git_folders,
        })
    }

    /// All that is there, captured or not.
    pub fn entries(&self) -> Result<BTreeMap<RelativePath, Entry>> {
        let listed =
            self.base.as_ref().map(|base| base.under(&RelativePath::default())).transpose()?;
        let mut entries: Overlay =
            listed.into_iter().flatten().map(|one| (one.path, Some(one.entry))).collect();
        entries.extend(self.overlay.clone());
        Ok(entries.into_iter().filter_map(|(path, entry)| Some((path, entry?))).collect())
    }

    /// Every path at which `old` differs from the present, captured or not.
    pub fn differences_from(&self, old: &Listing) -> Result<Vec<FileChange>> {
        old.differences(self.base.as_ref(), &self.overlay)
    }

    /// Makes it the files of the head of `thread`. `describe` says why.
    pub fn commit(
        self,
        thread: &Thread,
        mut describe: impl FnMut(&mut Draft, Changes) -> Result<()>,
    ) -> Result<Checkpoint> {
        let checkpoint = thread.commit_upload(self.upload, |draft| {
            draft.set_metadata(&self.metadata)?;
            set_files(draft, self.base.as_ref(), self.overlay.iter())?;
            describe(draft, &|old| old.differences(self.base.as_ref(), &self.overlay))
        })?;
        self.cache.save(&checkpoint, &self.records);
        Ok(checkpoint)
    }
}
