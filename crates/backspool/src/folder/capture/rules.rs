//! The ignore rules in force in one folder.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cache::{Clock, Signature};
use crate::folder::disk::Directory;
use crate::folder::git::{self, Config, Repository};

pub const GIT_IGNORE: &[u8] = b".gitignore";
pub const OWN_IGNORE: &[u8] = b".backspoolignore";

/// How much of an ignore file is read.
const MAX_RULES: u64 = 16 << 20;

#[derive(Clone, Default)]
pub struct Rules {
    /// Those of `.backspoolignore` files, which outrank git's and reach into nested repositories.
    own: Option<Arc<Layer>>,
    git: Option<Arc<Layer>>,
    ignore_case: bool,
    repository: Option<Arc<Repository>>,
    /// Of the repository's index. `None` if it has changed too lately to be told by.
    pub index: Option<Signature>,
}

/// One file of patterns, on top of those that it outranks.
struct Layer {
    /// The length of its folder's absolute path, with a slash.
    base_len: usize,
    text: Vec<u8>,
    /// Parsed only if a new name turns up.
    patterns: OnceLock<Vec<Pattern>>,
    /// Of it and of all beneath it.
    fingerprint: u64,
    outer: Option<Arc<Layer>>,
}

impl Rules {
    /// The rules that reach `root` from outside it.
    pub fn above(root: &Path, clock: Clock) -> Self {
        let unversioned = || Self::default().within(root, None, clock);
        let Some(repository) = Repository::around(root) else { return unversioned() };
        let top = repository.work_tree.clone();
        let mut rules = Self::default().within(&top, Some(repository), clock);
        let mut between: Vec<&Path> =
            root.ancestors().take_while(|folder| folder.starts_with(&top)).collect();
        between.reverse();
        for [folder, next] in between.array_windows() {
            rules.own =
                Layer::on(rules.own.take(), folder, git::read(&folder.join(".backspoolignore")));
            rules.git = Layer::on(rules.git.take(), folder, git::read(&folder.join(".gitignore")));
            // A repository that ignores the folder, as one for dotfiles does, has no say in it.
            if rules.ignores(next, true) && !rules.tracks(next) {
                return unversioned();
            }
        }
        rules
    }

    /// Git's rules start afresh in each repository.
    pub fn within(&self, top: &Path, repository: Option<Repository>, clock: Clock) -> Self {
        let config = Config::read(repository.as_ref());
        let files = [
            config.excludes_file.map(|file| top.join(file)),
            repository.as_ref().map(Repository::exclude_file),
        ];
        let git =
            files.iter().flatten().fold(None, |outer, file| Layer::on(outer, top, git::read(file)));
        let stat = repository
            .as_ref()
            .and_then(|repository| rustix::fs::stat(repository.index_file()).ok());
        let index = stat.map_or(Some(Signature::default()), |stat| clock.sign(&stat));
        Self {
            own: self.own.clone(),
            git,
            ignore_case: config.ignore_case,
            repository: repository.map(Arc::new),
            index,
        }
    }

    /// Adds the rules of the file `name`. As in git, one that is a symlink is not followed.
    pub fn add(&mut self, directory: &Directory, folder: &Path, name: &[u8]) {
        let mut text = Vec::new();
        let read = directory
            .open_file(name)
            .and_then(|(file, _)| file.take(MAX_RULES).read_to_end(&mut text));
        let layers = if name == OWN_IGNORE { &mut self.own } else { &mut self.git };
        *layers = Layer::on(layers.take(), folder, read.ok().map(|_| text));
    }

    /// While this stays the same, so does every answer of [`ignores`](Self::ignores).
    pub fn fingerprint(&self) -> u64 {
        let [own, git] =
            [&self.own, &self.git].map(|layer| layer.as_ref().map_or(0, |top| top.fingerprint));
        xxh3_64_with_seed(&own.to_le_bytes(), git ^ u64::from(self.ignore_case))
    }

    /// `path` is absolute.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let case = if self.ignore_case { Case::Fold } else { Case::Sensitive };
        let layers = [&self.own, &self.git]
            .map(|top| std::iter::successors(top.as_deref(), |layer| layer.outer.as_deref()));
        let mut layers = layers.into_iter().flatten();
        layers
            .find_map(|layer| layer.verdict(path.as_os_str().as_bytes(), is_folder, case))
            .unwrap_or(false)
    }

    pub fn tracks(&self, path: &Path) -> bool {
        self.repository.as_ref().is_some_and(|repository| repository.tracks(path))
    }
}

impl Layer {
    fn on(outer: Option<Arc<Self>>, folder: &Path, text: Option<Vec<u8>>) -> Option<Arc<Self>> {
        let Some(text) = text else { return outer };
        let base_len = folder.join("").as_os_str().len();
        let seed =
            outer.as_ref().map_or(0, |outer| outer.fingerprint).wrapping_add(base_len as u64);
        let fingerprint = xxh3_64_with_seed(&text, seed);
        Some(Arc::new(Self { base_len, text, patterns: OnceLock::new(), fingerprint, outer }))
    }

    /// The last pattern that matches decides.
    fn verdict(&self, path: &[u8], is_folder: bool, case: Case) -> Option<bool> {
        let parse = || gix_ignore::parse(&self.text, false).map(|(pattern, ..)| pattern).collect();
        let (path, mode) = (&path[self.base_len..], wildmatch::Mode::NO_MATCH_SLASH_LITERAL);
        let name_start = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            pattern.matches_repo_relative_path(path.into(), name_start, Some(is_folder), case, mode)
        };
        self.patterns
            .get_or_init(parse)
            .iter()
            .rev()
            .find(matches)
            .map(|pattern| !pattern.is_negative())
    }
}
