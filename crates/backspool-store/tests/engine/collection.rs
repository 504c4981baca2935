use std::fs;
use std::path::Path;

use backspool_store::{Draft, ErrorKind, Item};

use crate::support::*;

fn is_on_disk(folder: &Path, bytes: &[u8]) -> bool {
    // Several probes, since a row may be split between pages.
    let probes: Vec<&[u8]> = bytes.chunks_exact(bytes.len() / 4).map(|part| &part[..16]).collect();
    let holds = |file| fs::read(file).unwrap().windows(16).any(|window| probes.contains(&window));
    files(folder).into_iter().any(holds)
}

#[test]
fn what_only_a_dropped_thread_held_is_in_no_file_even_where_a_fork_shares_its_beginning() {
    let (folder, store) = new_folder_store();
    let thread = store.thread("t").unwrap();
    let (public, secret) = (noise(1, 300_000), noise(2, 300_000));
    save_blob(&thread, &[&public[..], &secret].concat()).unwrap();
    save_blob(&thread, &public).unwrap();
    let add = |seed| thread.commit(|draft| draft.append("log", [noise(seed, 1000)])).unwrap();
    (10..29).for_each(|seed| drop(add(seed)));
    let fork = thread.fork(&add(29), "fork").unwrap();
    (30..80).for_each(|seed| drop(add(seed)));
    let secrets = [secret[150_000..].to_vec(), noise(30, 1000), noise(79, 1000)];
    let before = state(&fork.get("latest").unwrap());
    store.collect().unwrap();
    assert!(secrets.iter().all(|secret| is_on_disk(folder.path(), secret)));

    thread.delete().unwrap();
    let collection = store.collect().unwrap();
    assert!(!secrets.iter().any(|secret| is_on_disk(folder.path(), secret)));
    assert!(collection.size_before - collection.size_after > 300_000);
    let on_disk: u64 = files(folder.path())
        .iter()
        .filter(|file| !file.ends_with("reserve"))
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(on_disk < collection.size_after + 40_000, "the space is back with the system");
    assert!(state(&fork.get("latest").unwrap()) == before);
}

#[test]
fn an_item_keeps_the_value_that_it_refers_to() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    for todos in [["plan"], ["build"]] {
        let step = |draft: &mut Draft| {
            draft.set("todos", todos)?;
            let step = Item::from("step").referring_to(draft.value("todos")?);
            draft.append("steps", [step])
        };
        thread.commit(step).unwrap();
    }
    keep_last(&thread, 1).unwrap();
    store.collect().unwrap();
    let steps = thread.get("latest").unwrap().slot("steps");
    let first = steps.get(0).unwrap().unwrap();
    assert_eq!(steps.follow(first.values().next().unwrap()).read(..).unwrap(), ["plan".into()]);
}

#[test]
fn a_reference_to_something_collected_is_refused() {
    let (_folder, store) = new_store();
    let (source, thread) = (store.thread("source").unwrap(), store.thread("t").unwrap());
    let file = save_blob(&source, &noise(1, 400_000)).unwrap().slot("file");
    let (item, value) = (file.get(0).unwrap().unwrap(), file.value().clone());
    source.delete().unwrap();
    store.collect().unwrap();

    assert_eq!(file.read(..).unwrap_err().kind(), ErrorKind::NotFound);
    for item in [item, Item::default().referring_to(value)] {
        assert!(thread.commit(|draft| draft.append("log", [item.clone()])).is_err());
    }
    assert!(!thread.exists().unwrap());
}

