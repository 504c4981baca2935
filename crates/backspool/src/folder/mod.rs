//! Working folders: every byte, mode and symlink of one, saved and restored.
//!
//! ```
//! # fn main() -> backspool::Result<()> {
//! # let (store, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let (store, project) = (store.path(), project.path());
//! use backspool::folder::{Folder, RestoreOptions};
//! use backspool::{DEFAULT_OWNER, Store};
//!
//! let folder = Folder::new(&Store::open(store)?.owner(DEFAULT_OWNER)?, project)?;
//! std::fs::write(project.join("notes.txt"), "first")?;
//! let first = folder.save("First", "")?.checkpoint;
//! std::fs::write(project.join("notes.txt"), "never saved")?;
//!
//! folder.restore(&first, &RestoreOptions::default())?;
//! assert_eq!(std::fs::read_to_string(project.join("notes.txt"))?, "first");
//! folder.undo(&RestoreOptions::default())?;
//! assert_eq!(std::fs::read_to_string(project.join("notes.txt"))?, "never saved");
//! # Ok(()) }
//! ```

mod capture;
mod disk;
mod entry;
mod git;
mod listing;
mod patch;
mod path;
mod restore;
mod snapshot;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use self::capture::remove_stale_caches;
use self::capture::{Capture, Scope};
use self::disk::Directory;
pub use self::entry::{Entry, Omission};
pub use self::git::GitPosition;
use self::git::Repository;
pub use self::listing::{FileChange, Listed, Listing};
pub use self::patch::{FilePatch, Side};
pub use self::path::RelativePath;
pub use self::restore::{Obstacle, RestoreOptions, Restored, Reversal};
pub use self::snapshot::{Allowance, Snapshot};
use crate::Progress;
use crate::{Checkpoint, Error, ErrorKind, Kind, Owner, Result, Thread};

/// The slot that holds a [`Listing`].
pub const FILES: &str = "files";

/// Larger files are not captured, unless the limit is [raised](Folder::with_max_file_size).
pub const DEFAULT_MAX_FILE_SIZE: u64 = 1 << 30;

/// A subfolder that has a file of this name is never captured.
pub const OPT_OUT: &str = ".backspool-off";

/// Folders nested deeper than this are not captured.
pub const MAX_DEPTH: usize = 128;

/// A working folder, and the thread of its history.
#[derive(Clone)]
pub struct Folder {
    root: PathBuf,
    thread: Thread,
    max_file_size: Option<u64>,
    progress: Progress,
}

/// What a save did.
#[derive(Debug)]
pub struct Saved {
    /// The new version.
    pub checkpoint: Checkpoint,
    /// How many files and symlinks it holds.
    pub files: usize,
    /// What it should have held, and could not.
    pub left_out: Vec<LeftOut>,
}

/// A path that is not ignored, and still could not be captured.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    /// Where.
    pub path: RelativePath,
    /// Why, as it is recorded.
    pub reason: Omission,
    /// Why, for people.
    pub detail: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    git: Option<GitPosition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_file_size: Option<u64>,
    /// Where the repositories within the folder stood, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    nested: BTreeMap<String, GitPosition>,
}

impl Metadata {
    fn max_file_size(&self) -> u64 {
        self.max_file_size.unwrap_or(DEFAULT_MAX_FILE_SIZE)
    }
}

impl Folder {
    /// The folder at `path`. Its thread is named by its real path, and starts with the first save.
    pub fn new(owner: &Owner, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let root =
            path.canonicalize().map_err(|error| Error::io("find the folder", path, error))?;
        let store = owner.store().folder().and_then(|store| store.canonicalize().ok());
        if store.is_some_and(|store| root.starts_with(store)) {
            return Err(Error::invalid(format!("{} is the store's own folder", path.display())));
        }
        Self::at(owner, root)
    }

    fn at(owner: &Owner, root: PathBuf) -> Result<Self> {
        let thread = owner.thread(&path::escape(&root))?.of_kind(Kind::Folder);
        Ok(Self { root, thread, max_file_size: None, progress: Progress::default() })
    }

