//! Something happens at each call through the seams in turn: a failure, or another process's work.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use backspool_store::catalog::{Table, Write};
use backspool_store::{ErrorKind, Result, Store};
use tempfile::TempDir;

use crate::seams::{Fault, open_hooked};
use crate::support::*;

type Contents = BTreeMap<String, (Option<u32>, Vec<State>)>;
type Operation = fn(&Store) -> Result<()>;

/// Holds a live version and a restore, with garbage in a block, in rows and in part of a pack.
fn template() -> TempDir {
    let (folder, store) = new_store();
    let (thread, gone) = (store.thread("t").unwrap(), store.thread("gone").unwrap());
    save_blob(&gone, &[noise(1, 200_000), noise(2, 250_000)].concat()).unwrap();
    gone.commit(|draft| draft.set_bytes("text", &noise(3, 9000))).unwrap();
    gone.delete().unwrap();
    save_blob(&thread, &noise(1, 200_000)).unwrap();
    thread.commit(|draft| draft.append("log", (0..40).map(|n| noise(n, 1000)))).unwrap();
    thread.commit(|draft| draft.remove("log", 5..9)).unwrap();
    keep_last(&thread, 1).unwrap();
    let version = thread.save_version("first", "").unwrap();
    append(&thread, "unsaved");
    append(&thread, "work");
    thread.restore(&version).unwrap();
    append(&thread, "after the restore");
    let source = store.thread("z source").unwrap();
    source.commit(|draft| draft.set_bytes("text", &noise(4, 9000))).unwrap();
    append(&source, "only here");
    folder
}

fn copy_of(template: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("packs")).unwrap();
    for file in packs(template) {
        fs::copy(&file, copy.path().join(file.strip_prefix(template).unwrap())).unwrap();
    }
    let source = open_catalog(template);
    let all = Table::ALL.into_iter().flat_map(|table| rows(&*source, table));
    write_rows(&*open_catalog(copy.path()), all.map(|row| Write::Put(row.key, row.value)));
    copy
}

/// Everything that a user can see, but for ids and times.
fn contents(store: &Store) -> Contents {
    let threads = store.threads().map(|info| {
        let info = info.unwrap();
        let thread = store.thread(&info.name).unwrap();
        let history = thread.checkpoints().map(|checkpoint| state(&checkpoint.unwrap())).collect();
        (info.name, (info.active_version, history))
    });
    threads.collect()
}

const WRITES: &[(&str, Operation)] = &[
    ("create", |s| s.thread("new")?.commit(|draft| draft.append("log", ["first"])).map(drop)),
    ("seal", |s| s.thread("t")?.commit(|draft| draft.append("log", [noise(9, 20_000)])).map(drop)),
    ("file a table", |s| {
        let edit = |draft: &mut backspool_store::Draft| {
            (0..17).try_for_each(|n| draft.replace("log", 2 * n, "x"))
        };
        s.thread("t")?.commit(edit).map(drop)
    }),
    ("reuse dead nodes", |s| {
        s.thread("t")?.commit(|d| d.set_bytes("text", &noise(3, 9000))).map(drop)
    }),
    ("reuse dead chunks", |s| {
        let bytes = [noise(1, 200_000), noise(2, 250_000), noise(5, 300_000)].concat();
        s.thread("t")?.commit(|draft| draft.set("big", [bytes.clone()])).map(drop)
    }),
    ("upload", |s| {
        save_blob(&s.thread("t")?, &[noise(2, 250_000), noise(6, 300_000)].concat()).map(drop)
    }),
    ("version", |s| s.thread("t")?.save_version("second", "").map(drop)),
    ("restore", |s| s.thread("t")?.restore(&s.thread("t")?.get("v1")?).map(drop)),
    ("undo", |s| s.thread("t")?.undo().map(drop)),
    ("fork", |s| s.thread("t")?.fork(&s.thread("t")?.get("v1")?, "fork").map(drop)),
    ("delete a version", |s| s.thread("t")?.delete_version(&s.thread("t")?.get("v1")?)),
    ("prune", |s| keep_last(&s.thread("t")?, 1).map(drop)),
    ("drop", |s| s.thread("t")?.delete()),
];

