use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use backspool::folder::{Folder, RestoreOptions, Restored};
use backspool::{Checkpoint, DEFAULT_OWNER, Store};
use tempfile::TempDir;

/// A store, a working folder and a place outside both, side by side.
pub struct Project {
    pub scratch: TempDir,
    pub store: Store,
    pub folder: Folder,
}

/// Each path's type and permissions, and its bytes or its target.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl Project {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        ["work", "outside"]
            .iter()
            .for_each(|name| fs::create_dir(scratch.path().join(name)).unwrap());
        let store = Store::open(scratch.path().join("store")).unwrap();
        let folder =
            Folder::new(&store.owner(DEFAULT_OWNER).unwrap(), scratch.path().join("work")).unwrap();
        Self { scratch, store, folder }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub fn save(&self) -> Checkpoint {
        self.folder.save("", "").unwrap().checkpoint
    }

    #[track_caller]
    pub fn restore(&self, source: &Checkpoint) -> Restored {
        unobstructed(self.folder.restore(source, &RestoreOptions::default()).unwrap())
    }

    #[track_caller]
    pub fn undo(&self) -> Restored {
        unobstructed(self.folder.undo(&RestoreOptions::default()).unwrap())
    }

    pub fn tree(&self) -> Tree {
        tree(self.folder.root())
    }
}

#[track_caller]
fn unobstructed(restored: Restored) -> Restored {
    assert!(restored.obstacles.is_empty(), "{:?}", restored.obstacles);
    restored
}

pub fn tree(root: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match fs::read_link(&path) {
                Ok(target) => target.as_os_str().as_bytes().to_vec(),
                Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                Err(_) => Vec::new(),
            };
            tree.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.mode(), content));
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    tree
}

/// Waits until the stat cache will trust what has been written so far.
pub fn settle() {
    std::thread::sleep(std::time::Duration::from_millis(120));
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