    /// `path`, or the nearest folder [above it](Self::and_above), that has a thread.
    pub fn find(owner: &Owner, path: impl AsRef<Path>) -> Result<Option<Self>> {
        for folder in Self::new(owner, path)?.and_above() {
            let folder = folder?;
            if folder.thread.exists()? {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    }

    /// This folder, and then each that it is in. A linked worktree is in no other.
    pub fn and_above(&self) -> impl Iterator<Item = Result<Self>> {
        let is_worktree =
            |root: &Path| Repository::at(root).is_some_and(|git| git.is_linked_worktree());
        std::iter::successors(Some(&*self.root), move |root| {
            root.parent().filter(|_| !is_worktree(root))
        })
        .map(|root| Self::at(self.thread.owner(), root.to_owned()))
    }

    /// The folder that `thread` is the history of. A fork of a folder's thread has none.
    pub fn of(thread: &Thread) -> Result<Option<Self>> {
        let root = path::unescape(thread.name()).filter(|root| root.is_absolute());
        let root = root.filter(|_| thread.info().is_ok_and(|info| info.kind == Kind::Folder));
        // If the name now leads through a symlink, it is another folder.
        let root = root.filter(|root| {
            root.canonicalize().is_ok_and(|real| real.as_os_str() == root.as_os_str())
        });
        root.map(|root| Self::at(thread.owner(), root)).transpose()
    }

    /// Captures files of up to `bytes`. The thread remembers this from its next checkpoint on.
    pub fn with_max_file_size(self, bytes: u64) -> Self {
        Self { max_file_size: Some(bytes), ..self }
    }

    /// Its absolute path, with no symlinks.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `path` as a path within the folder, if it is one. A relative one starts from `from`.
    pub fn locate(&self, from: &Path, path: &Path) -> Option<RelativePath> {
        let absolute = RelativePath::new(from.join(path).strip_prefix("/").ok()?).ok()?;
        RelativePath::new(
            Path::new("/").join(absolute.to_path_buf()).strip_prefix(&self.root).ok()?,
        )
        .ok()
    }

    /// Its history.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// Counters that another thread can watch while this one works.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Saves the folder as the next version. Files that have not changed are not read.
    pub fn save(&self, title: &str, description: &str) -> Result<Saved> {
        let _lock = Directory::open(&self.root)?.lock();
        retry_capture(|| {
            let capture = Capture::take(self, self.thread.owner().upload(), &Scope::default())?;
            let (files, left_out) = (capture.files, capture.left_out.clone());
            let checkpoint =
                capture.commit(&self.thread, |draft, _| draft.make_version(title, description))?;
            Ok(Saved { checkpoint, files, left_out })
        })
    }

    /// What has changed in the folder since `old`. Nothing is written, to it or to the store.
    pub fn changes_since(&self, old: &Listing) -> Result<Vec<FileChange>> {
        self.differences_from(old).map(listing::known_changes)
    }

    /// [`Listing::differences_to`], from `old` to the folder as it is now.
    pub fn differences_from(&self, old: &Listing) -> Result<Vec<FileChange>> {
        Capture::take(self, self.thread.owner().upload().discarding(), &Scope::default())?
            .differences_from(old)
    }

    fn metadata(&self, repository: Option<&Repository>) -> Result<Metadata> {
        let last =
            self.thread.head()?.map(|head| head.metadata::<Metadata>()).transpose()?.flatten();
        let max_file_size = self.max_file_size.or(last.and_then(|last| last.max_file_size));
        Ok(Metadata {
            git: repository.and_then(Repository::position),
            max_file_size,
            nested: BTreeMap::new(),
        })
    }
}

impl Listing {
    /// Where git stood when these files were saved.
    pub fn git(&self) -> Result<Option<GitPosition>> {
        Ok(self.metadata()?.git)
    }

    fn metadata(&self) -> Result<Metadata> {
        Ok(self.checkpoint().metadata()?.unwrap_or_default())
    }
}

/// A capture leans on what the store already holds. If that is pruned, collected or found damaged
/// meanwhile, the next capture knows it, and reads the files again.
fn retry_capture<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..3 {
        match attempt() {
            Err(error) if is_passing(&error) => {}
            result => return result,
        }
    }
    attempt()
}

fn is_passing(error: &Error) -> bool {
    use ErrorKind::{Damaged, NotFound, Overtaken, Stale};
    matches!(error.kind(), Damaged | NotFound | Overtaken | Stale)
}
