use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backspool_store::catalog::*;
use backspool_store::packs::FolderPacks;
use backspool_store::{Checkpoint, Item, Options, Policy, Store, Thread, Timestamp, format};
use tempfile::TempDir;

/// With `TEST_POSTGRES` set to a URL, each test's catalog is a schema there, named after its folder.
pub fn postgres_url(folder: &Path) -> Option<String> {
    let schema = blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex();
    Some(format!("{}?schema=test_{}", std::env::var("TEST_POSTGRES").ok()?, &schema[..16]))
}

pub fn open_catalog(folder: &Path) -> Box<dyn Catalog> {
    match postgres_url(folder) {
        Some(url) => {
            Box::new(PostgresCatalog::open(&url.parse().unwrap(), &Options::default()).unwrap())
        }
        None => {
            Box::new(SqliteCatalog::open(&folder.join("catalog.db"), &Options::default()).unwrap())
        }
    }
}

/// The whole store is in PostgreSQL, if its catalog is.
pub fn open_with(folder: &Path, options: &Options) -> Store {
    Store::open_with(postgres_url(folder).map_or(folder.to_owned(), PathBuf::from), options)
        .unwrap()
}

/// Its packs are always files, for tests to count and to harm.
pub fn open(folder: &Path) -> Store {
    match postgres_url(folder) {
        Some(url) => {
            let catalog =
                PostgresCatalog::open(&url.parse().unwrap(), &Options::default()).unwrap();
            Store::with_backends(
                catalog,
                FolderPacks::new(folder.join("packs")),
                &Options::default(),
            )
            .unwrap()
        }
        None => Store::open(folder).unwrap(),
    }
}

pub fn new_store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    (folder, store)
}

/// For tests of a folder store's own files.
pub fn new_folder_store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (folder, store)
}

pub fn scan(table: Table, start: &[u8], end: &[u8], limit: usize, descending: bool) -> Scan {
    Scan { range: KeyRange { table, start: start.into(), end: end.into() }, limit, descending }
}

pub fn rows(catalog: &dyn Catalog, table: Table) -> Vec<Row> {
    catalog.read(&[scan(table, &[], &[u8::MAX; 64], usize::MAX, false)]).unwrap().remove(0)
}

pub fn batch(preconditions: Vec<(Key, Expect)>, writes: Vec<Write>) -> Arc<Batch> {
    Arc::new(Batch {
        stamp: Stamp(fastrand::i64(..)),
        format: format::CURRENT,
        preconditions,
        writes,
        frees_space: false,
    })
}

pub fn write_rows(catalog: &dyn Catalog, writes: impl IntoIterator<Item = Write>) {
    assert_eq!(
        catalog.apply(batch(Vec::new(), writes.into_iter().collect())).unwrap(),
        Outcome::Applied
    );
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
    files(folder)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "pack"))
        .collect()
}

#[track_caller]
pub fn assert_sound(store: &Store) {
    let damage = store.verify().unwrap().damage;
    assert!(damage.is_empty(), "{damage:#?}");
}
