//! Walks a folder on every core, and finds what differs from its stat cache.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{FileType, Stat};

use super::budget::Budget;
use super::cache::{Child, Clock, Record, Records, Seen};
use super::read::{Failure, Reader};
use super::rules::{GIT_IGNORE, OWN_IGNORE, Rules};
use crate::folder::disk::{self, Directory};
use crate::folder::git::Repository;
use crate::folder::{Entry, LeftOut, MAX_DEPTH, OPT_OUT, Omission, RelativePath};
use crate::{Error, Result};

/// Paths to capture whatever the rules say. With `true`, so is everything beneath.
pub type Forced = BTreeMap<RelativePath, bool>;

/// How one capture departs from the usual.
#[derive(Default)]
pub struct Scope {
    pub forced: Forced,
    /// Paths to take as ignored whatever the rules say.
    pub hidden: BTreeSet<RelativePath>,
    pub budget: Option<Budget>,
}

/// Fewer unchanged files than this are not worth sharing between threads.
const FILES_A_TASK: usize = 16;

/// The walk recurses, and a thread that waits takes up other folders on top of its own.
const STACK: usize = 64 << 20;

pub struct Scanner<'a> {
    pub root: &'a Path,
    pub cache: Records<'a>,
    pub scope: &'a Scope,
    pub reader: Reader<'a>,
    pub clock: Clock,
    /// The store's folder and git's, in case they are inside this one under any name.
    pub excluded: Vec<Stat>,
    pub findings: Mutex<Findings>,
}

#[derive(Default)]
pub struct Findings {
    pub changes: Vec<(RelativePath, Option<Entry>)>,
    /// For the next cache.
    pub records: Vec<u8>,
    pub left_out: Vec<LeftOut>,
    /// Temporary files of a restore that was killed.
    pub litter: Vec<RelativePath>,
    pub files: usize,
    /// The repositories within the folder.
    pub nested: Vec<(RelativePath, Repository)>,
}

/// What the rules mean for the names in a folder.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Usual,
    /// The folder is ignored, and was entered only for what is tracked or forced.
    Ignored,
    Everything,
}

/// A folder being scanned.
struct Place<'p> {
    directory: Directory,
    path: &'p RelativePath,
    absolute: PathBuf,
    rules: Rules,
    reach: Reach,
    /// Whether the cache's `matched` and `tracked` still hold.
    same_rules: bool,
    same_index: bool,
}

