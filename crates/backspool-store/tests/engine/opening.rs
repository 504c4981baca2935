use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use backspool_store::{ErrorKind, Options, Store, format};
use rusqlite::Connection;

use crate::support::*;

#[test]
fn a_newer_store_is_refused_and_left_as_it_is() {
    let (folder, store) = new_folder_store();
    drop(store);
    let catalog = folder.path().join("catalog.db");
    Connection::open(&catalog)
        .unwrap()
        .pragma_update(None, "user_version", format::CURRENT + 1)
        .unwrap();
    let before = fs::read(&catalog).unwrap();
    let options = Options { network_file_system: true, ..Options::default() };
    assert_eq!(
        Store::open_with(folder.path(), &options).err().unwrap().kind(),
        ErrorKind::Unsupported
    );
    assert!(fs::read(&catalog).unwrap() == before);
}

#[test]
fn a_store_that_was_once_opened_over_a_network_never_uses_a_write_ahead_log_again() {
    let (folder, store) = new_folder_store();
    append(&store.thread("t").unwrap(), "local");
    assert!(folder.path().join("catalog.db-wal").exists());
    drop(store);
    for network_file_system in [true, false] {
        let options = Options { network_file_system, ..Options::default() };
        let store = Store::open_with(folder.path(), &options).unwrap();
        assert_eq!(texts(&append(&store.thread("t").unwrap(), "more"), "log")[0], "local");
        assert!(!folder.path().join("catalog.db-wal").exists());
    }
}

#[test]
fn a_store_is_private_to_its_user() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a/store");
    let store = Store::open(&folder).unwrap();
    save_blob(&store.thread("t").unwrap(), &noise(1, 1 << 20)).unwrap();
    for path in files(&folder).into_iter().chain([folder.join("packs"), folder]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_lost_or_emptied_catalog_is_not_taken_for_a_new_store() {
    let (folder, store) = new_folder_store();
    save_blob(&store.thread("t").unwrap(), &noise(1, 1 << 20)).unwrap();
    drop(store);
    fs::write(folder.path().join("catalog.db"), "").unwrap();
    assert_eq!(Store::open(folder.path()).err().unwrap().kind(), ErrorKind::Damaged);
    fs::remove_file(folder.path().join("catalog.db")).unwrap();
    assert_eq!(Store::open(folder.path()).err().unwrap().kind(), ErrorKind::Damaged);
}

#[test]
fn a_locked_store_is_busy_and_works_again_once_it_is_free() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { busy_timeout: Duration::from_millis(50), ..Options::default() };
    let thread = Store::open_with(folder.path(), &options).unwrap().thread("t").unwrap();
    let other = Connection::open(folder.path().join("catalog.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(
        thread.commit(|draft| draft.append("log", ["lost"])).unwrap_err().kind(),
        ErrorKind::Busy
    );
    drop(other);
    assert_eq!(texts(&append(&thread, "kept"), "log"), ["kept"]);
}

#[test]
fn short_lived_processes_share_a_log_that_stays_short() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { short_lived: true, ..Options::default() };
    let sizes: Vec<u64> = (1..100)
        .map(|count| {
            let thread = Store::open_with(folder.path(), &options).unwrap().thread("t").unwrap();
            assert_eq!(append(&thread, "more").slot("log").len(), count);
            drop(thread);
            folder.path().join("catalog.db-wal").metadata().unwrap().len()
        })
        .collect();
    assert!(sizes[1] > sizes[0] && sizes.contains(&0) && sizes.iter().all(|&size| size < 1 << 20));
}
