//! Carries a plan out on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};

use super::Obstacle;
use crate::Progress;
use crate::folder::capture::{Failure, Reader};
use crate::folder::disk::{self, Directory};
use crate::folder::{Entry, FileChange, RelativePath};
use crate::{Checkpoint, Error, Result};

/// What the owner needs of a folder to change its entries.
const WRITABLE: u16 = 0o700;

/// How many files of one folder a thread takes at a time.
const FILES_A_TASK: usize = 32;

struct Applier<'a> {
    root: &'a Directory,
    /// Holds the contents to write.
    target: &'a Checkpoint,
    progress: &'a Progress,
    failures: Mutex<Vec<Obstacle>>,
}

/// Does every step that can be done, and returns those that could not.
pub fn apply(
    root: &Directory,
    steps: &[FileChange],
    target: &Checkpoint,
    progress: &Progress,
) -> Vec<Obstacle> {
    let applier = Applier { root, target, progress, failures: Mutex::default() };
    let parents: BTreeSet<RelativePath> = steps.iter().map(|step| step.path.split().0).collect();
    let mut final_modes = applier.unlock_folders(parents.iter());

    // Removals come first, so that files and folders can swap places and names can change case.
    let removals = steps.iter().filter(|step| is_leaf(&step.old) && !is_leaf(&step.new));
    applier
        .in_parallel(removals, |directory, name, step| applier.remove_file(directory, name, step));
    for step in steps.iter().rev().filter(|step| is_folder(&step.old) && !is_folder(&step.new)) {
        applier.attempt(&step.path, |directory, name| {
            Ok(fs::unlinkat(&directory.0, name, AtFlags::REMOVEDIR).map_err(io::Error::from)?)
        });
    }
    for step in steps {
        if let Some(Entry::Folder { mode }) = step.new {
            applier.attempt(&step.path, |directory, name| {
                let is_ours = is_folder(&step.old) || make_folder(directory, name, mode)?;
                final_modes.extend(is_ours.then(|| (step.path.clone(), mode)));
                Ok(())
            });
        } else {
            final_modes.remove(&step.path);
        }
    }
    let writes = steps.iter().filter(|step| is_leaf(&step.new));
    applier.in_parallel(writes, |directory, name, step| applier.write(directory, name, step));
    for (path, &mode) in final_modes.iter().rev() {
        let set = root.descend(path).and_then(|directory| set_mode(&directory.0, mode));
        applier.note(path, set.map_err(Error::from));
    }
    let mut failures = applier.failures.into_inner();
    failures.sort_by(|a, b| a.path.cmp(&b.path));
    failures.dedup_by(|a, b| a.path == b.path);
    failures
}

/// Removes the temporary files that a killed restore left behind.
pub fn remove_litter(root: &Directory, litter: &[RelativePath]) {
    for (folder, name) in litter.iter().map(RelativePath::split) {
        root.descend(&folder)
            .and_then(|open| Ok(fs::unlinkat(&open.0, name, AtFlags::empty())?))
            .ok();
    }
}

