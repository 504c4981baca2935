//! Reading a repository's files. Git is never run, and nothing here writes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gix_config::file::{Metadata, includes, init};
use gix_config::{Source, path::interpolate};
use gix_index::hash;
use serde::{Deserialize, Serialize};

/// Where a repository stood when its files were saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitPosition {
    /// `None` if the head was detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

#[derive(Clone)]
pub struct Repository {
    pub work_tree: PathBuf,
    git_dir: PathBuf,
    /// What linked worktrees share.
    common_dir: PathBuf,
    index: OnceLock<Option<gix_index::File>>,
}

/// The settings that bear on which files are ignored.
pub struct Config {
    pub excludes_file: Option<PathBuf>,
    pub ignore_case: bool,
}

impl Repository {
    /// The repository whose work tree has `folder` as its top.
    pub fn at(folder: &Path) -> Option<Self> {
        let dot_git = folder.join(".git");
        let git_dir = match dot_git.is_dir() {
            true => dot_git,
            false => folder.join(OsStr::from_bytes(
                read(&dot_git)?.strip_prefix(b"gitdir: ")?.trim_ascii_end(),
            )),
        };
        let common = read(&git_dir.join("commondir"));
        let common_dir = common.map_or(git_dir.clone(), |common| {
            git_dir.join(OsStr::from_bytes(common.trim_ascii_end()))
        });
        Some(Self { work_tree: folder.to_owned(), git_dir, common_dir, index: OnceLock::new() })
    }

    /// The nearest repository that `folder` is in.
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }

    /// Unlike a submodule, which also has a `.git` file.
    pub fn is_linked_worktree(&self) -> bool {
        // Once its project has been moved, only the shape of the path that it names is left.
        self.git_dir != self.common_dir
            || self.git_dir.parent().is_some_and(|parent| parent.ends_with(".git/worktrees"))
    }

    pub fn own_folders(&self) -> [&Path; 2] {
        [&self.git_dir, &self.common_dir]
    }

    pub fn exclude_file(&self) -> PathBuf {
        self.common_dir.join("info/exclude")
    }

    pub fn index_file(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// Whether git tracks `path`, an absolute one, or anything beneath it.
    pub fn tracks(&self, path: &Path) -> bool {
        let load =
            |kind| gix_index::File::at(self.index_file(), kind, true, Default::default()).ok();
        let index = self.index.get_or_init(|| {
            let format = read_config(Some(self)).string("extensions.objectFormat");
            load(if format.is_some_and(|name| name == "sha256") {
                hash::Kind::Sha256
            } else {
                hash::Kind::Sha1
            })
        });
        let (Some(index), Ok(path)) = (index, path.strip_prefix(&self.work_tree)) else {
            return false;
        };
        let path = path.as_os_str().as_bytes();
        index.entry_index_by_path(path.into()).is_ok() || index.path_is_directory(path.into())
    }

    /// `None` if the head is kept in a way that this cannot read, as in a reftable.
    pub fn position(&self) -> Option<GitPosition> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
        let head = text(&read(&self.git_dir.join("HEAD"))?);
        let Some(reference) = head.strip_prefix("ref: ") else {
            return Some(GitPosition { branch: None, commit: Some(head) });
        };
        let branch = reference.strip_prefix("refs/heads/").filter(|name| *name != ".invalid")?;
        let packed = || {
            let lines = read(&self.common_dir.join("packed-refs"))?;
            let end = memchr::memmem::find(&lines, format!(" {reference}\n").as_bytes())?;
            lines[..end].rsplit(|&byte| byte == b'\n').next().map(<[u8]>::to_vec)
        };
        let commit = read(&self.common_dir.join(reference)).or_else(packed);
        Some(GitPosition { branch: Some(branch.to_owned()), commit: commit.as_deref().map(text) })
    }
}

impl Config {
    pub fn read(repository: Option<&Repository>) -> Self {
        let (config, home) = (read_config(repository), std::env::home_dir());
        let context = interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
        let by_default =
            || Some(Source::Git.storage_location(&mut variable)?.with_file_name("ignore"));
        let named = config.path("core.excludesFile").map(|path| path.interpolate(context).ok());
        let ignore_case = config.boolean("core.ignoreCase").ok().flatten().unwrap_or(false);
        Self { excludes_file: named.unwrap_or_else(by_default), ignore_case }
    }
}

/// A configuration that git could not read either counts as empty.
fn read_config(repository: Option<&Repository>) -> gix_config::File {
    // Named here, since the library would run git to ask where its own file is.
    let system = variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
    let files = [
        (Source::System, Some(system.into())),
        (Source::Git, Source::Git.storage_location(&mut variable)),
        (Source::User, Source::User.storage_location(&mut variable)),
        (Source::Local, repository.map(|repository| repository.common_dir.join("config"))),
    ];
    let files = files.into_iter().filter(|(_, path)| path.as_deref().is_some_and(Path::is_file));
    let files = files.map(|(source, path)| Metadata {
        path,
        source,
        level: 0,
        trust: gix_sec::Trust::Full,
    });
    let (home, git_dir) = (std::env::home_dir(), repository.map(|repository| &*repository.git_dir));
    let includes = includes::Options::follow(
        interpolate::Context { home_dir: home.as_deref(), ..Default::default() },
        includes::conditional::Context { git_dir, branch_name: None },
    );
    let includes = includes::Options { err_on_missing_config_path: false, ..includes };
    let options = init::Options { includes, lossy: true, ..Default::default() };
    gix_config::File::from_paths_metadata(files, options).ok().flatten().unwrap_or_default()
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name)
}

/// Only a regular file: opening a pipe would wait for ever.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}