#[test]
fn an_upload_in_progress_is_spared_and_an_abandoned_one_is_removed() {
    let (folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let (alive, abandoned) = (thread.owner().upload(), thread.owner().upload());
    let blob = alive.write_from(&noise(1, 17 << 20)[..]).unwrap();
    abandoned.write(&noise(2, 17 << 20)).unwrap();
    drop(abandoned);
    assert_eq!(packs(folder.path()).len(), 2);
    store.collect().unwrap();
    assert_eq!(packs(folder.path()).len(), 1);

    let item = Item::default().referring_to(blob);
    let saved = thread.commit_upload(alive, |draft| draft.set("file", [item.clone()])).unwrap();
    assert!(load_blob(&saved).unwrap() == noise(1, 17 << 20));
    assert_eq!(thread.owner().upload().write(&noise(1, 17 << 20)).unwrap(), blob);
}

#[test]
fn a_checkpoint_costs_what_changed() {
    let (folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let (mut file, mut text) = (noise(1, 8 << 20), noise(2, 1 << 20));
    let mut list: Vec<Vec<u8>> = (0..1000).map(|seed| noise(seed, 1000)).collect();
    let mut sizes = Vec::new();
    for _ in 0..2 {
        // Reopened, so that nothing is remembered of the last save.
        let thread = open(folder.path()).thread(thread.name()).unwrap();
        save_blob(&thread, &file).unwrap();
        thread.commit(|d| d.set("list", list.clone()).and(d.set_bytes("text", &text))).unwrap();
        sizes.push(store.size().unwrap());
        file.insert(3 << 20, 0);
        text.insert(500_000, 0);
        list.swap(10, 900);
    }
    assert!(sizes[1] - sizes[0] < 300_000, "{sizes:?}");
}

#[test]
fn owners_share_nothing() {
    let (_folder, store) = new_store();
    let [ann, bob] = ["ann", "bob"].map(|name| store.owner(name).unwrap().thread("t").unwrap());
    let hers = save_blob(&ann, &noise(1, 1 << 20)).unwrap();
    let item = hers.slot("file").get(0).unwrap().unwrap();
    assert!(bob.owner().find(hers.id()).unwrap().is_none());
    assert!(bob.restore(&hers).is_err());
    assert!(bob.commit(|draft| draft.set("file", [item.clone()])).is_err());
    assert_eq!(bob.owner().threads().count(), 0);

    save_blob(&bob, &noise(1, 1 << 20)).unwrap();
    assert!(store.size().unwrap() > 2 << 20, "the same content is stored for each of them");
}

#[test]
fn a_much_edited_log_reads_compares_and_collects_like_any_other() {
    let (folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let (mut random, mut model, mut saved) = (fastrand::Rng::with_seed(5), Vec::new(), Vec::new());
    let mut fresh = (0..).map(|seed| Item::from(noise(seed, 100)));
    for round in 0..240 {
        // By turns: edits anywhere, edits that keep hitting the newest items, and a trim.
        let reach = [usize::MAX, 40][round / 60 % 2];
        let mut splices =
            vec![(model.len()..model.len(), fresh.by_ref().take(12).collect::<Vec<_>>())];
        for _ in 0..25 {
            let at = model.len() + 11 - random.usize(..reach.min(model.len() + 12));
            splices.push((at..at + 1, fresh.by_ref().take(1).collect()));
        }
        splices.extend((round == 200).then(|| (0..model.len() - 20, Vec::new())));
        let edit = |draft: &mut Draft| {
            splices.iter().cloned().try_for_each(|(at, new)| draft.splice("log", at, new))
        };
        let head = thread.commit(edit).unwrap();
        splices.into_iter().for_each(|(at, new)| drop(model.splice(at, new)));
        if round % 20 == 19 {
            saved.push((thread.save_version("", "").unwrap(), model.clone()));
        }
        assert_eq!(
            head.slot("log").get(model.len() / 2).unwrap().as_ref(),
            model.get(model.len() / 2)
        );
    }
    keep_last(&thread, 1).unwrap();
    store.collect().unwrap();
    assert_sound(&store);
    for [(old, before), (new, after)] in saved.array_windows() {
        assert!(new.slot("log").iter().map(Result::unwrap).eq(after.iter().cloned()));
        let mut patched = before.clone();
        for change in old.slot("log").diff(&new.slot("log")).unwrap() {
            patched.splice(change.new_start..change.new_start + change.removed.len(), change.added);
        }
        assert!(patched == *after);
    }
    let held =
        |seed: &u64| saved.iter().any(|(_, items)| items.contains(&noise(*seed, 100).into()));
    let replaced = (2000..).filter(|seed| !held(seed)).take(3);
    assert!(!replaced.into_iter().any(|seed| is_on_disk(folder.path(), &noise(seed, 100))));
}

#[test]
fn a_list_that_a_stale_writer_cut_short_is_not_stored_again_when_it_comes_back() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    for len in [300, 1, 2, 301, 1, 302] {
        thread.commit(|draft| draft.set("list", (0..len).map(|seed| noise(seed, 1000)))).unwrap();
    }
    assert!(store.size().unwrap() < 400_000);
}
