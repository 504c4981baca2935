//! Copying between stores.

use std::sync::atomic::Ordering::SeqCst;

use backspool_store::catalog::{Table, Write};
use backspool_store::{CheckpointId, CheckpointKey, Copied, Copier, ErrorKind, Store, Thread};

use crate::seams::{Fault, open_hooked};
use crate::support::*;

fn copy(source: &Store, target: &Store, name: &str) -> Copied {
    Copier::new(target).copy(&source.thread(name).unwrap()).unwrap()
}

fn history(store: &Store, name: &str) -> Vec<(CheckpointId, Option<u32>, State)> {
    let checkpoints =
        store.thread(name).unwrap().checkpoints().map(Result::unwrap).collect::<Vec<_>>();
    checkpoints
        .iter()
        .map(|one| (one.id(), one.version().map(|version| version.number), state(one)))
        .collect()
}

fn change(thread: &Thread, random: &mut fastrand::Rng) {
    let (seed, len) =
        (random.u64(..), thread.head().unwrap().map_or(0, |head| head.slot("log").len()));
    let any = thread.checkpoints().map(Result::unwrap).nth(random.usize(..8));
    match (random.usize(..12), any) {
        (0, _) => drop(save_blob(thread, &noise(seed % 4, 300_000)).unwrap()),
        (1, Some(old)) => drop(thread.restore(&old).unwrap()),
        (2, Some(_)) => drop(thread.save_version("kept", "").unwrap()),
        (3, Some(_)) => _ = keep_last(thread, 3).unwrap(),
        (4, _) => thread.owner().store().sweep().unwrap(),
        (5..8, _) if len > 0 => {
            let places: Vec<usize> = (0..20).map(|_| random.usize(..len)).collect();
            thread
                .commit(|draft| {
                    places.iter().try_for_each(|&at| draft.replace("log", at, noise(seed, 50)))
                })
                .unwrap();
        }
        _ => drop(
            thread
                .commit(|draft| draft.append("log", (0..seed % 30).map(|n| noise(seed ^ n, 900))))
                .unwrap(),
        ),
    }
}

#[test]
fn work_moves_back_and_forth_while_both_stores_are_pruned_and_collected() {
    for seed in 0..6 {
        let ((_a, mut here), (_b, mut there), mut random) =
            (new_folder_store(), new_store(), fastrand::Rng::with_seed(seed));
        append(&here.thread("t").unwrap(), "first");
        for round in 0..12 {
            let (thread, had) = (here.thread("t").unwrap(), history(&there, "t"));
            let newest = had.first().map(|_| there.thread("t").unwrap().info().unwrap().newest);
            (0..random.usize(..12)).for_each(|_| change(&thread, &mut random));
            let oldest = thread.checkpoints().last().unwrap().unwrap();
            thread.fork(&oldest, &round.to_string()).unwrap();
            for name in ["t", &round.to_string()] {
                assert!(!copy(&here, &there, name).has_diverged);
                assert_eq!(copy(&here, &there, name), Copied::default());
            }
            let mut expected = history(&here, "t");
            expected.retain(|(id, ..)| Some(*id) > newest);
            assert!(history(&there, "t") == [expected, had].concat(), "seed {seed}, round {round}");
            assert!(history(&there, &round.to_string()) == history(&here, &round.to_string()));
            let (original, copied) =
                (thread.info().unwrap(), there.thread("t").unwrap().info().unwrap());
            assert_eq!(
                (original.head, original.active_version),
                (copied.head, copied.active_version)
            );
            here.thread(&round.to_string()).unwrap().delete().unwrap();
            keep_last(&there.thread("t").unwrap(), 2).unwrap();
            there.sweep().unwrap();
            assert_sound(&there);
            if random.bool() {
                (here, there) = (there, here);
            }
        }
    }
}

#[test]
fn what_is_shared_is_sent_once_and_deletions_are_not_sent() {
    let ((_a, source), (_b, target)) = (new_store(), new_store());
    let thread = source.thread("t").unwrap();
    save_blob(&thread, &noise(1, 500_000)).unwrap();
    let first =
        thread.commit(|draft| draft.append("log", (0..300).map(|n| noise(n, 1000)))).unwrap();
    thread.fork(&first, "fork").unwrap();
    let version = thread.save_version("", "").unwrap();
    append(&thread, "later");
    thread.restore(&version).unwrap();
    assert!(copy(&source, &target, "t").bytes > 790_000);
    assert_eq!(copy(&source, &target, "fork").bytes, 0);

    thread.delete_version(&version).unwrap();
    append(&thread, "new");
    keep_last(&thread, 1).unwrap();
    let again = copy(&source, &target, "t");
    assert_eq!((again.checkpoints, again.bytes < 100), (1, true));
    let copied = target.thread("t").unwrap();
    assert_eq!((copied.info().unwrap().checkpoints, copied.versions().count()), (6, 1));
    assert_eq!(copied.undo().unwrap().slot("log").get(300).unwrap().unwrap().bytes(), b"later");
}

#[test]
fn a_thread_that_has_diverged_is_left_alone_even_once_the_parting_is_pruned() {
    let ((_a, source), (_b, target)) = (new_store(), new_store());
    let (here, there) = (source.thread("t").unwrap(), target.thread("t").unwrap());
    append(&here, "common");
    copy(&source, &target, "t");
    append(&there, "theirs");
    assert_eq!(copy(&source, &target, "t"), Copied::default());
    (0..3).for_each(|_| drop(append(&here, "ours")));
    keep_last(&here, 1).unwrap();
    assert!(copy(&source, &target, "t").has_diverged && copy(&target, &source, "t").has_diverged);
    assert_eq!(texts(&there.head().unwrap().unwrap(), "log"), ["common", "theirs"]);
    there.delete().unwrap();
    append(&there, "a namesake");
    assert!(copy(&source, &target, "t").has_diverged);
}

