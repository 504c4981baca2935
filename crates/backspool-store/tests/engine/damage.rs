use std::fs;
use std::path::Path;

use backspool_store::catalog::{Table, Write};
use backspool_store::{ErrorKind, Store};

use crate::support::*;

/// Flips a bit wherever a file holds the first bytes of `content`.
fn corrupt(file: &Path, content: &[u8]) {
    let mut bytes = fs::read(file).unwrap();
    let places: Vec<usize> =
        (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&content[..12])).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at + 5] ^= 1);
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_damaged_pack_is_an_error_that_names_the_checkpoint_and_saving_again_mends_it() {
    let content = noise(1, 600_000);
    let harms: [fn(&Path); 3] = [
        |pack| corrupt(pack, &noise(1, 600_000)),
        |pack| fs::File::options().write(true).open(pack).unwrap().set_len(1000).unwrap(),
        |pack| fs::remove_file(pack).unwrap(),
    ];
    for harm in harms {
        let (folder, store) = new_store();
        let thread = store.thread("t").unwrap();
        let sound = append(&thread, "before the file");
        let saved = save_blob(&thread, &content).unwrap();
        harm(&packs(folder.path())[0]);

        let error = load_blob(&saved).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(error.to_string().contains(&saved.id().short()), "{error}");
        let affected: Vec<_> =
            store.verify().unwrap().damage.iter().map(|damage| damage.checkpoint).collect();
        assert_eq!(affected, [Some(saved.id())]);
        assert_eq!(texts(&sound, "log"), ["before the file"]);

        save_blob(&thread, &content).unwrap();
        assert!(load_blob(&saved).unwrap() == content);
        store.collect().unwrap();
        assert_sound(&store);
    }
}

#[test]
fn content_whose_pack_has_gone_is_stored_again_though_nobody_has_tried_to_read_it() {
    let (folder, store) = new_store();
    save_blob(&store.thread("t").unwrap(), &noise(1, 600_000)).unwrap();
    fs::remove_file(&packs(folder.path())[0]).unwrap();
    let again = save_blob(&store.thread("other").unwrap(), &noise(1, 600_000)).unwrap();
    assert!(load_blob(&again).unwrap() == noise(1, 600_000));
}

#[test]
fn a_damaged_row_does_not_spread_and_stops_collection_from_guessing() {
    let (folder, store) = new_store();
    let list: Vec<Vec<u8>> = (0..3).map(|seed| noise(seed, 200)).collect();
    let save = |store: &Store| {
        store.thread("t").unwrap().commit(|draft| draft.set("log", list.clone())).unwrap()
    };
    save(&store);
    drop(store);
    let catalog = open_catalog(folder.path());
    let mut block = rows(&*catalog, Table::Blocks).remove(0);
    block.value[300] ^= 1;
    write_rows(&*catalog, [Write::Put(block.key, block.value)]);

    let store = open(folder.path());
    let thread = store.thread("t").unwrap();
    assert_eq!(
        thread.get("latest").unwrap().slot("log").read(..).unwrap_err().kind(),
        ErrorKind::Damaged
    );
    assert_eq!(store.collect().unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(state(&save(&store))["log"], list);
    assert_eq!(store.verify().unwrap().damage.len(), 1);

    keep_last(&thread, 1).unwrap();
    store.collect().unwrap();
    assert_sound(&store);
}

#[test]
fn verification_notices_rows_that_are_missing() {
    let (folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    ["a", "b", "c"].into_iter().for_each(|text| drop(append(&thread, text)));
    let catalog = open_catalog(folder.path());
    write_rows(&*catalog, [Write::Delete(rows(&*catalog, Table::Checkpoints).remove(0).key)]);
    assert_eq!(store.verify().unwrap().damage[0].thread, Some(("local".into(), "t".into())));
}

#[test]
fn saving_the_same_state_again_mends_it_whatever_the_process_remembers() {
    let (folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let save = |draft: &mut backspool_store::Draft| {
        draft.skip_if_unchanged();
        draft.set("list", [noise(1, 300_000)]).and(draft.set_bytes("text", &noise(2, 300_000)))
    };
    let first = state(&thread.commit(save).unwrap());
    fs::remove_file(&packs(folder.path())[0]).unwrap();
    assert!(state(&thread.commit(save).unwrap()) == first);
    assert_sound(&store);
}

#[test]
fn a_thread_whose_own_row_is_damaged_is_named_and_can_be_dropped_and_holds_nobody_up() {
    let (folder, store) = new_store();
    let (hurt, other) =
        (store.owner("bob").unwrap().thread("hurt").unwrap(), store.thread("t").unwrap());
    append(&hurt, "text");
    let catalog = open_catalog(folder.path());
    write_rows(&*catalog, [Write::Put(rows(&*catalog, Table::Threads).remove(0).key, vec![0])]);
    save_blob(&other, &noise(1, 600_000)).unwrap();
    other.delete().unwrap();

    assert!(store.verify().unwrap().damage[0].problem.contains("hurt"));
    assert_eq!(store.collect().unwrap_err().kind(), ErrorKind::Damaged);
    assert!(packs(folder.path()).is_empty());
    hurt.delete().unwrap();
    store.collect().unwrap();
    assert_eq!(
        [Table::Checkpoints, Table::Blocks].map(|table| rows(&*catalog, table).len()),
        [0, 0]
    );
}