impl Scanner<'_> {
    pub fn scan(self, directory: Directory) -> Result<Findings> {
        let stat = directory.stat(b".").map_err(|error| Error::io("inspect", self.root, error))?;
        let rules = Rules::above(self.root, self.clock);
        let workers =
            rayon::ThreadPoolBuilder::new().stack_size(STACK).build().map_err(io::Error::other)?;
        match workers.install(|| {
            self.folder(directory, &RelativePath::default(), &stat, &rules, Reach::Usual)
        }) {
            Ok(_) => Ok(self.findings.into_inner()),
            Err(Failure::Disk(error)) => Err(Error::io("list", self.root, error)),
            Err(Failure::Store(error)) => Err(error),
        }
    }

    fn folder(
        &self,
        directory: Directory,
        path: &RelativePath,
        stat: &Stat,
        outer: &Rules,
        reach: Reach,
    ) -> Result<Seen, Failure> {
        let (cached, cached_bytes) = self.cache.get(path).unzip();
        let known = cached.as_ref().map_or(&[][..], |record| &record.children);
        let mut signature = self.clock.sign(stat);
        let unchanged = signature.is_some()
            && cached.as_ref().is_some_and(|record| record.signature == signature);
        let listed = if unchanged { Vec::new() } else { directory.list()? };
        let find = |name: &[u8]| {
            known.binary_search_by_key(&name, |child| child.name).ok().map(|at| &known[at])
        };
        let mut names: Vec<(&[u8], bool, Option<&Child>)> = match unchanged {
            true => known.iter().map(|child| (child.name, child.is_folder, Some(child))).collect(),
            false => {
                listed.iter().map(|(name, is_folder)| (&name[..], *is_folder, find(name))).collect()
            }
        };
        for (litter, ..) in names.extract_if(.., |(name, ..)| disk::is_temporary_name(name)) {
            self.findings.lock().litter.push(path.join(litter));
            signature = None;
        }

        let has = |name: &[u8]| names.binary_search_by_key(&name, |(name, ..)| name).is_ok();
        if !path.is_root() && has(OPT_OUT.as_bytes()) {
            return Ok(Seen::Omitted(Omission::Excluded));
        }
        let absolute =
            if path.is_root() { self.root.to_owned() } else { self.root.join(path.to_path_buf()) };
        let nested = (!path.is_root() && has(b".git")).then(|| Repository::at(&absolute)).flatten();
        if let Some(inner) = nested.as_ref().filter(|inner| !inner.is_linked_worktree()) {
            self.findings.lock().nested.push((path.clone(), inner.clone()));
        }
        let (mut rules, reach) = match nested {
            Some(repository) if repository.is_linked_worktree() => {
                return Ok(Seen::Omitted(Omission::Excluded));
            }
            // A submodule is tracked whole, even where a rule matches it.
            Some(repository) => (
                outer.within(&absolute, Some(repository), self.clock),
                if reach == Reach::Ignored && outer.tracks(&absolute) {
                    Reach::Usual
                } else {
                    reach
                },
            ),
            None => (outer.clone(), reach),
        };
        [GIT_IGNORE, OWN_IGNORE]
            .into_iter()
            .filter(|name| has(name))
            .for_each(|name| rules.add(&directory, &absolute, name));

        let (fingerprint, index) = (rules.fingerprint(), rules.index);
        let same_rules = cached.as_ref().is_some_and(|record| record.rules == fingerprint);
        let same_index =
            index.is_some() && cached.as_ref().is_some_and(|record| record.index == index);
        let place = Place { directory, path, absolute, rules, reach, same_rules, same_index };
        let heavy = !unchanged || names.iter().any(|(_, is_folder, _)| *is_folder);
        let visits = names.par_iter().with_min_len(if heavy { 1 } else { FILES_A_TASK });
        let visits =
            visits.map(|&(name, is_folder, known)| self.child(&place, name, is_folder, known));
        let children: Vec<Child> =
            visits.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        if children.len() < names.len() {
            signature = None;
        }

        if !unchanged || children.len() < known.len() {
            let remains =
                |old: &&Child| children.binary_search_by_key(&old.name, |child| child.name).is_ok();
            for gone in known.iter().filter(|old| !remains(old)) {
                self.note_change(path.join(gone.name), Some(gone), None);
            }
        }
        let files = children.iter().filter(|child| matches!(child.seen, Seen::Leaf(_))).count();
        let record = Record { signature, rules: fingerprint, index, children };
        let encoded = (cached.as_ref() != Some(&record))
            .then(|| postcard::to_stdvec(&record).expect("a record serialises"));
        let mut findings = self.findings.lock();
        Records::append(
            &mut findings.records,
            path,
            encoded.as_deref().or(cached_bytes).unwrap_or_default(),
        );
        findings.files += files;
        Ok(Seen::Folder(disk::permissions(stat)))
    }

    /// `None` if it has vanished.
    fn child<'n>(
        &self,
        place: &Place,
        name: &'n [u8],
        is_folder: bool,
        known: Option<&Child>,
    ) -> Result<Option<Child<'n>>> {
        let absolute = || place.absolute.join(OsStr::from_bytes(name));
        let alike = known.filter(|known| known.is_folder == is_folder);
        let matched = alike
            .filter(|_| place.same_rules)
            .map_or_else(|| place.rules.ignores(&absolute(), is_folder), |known| known.matched);
        let hidden = &self.scope.hidden;
        let is_hidden = !hidden.is_empty() && hidden.contains(&place.path.join(name));
        let ignored = matched || is_hidden || place.reach == Reach::Ignored;
        let tracked = ignored.then(|| {
            alike
                .filter(|_| place.same_index)
                .and_then(|known| known.tracked)
                .unwrap_or_else(|| place.rules.tracks(&absolute()))
        });
        let (forced, all_forced) = match ignored || is_folder {
            true => self.forcing(&place.path.join(name)),
            false => (false, false),
        };
        let reach = match (place.reach == Reach::Everything || all_forced, ignored) {
            (true, _) => Reach::Everything,
            (false, true) => Reach::Ignored,
            (false, false) => Reach::Usual,
        };
        let visited = match name {
            b".git" => Ok((Seen::Omitted(Omission::Excluded), None)),
            _ if reach == Reach::Ignored && tracked != Some(true) && !forced => {
                Ok((Seen::Omitted(Omission::Ignored), None))
            }
            _ => self.visit(place, name, known, reach),
        };
        let (seen, read) = match visited {
            Ok(visited) => visited,
            Err(Failure::Disk(error)) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(None);
            }
            Err(Failure::Disk(error)) => (
                self.leave_out(place.path.join(name), Omission::Unreadable, error.to_string()),
                None,
            ),
            Err(Failure::Store(error)) => return Err(error),
        };
        let entry = match seen {
            Seen::Leaf(_) => read,
            _ if known.is_some_and(|known| known.seen == seen) => None,
            Seen::Folder(mode) => Some(Entry::Folder { mode }),
            Seen::Omitted(reason) => Some(Entry::NotCaptured { reason }),
        };
        if entry.is_some() {
            self.note_change(place.path.join(name), known, entry);
        }
        Ok(Some(Child { name, is_folder, matched, tracked, seen }))
    }

    /// Also gives the entry, if it is a file or symlink that had to be read.
    fn visit(
        &self,
        place: &Place,
        name: &[u8],
        known: Option<&Child>,
        reach: Reach,
    ) -> Result<(Seen, Option<Entry>), Failure> {
        let (stat, path) = (place.directory.stat(name)?, || place.path.join(name));
        let is_same = |other: &Stat| (other.st_dev, other.st_ino) == (stat.st_dev, stat.st_ino);
        let seen = match disk::kind(&stat) {
            FileType::Directory if self.excluded.iter().any(is_same) => {
                Seen::Omitted(Omission::Excluded)
            }
            FileType::Directory if place.path.names().count() >= MAX_DEPTH => self.leave_out(
                path(),
                Omission::Unreadable,
                format!("it is over {MAX_DEPTH} folders deep"),
            ),
            FileType::Directory => {
                self.folder(place.directory.enter(name)?, &path(), &stat, &place.rules, reach)?
            }
            FileType::RegularFile if stat.st_size as u64 > self.reader.max_file_size => {
                let limit = self.reader.max_file_size;
                self.leave_out(
                    path(),
                    Omission::TooLarge,
                    format!("its {} bytes are over the limit of {limit}", stat.st_size),
                )
            }
            FileType::RegularFile | FileType::Symlink => {
                let signature = self.clock.sign(&stat);
                if signature.is_none()
                    || known.is_none_or(|known| known.seen != Seen::Leaf(signature))
                {
                    if let Some(budget) = &self.scope.budget {
                        budget.charge(stat.st_size as u64)?;
                        if budget.is_survey {
                            return Ok((Seen::Leaf(None), None));
                        }
                    }
                    let (entry, stat) = self.reader.read(&place.directory, name, &stat)?;
                    let signature = stat.and_then(|stat| self.clock.sign(&stat));
                    return Ok((Seen::Leaf(signature), Some(entry)));
                }
                Seen::Leaf(signature)
            }
            _ => Seen::Omitted(Omission::Excluded),
        };
        Ok((seen, None))
    }

    /// Whether `path` is forced or leads to something that is, and whether all beneath it is.
    fn forcing(&self, path: &RelativePath) -> (bool, bool) {
        let next = self.scope.forced.range(path..).next().filter(|(forced, _)| path.covers(forced));
        (next.is_some(), next == Some((path, &true)))
    }

    fn leave_out(&self, path: RelativePath, reason: Omission, detail: String) -> Seen {
        self.findings.lock().left_out.push(LeftOut { path, reason, detail });
        Seen::Omitted(reason)
    }

    /// If a folder is no longer one, all that was in it goes from the listing too.
    fn note_change(&self, path: RelativePath, known: Option<&Child>, entry: Option<Entry>) {
        let was_folder = known.is_some_and(|known| matches!(known.seen, Seen::Folder(_)));
        if was_folder && !entry.as_ref().is_some_and(Entry::is_folder) {
            for child in self.cache.get(&path).iter().flat_map(|(record, _)| &record.children) {
                self.note_change(path.join(child.name), Some(child), None);
            }
        }
        self.findings.lock().changes.push((path, entry));
    }
}