#[test]
fn a_copy_survives_a_failure_or_a_collection_at_any_call() {
    let (_folder, source) = new_store();
    let thread = source.thread("t").unwrap();
    save_blob(&thread, &noise(1, 400_000)).unwrap();
    thread
        .fork(
            &thread.commit(|draft| draft.append("log", (0..60).map(|n| noise(n, 1000)))).unwrap(),
            "fork",
        )
        .unwrap();
    for fault in [Fault::Refused, Fault::ReplyLost, Fault::Garbled, Fault::None] {
        for at in 0.. {
            // The target begins with all the content, as garbage.
            let (folder, target) = new_store();
            copy(&source, &target, "fork");
            target.thread("fork").unwrap().delete().unwrap();
            let collector = target.clone();
            let (hooked, calls) = open_hooked(folder.path(), move |call| {
                (call == at && fault == Fault::None).then(|| collector.sweep().unwrap());
                if call == at { fault } else { Fault::None }
            });
            let copied = Copier::new(&hooked).copy(&thread);
            assert!(copied.is_ok() || fault != Fault::None);
            assert_sound(&target);
            copy(&source, &target, "t");
            assert!(history(&target, "t") == history(&source, "t"));
            if calls.load(SeqCst) <= at {
                break;
            }
        }
    }
}

#[test]
fn an_interrupted_copy_goes_on_from_where_it_got_to() {
    let ((_a, source), (folder, target)) = (new_store(), new_store());
    (0..1100).for_each(|number| drop(append(&source.thread("t").unwrap(), &number.to_string())));
    let watched = target.thread("t").unwrap();
    let (hooked, _) = open_hooked(folder.path(), move |_| {
        if watched.exists().unwrap() { Fault::Refused } else { Fault::None }
    });
    assert!(Copier::new(&hooked).copy(&source.thread("t").unwrap()).is_err());
    assert_sound(&target);
    assert_eq!(copy(&source, &target, "t").checkpoints, 1100 - 1024);
    assert_eq!(target.thread("t").unwrap().head().unwrap().unwrap().slot("log").len(), 1100);
}

#[test]
fn damage_is_never_copied_and_salvaging_takes_all_the_rest() {
    let ((folder, source), (_b, target)) = (new_store(), new_store());
    let thread = source.thread("t").unwrap();
    let sound = append(&thread, "before");
    save_blob(&thread, &noise(1, 400_000)).unwrap();
    std::fs::remove_file(&packs(folder.path())[0]).unwrap();
    assert_eq!(Copier::new(&target).copy(&thread).unwrap_err().kind(), ErrorKind::Damaged);
    let copied = Copier::new(&target).salvaging().copy(&thread).unwrap();
    assert_eq!((copied.checkpoints, copied.damaged), (1, 1));
    assert_eq!(target.thread("t").unwrap().info().unwrap().head, Some(sound.id()));
    assert_sound(&target);
}

/// As if its files had been copied, or a dump of it restored.
fn clone_of(folder: &std::path::Path) -> (tempfile::TempDir, Store) {
    let (clone, source) = (new_store(), open_catalog(folder));
    let all = Table::ALL.into_iter().flat_map(|table| rows(&*source, table));
    write_rows(&*open_catalog(clone.0.path()), all.map(|row| Write::Put(row.key, row.value)));
    clone
}

#[test]
fn a_store_restored_from_its_files_never_appends_over_what_is_copied_into_it() {
    for name in ["t", "fork"] {
        let (folder, original) = new_store();
        let thread = original.thread("t").unwrap();
        append(&thread, "a");
        let (_folder, restored) = clone_of(folder.path());
        thread.fork(&append(&thread, "b"), "fork").unwrap();
        let copied = original.thread(name).unwrap().head().unwrap().unwrap().id();
        copy(&original, &restored, name);
        append(&restored.thread("t").unwrap(), "new");
        assert_eq!(texts(&restored.find(copied).unwrap().unwrap(), "log"), ["a", "b"]);
    }
}

#[test]
fn a_store_restored_from_its_files_has_diverged_once_it_goes_on_differently() {
    let (folder, original) = new_store();
    append(&original.thread("t").unwrap(), "a");
    let (_folder, restored) = clone_of(folder.path());
    append(&original.thread("t").unwrap(), "old");
    let thread = restored.thread("t").unwrap();
    thread.fork(&append(&thread, "new"), "fork").unwrap();
    append(&thread, "more");
    keep_last(&thread, 1).unwrap();
    assert!(["t", "fork"].iter().all(|name| copy(&restored, &original, name).has_diverged));
}

#[test]
fn a_stale_copy_overwrites_no_attachment_and_any_number_are_copied() {
    let ((_a, source), (_b, backup)) = (new_store(), new_store());
    let (thread, name) =
        (source.thread("t").unwrap(), CheckpointKey::new("", "1").unwrap().attachment("task"));
    let attach = |bytes: &[u8]| {
        thread.attach(&name, |old| Ok([old.unwrap_or_default(), bytes].concat())).unwrap()
    };
    let held = |store: &Store| {
        store
            .thread("t")
            .unwrap()
            .index()
            .unwrap()
            .unwrap()
            .attachment(&name)
            .unwrap()
            .unwrap()
            .bytes
    };
    attach(b"first");
    thread
        .commit(|draft| {
            (0..30_000_u32).for_each(|number| draft.attach(&number.to_le_bytes(), b""));
            Ok(())
        })
        .unwrap();
    copy(&source, &backup, "t");
    attach(b" second");
    copy(&backup, &source, "t");
    copy(&source, &backup, "t");
    assert_eq!([held(&source), held(&backup)], [b"first second"; 2]);
}
