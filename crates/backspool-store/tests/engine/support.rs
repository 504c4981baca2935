use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use backspool_store::{Checkpoint, Item, Policy, Store, Thread, Timestamp};
use tempfile::TempDir;

pub fn new_store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (folder, store)
}

/// Bytes that do not compress, and so can be searched for in a store's files.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn append(thread: &Thread, text: &str) -> Checkpoint {
    thread.commit(|draft| draft.append("log", [text])).unwrap()
}

pub fn texts(checkpoint: &Checkpoint, slot: &str) -> Vec<String> {
    let text = |item: &Item| String::from_utf8(item.bytes().to_vec()).unwrap();
    checkpoint.slot(slot).read(..).unwrap().iter().map(text).collect()
}

/// Saves `bytes` as the blob of the only item in the slot `file`.
pub fn save_blob(thread: &Thread, bytes: &[u8]) -> backspool_store::Result<Checkpoint> {
    let upload = thread.owner().upload();
    let item = Item::from("file").referring_to(upload.write(bytes)?);
    thread.commit_upload(upload, |draft| draft.set("file", [item.clone()]))
}

pub fn load_blob(checkpoint: &Checkpoint) -> backspool_store::Result<Vec<u8>> {
    checkpoint.read_blob(&checkpoint.slot("file").read(..)?[0].blobs().next().unwrap())
}

pub fn keep_last(thread: &Thread, count: u32) -> backspool_store::Result<usize> {
    let policy = Policy { keep_last: Some(count), ..Policy::default() };
    thread.plan_prune(&policy, Timestamp::now())?.execute()
}

pub type State = BTreeMap<String, Vec<Vec<u8>>>;

pub fn state(checkpoint: &Checkpoint) -> State {
    let contents = |item: Item| {
        let blobs = item.blobs().flat_map(|blob| checkpoint.read_blob(&blob).unwrap());
        item.bytes().iter().copied().chain(blobs).collect()
    };
    let slot = |name| checkpoint.slot(name).iter().map(|item| contents(item.unwrap())).collect();
    checkpoint.slot_names().map(|name| (name.to_owned(), slot(name))).collect()
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

pub fn packs(folder: &Path) -> Vec<PathBuf> {
    files(folder).into_iter().filter(|path| path.extension().unwrap() == "pack").collect()
}

#[track_caller]
pub fn assert_sound(store: &Store) {
    let damage = store.verify().unwrap().damage;
    assert!(damage.is_empty(), "{damage:#?}");
}