impl Applier<'_> {
    /// Makes read-only folders writable, and returns the modes to give them back.
    fn unlock_folders<'p>(
        &self,
        folders: impl Iterator<Item = &'p RelativePath>,
    ) -> BTreeMap<RelativePath, u16> {
        let unlock = |path: &RelativePath| {
            let directory = self.root.descend(path).ok()?;
            let mode = disk::permissions(&fs::fstat(&directory.0).ok()?);
            (mode & WRITABLE != WRITABLE)
                .then(|| set_mode(&directory.0, mode | WRITABLE).ok())??;
            Some((path.clone(), mode))
        };
        folders.filter_map(unlock).collect()
    }

    /// Works on steps a folder at a time, so that each folder is opened about once.
    fn in_parallel<'s>(
        &self,
        steps: impl Iterator<Item = &'s FileChange>,
        work: impl Fn(&Directory, &[u8], &FileChange) -> Result<()> + Sync,
    ) {
        let mut steps: Vec<_> = steps.map(|step| (step.path.split(), step)).collect();
        steps.sort_by(|(a, _), (b, _)| a.cmp(b));
        let folders = steps.chunk_by(|((a, _), _), ((b, _), _)| a == b);
        let tasks: Vec<_> = folders.flat_map(|folder| folder.chunks(FILES_A_TASK)).collect();
        tasks.into_par_iter().for_each(|task| {
            let ((folder, _), _) = &task[0];
            let directory = self.root.descend(folder).map_err(Error::from);
            for ((_, name), step) in task {
                let done = directory
                    .as_ref()
                    .map_err(Error::clone)
                    .and_then(|open| work(open, name, step));
                self.note(&step.path, done);
            }
        });
    }

    fn attempt(&self, path: &RelativePath, work: impl FnOnce(&Directory, &[u8]) -> Result<()>) {
        let (folder, name) = path.split();
        self.note(
            path,
            self.root
                .descend(&folder)
                .map_err(Error::from)
                .and_then(|directory| work(&directory, name)),
        );
    }

    fn note(&self, path: &RelativePath, result: Result<()>) {
        if let Err(error) = result {
            self.failures.lock().push(Obstacle { path: path.clone(), cause: error.to_string() });
        }
    }

    fn remove_file(&self, directory: &Directory, name: &[u8], step: &FileChange) -> Result<()> {
        if self.check(directory, name, step.old.as_ref())? {
            fs::unlinkat(&directory.0, name, AtFlags::empty()).map_err(io::Error::from)?;
        }
        Ok(())
    }

    /// Writes beside the name and renames, so that the file is never half there, and so that a
    /// hard link to the old one is not written through.
    fn write(&self, directory: &Directory, name: &[u8], step: &FileChange) -> Result<()> {
        let temporary = disk::temporary_name();
        let written = self.create(directory, &temporary, step.new.as_ref()).and_then(|()| {
            self.check(directory, name, step.old.as_ref())?;
            Ok(fs::renameat(&directory.0, &temporary, &directory.0, name)
                .map_err(io::Error::from)?)
        });
        written
            .inspect_err(|_| fs::unlinkat(&directory.0, &temporary, AtFlags::empty()).unwrap_or(()))
    }

    fn create(&self, directory: &Directory, name: &str, entry: Option<&Entry>) -> Result<()> {
        match entry {
            Some(Entry::Symlink { target }) => {
                fs::symlinkat(target, &directory.0, name).map_err(io::Error::from)?;
            }
            Some(Entry::File { mode, content }) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let created = fs::openat(&directory.0, name, flags, Mode::RUSR | Mode::WUSR);
                let mut file = File::from(created.map_err(io::Error::from)?);
                self.target.copy_blob(content, &mut self.progress.counting(&mut file))?;
                // Owners are not recorded, so root would make someone else's program set-id root.
                let is_roots = std::os::unix::fs::MetadataExt::uid(&file.metadata()?) == 0;
                set_mode(&file, if is_roots { mode & !0o6000 } else { *mode })?;
            }
            _ => unreachable!("only leaves are written"),
        }
        self.progress.add(1, 0);
        Ok(())
    }

    /// Whether anything is there. Fails unless it is exactly what the present state holds, since
    /// someone may have written to it after that was saved.
    fn check(&self, directory: &Directory, name: &[u8], saved: Option<&Entry>) -> Result<bool> {
        let stat = match directory.stat(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            stat => stat?,
        };
        let upload = self.target.thread().owner().upload().discarding();
        let reader =
            Reader { upload: &upload, max_file_size: u64::MAX, progress: &Progress::default() };
        let comparable = saved.is_some()
            && matches!(disk::kind(&stat), FileType::RegularFile | FileType::Symlink);
        match comparable.then(|| reader.read(directory, name, &stat)) {
            Some(Ok((found, _))) if Some(&found) == saved => Ok(true),
            Some(Err(Failure::Disk(error))) => Err(error.into()),
            _ => Err(Error::conflict("something that has not been saved is there")),
        }
    }
}

/// `false` if a folder is there already, which then keeps its mode.
fn make_folder(directory: &Directory, name: &[u8], mode: u16) -> io::Result<bool> {
    match fs::mkdirat(&directory.0, name, Mode::RWXU) {
        Err(rustix::io::Errno::EXIST) => directory.enter(name).map(|_| false),
        made => {
            made?;
            set_mode(&directory.enter(name)?.0, mode | WRITABLE).map(|()| true)
        }
    }
}

fn set_mode(handle: &impl std::os::fd::AsFd, mode: u16) -> io::Result<()> {
    Ok(fs::fchmod(handle, Mode::from_bits_truncate(mode.into()))?)
}

fn is_folder(entry: &Option<Entry>) -> bool {
    entry.as_ref().is_some_and(Entry::is_folder)
}

fn is_leaf(entry: &Option<Entry>) -> bool {
    matches!(entry, Some(Entry::File { .. } | Entry::Symlink { .. }))
}