const COLLECT: Operation = |store| store.collect().map(drop);

/// Hands a state to a thread that sorts before its source, and deletes the source.
const HAND_OVER: Operation = |store| {
    let source = store.thread("z source")?;
    store.thread("t")?.restore(&source.get("latest")?)?;
    source.delete()
};

/// How many calls an undisturbed operation makes, and what it leaves.
fn rehearse(template: &Path, operation: Operation) -> (usize, Contents) {
    let folder = copy_of(template);
    let (store, calls) = open_hooked(folder.path(), |_| Fault::None);
    operation(&store).unwrap();
    let calls = calls.load(SeqCst);
    assert!(calls > 0);
    (calls, contents(&store))
}

#[test]
fn a_fault_at_any_call_leaves_the_old_state_or_the_new() {
    let template = template();
    let old = contents(&open(copy_of(template.path()).path()));
    for &(name, operation) in WRITES.iter().chain(&[("collect", COLLECT)]) {
        let (calls, new) = rehearse(template.path(), operation);
        for (at, fault) in (0..calls)
            .flat_map(|at| [Fault::Refused, Fault::ReplyLost, Fault::Garbled].map(|f| (at, f)))
        {
            let folder = copy_of(template.path());
            let (faulty, _) =
                open_hooked(
                    folder.path(),
                    move |call| if call == at { fault } else { Fault::None },
                );
            let acknowledged = operation(&faulty).is_ok();
            drop(faulty);

            let store = open(folder.path());
            let found = contents(&store);
            assert!(
                found == new || found == old && !acknowledged,
                "{name}: {fault:?} at call {at}"
            );
            if found != new {
                operation(&store).unwrap();
            }
            store.collect().unwrap();
            assert_sound(&store);
            assert!(contents(&store) == new, "{name}, again after {fault:?} at call {at}");
        }
    }
}

/// Runs `first`, with the whole of `second` just before each of its calls in turn.
fn interleave(
    template: &Path,
    first: Operation,
    second: Operation,
    check: impl Fn(&Store, Result<()>),
) {
    for at in 0..rehearse(template, first).0 {
        let folder = copy_of(template);
        let store = open(folder.path());
        let other = store.clone();
        let (interrupted, _) = open_hooked(folder.path(), move |call| {
            if call == at {
                second(&other).unwrap();
            }
            Fault::None
        });
        check(&store, first(&interrupted));
        assert_sound(&store);
    }
}

#[test]
fn a_collection_at_any_point_of_a_write_harms_nothing() {
    let template = template();
    for &(name, write) in WRITES {
        let (_, new) = rehearse(template.path(), write);
        interleave(template.path(), write, COLLECT, |store, result| {
            if let Err(overtaken) = result {
                assert_eq!((name, overtaken.kind()), ("upload", ErrorKind::Overtaken));
                write(store).unwrap();
            }
            assert!(contents(store) == new, "{name}");
        });
    }
}

#[test]
fn a_write_at_any_point_of_a_collection_is_kept_whole() {
    let template = template();
    for &(name, write) in WRITES.iter().chain(&[("hand over", HAND_OVER), ("collect", COLLECT)]) {
        let (_, new) = rehearse(template.path(), write);
        interleave(template.path(), COLLECT, write, |store, result| {
            result.unwrap();
            assert!(contents(store) == new, "{name}");
        });
    }
}

#[test]
fn a_reader_follows_chunks_that_a_collection_moves() {
    let read: Operation = |store| {
        assert!(load_blob(&store.thread("t")?.get("latest")?)? == noise(1, 200_000));
        Ok(())
    };
    interleave(template().path(), read, COLLECT, |_, result| result.unwrap());
}

#[test]
fn restoring_a_state_that_is_deleted_meanwhile_succeeds_whole_or_says_that_it_is_gone() {
    let restore: Operation =
        |s| s.thread("t")?.restore(&s.thread("z source")?.get("latest")?).map(drop);
    let destroy: Operation = |s| s.thread("z source")?.delete().and_then(|()| COLLECT(s));
    interleave(template().path(), restore, destroy, |_, result| {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::NotFound);
    });
}
