//! The present state of a working folder, read but not yet committed.

mod cache;
mod read;
mod rules;
mod scan;

pub(crate) use self::cache::remove_stale as remove_stale_caches;
use self::cache::{CacheFile, Clock, Records};
pub(super) use self::read::{Failure, Reader};
pub(super) use self::scan::Forced;
use self::scan::Scanner;
use super::disk::Directory;
use super::git::Repository;
use super::listing::{Overlay, set_files};
use super::{FileChange, Folder, LeftOut, Listing, Metadata, RelativePath};
use crate::{Checkpoint, Draft, Result, Upload};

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
}

impl Capture {
    /// Writes the content of each file that has changed to `upload`.
    pub fn take(folder: &Folder, upload: Upload, forced: &Forced) -> Result<Self> {
        let (owner, clock, metadata) = (folder.thread.owner(), Clock::now(), folder.metadata()?);
        let cache = CacheFile::of(owner, &folder.root);
        let (base, cached) = cache.load(owner)?.unzip();
        let repository = Repository::around(&folder.root);
        let excluded =
            repository.iter().flat_map(Repository::own_folders).chain(owner.store().folder());
        let scanner = Scanner {
            root: &folder.root,
            cache: Records::index(cached.as_deref().unwrap_or_default()),
            forced,
            reader: Reader {
                upload: &upload,
                max_file_size: metadata.max_file_size(),
                progress: &folder.progress,
            },
            clock,
            excluded: excluded.filter_map(|path| rustix::fs::stat(path).ok()).collect(),
            findings: Default::default(),
        };
        let scan::Findings { changes, records, mut left_out, litter, files } =
            scanner.scan(Directory::open(&folder.root)?)?;
        left_out.sort_by(|a, b| a.path.cmp(&b.path));
        let overlay = changes.into_iter().collect();
        Ok(Self { base, overlay, upload, cache, records, metadata, left_out, litter, files })
    }

    /// Every path at which `old` differs from the present, captured or not.
    pub fn differences_from(&self, old: &Listing) -> Result<Vec<FileChange>> {
        old.differences(self.base.as_ref(), &self.overlay)
    }

    /// Makes it the head of the folder's thread. `describe` says why.
    pub fn commit(
        self,
        folder: &Folder,
        describe: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<Checkpoint> {
        let checkpoint = folder.thread.commit_upload(self.upload, |draft| {
            draft.set_metadata(&self.metadata)?;
            set_files(draft, self.base.as_ref(), self.overlay.iter())?;
            describe(draft)
        })?;
        self.cache.save(&checkpoint, &self.records);
        Ok(checkpoint)
    }
}
