use std::collections::BTreeMap;

use backspool_store::{
    Best, ErrorKind, Goal, Item, Kind, Policy, SignedDuration, Thread, Timestamp,
};

use crate::support::*;

fn survivors(thread: &Thread, policy: &Policy, now: Timestamp) -> Vec<u32> {
    let plan = thread.plan_prune(policy, now).unwrap();
    let ids = thread.checkpoints_after(0).map(|checkpoint| checkpoint.unwrap().id());
    ids.filter(|id| !plan.doomed().contains(id)).map(|id| id.position()).collect()
}

#[test]
fn undo_leaves_alone_what_the_restore_did_not_change() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let write =
        |text: &str| thread.commit(|draft| draft.set_bytes("text", text.as_bytes())).unwrap();
    let old = write("old");
    write("unsaved");
    thread.restore(&old).unwrap();
    thread.restore(&old).unwrap();
    append(&thread, "later");

    let undone = thread.undo().unwrap();
    assert_eq!(
        (undone.slot("text").text().unwrap(), texts(&undone, "log")),
        ("unsaved".into(), vec!["later".into()])
    );
    assert_eq!(thread.undo().unwrap().slot("text").text().unwrap(), "old");
}

#[test]
fn a_version_that_is_the_head_loses_only_its_number() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let save = || {
        thread.commit(|draft| draft.append("log", ["x"]).and(draft.make_version("v", ""))).unwrap()
    };
    thread.delete_version(&save()).unwrap();
    let head = thread.get("latest").unwrap();
    assert_eq!((head.version(), texts(&head, "log").len()), (None, 1));
    assert_eq!(thread.info().unwrap().active_version, None);
    assert_eq!(save().version().unwrap().number, 2);
}

#[test]
fn every_form_of_ref_finds_its_checkpoint() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let first = append(&thread, "a").id();
    let version = thread.save_version("v", "").unwrap().id();
    let head = append(&thread, "b").id();
    let forms = [
        ("v1", version),
        ("V1", version),
        ("1", version),
        ("latest", head),
        (&first.short(), first),
    ];
    for (text, id) in forms.into_iter().chain([(&*first.to_string().to_uppercase(), first)]) {
        assert_eq!(thread.get(text).unwrap().id(), id, "{text}");
    }
    let elsewhere = append(&store.thread("other").unwrap(), "c").id().to_string();
    for text in ["v2", "best", "step:1", "abcdef01", &elsewhere] {
        assert_eq!(thread.get(text).unwrap_err().kind(), ErrorKind::NotFound, "{text}");
    }
    assert_eq!(thread.get("yesterday").unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn retention_keeps_what_any_rule_keeps() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    for (step, loss) in (1..).zip([1.0, 0.5, f64::NAN, 0.7, 0.9, 0.8]) {
        let save = |draft: &mut backspool_store::Draft| {
            draft.set_step(step);
            draft.set_metric("loss", loss)
        };
        thread.commit(save).unwrap();
    }
    thread.save_version("v", "").unwrap();
    let (now, hour, none) =
        (Timestamp::now(), Some(SignedDuration::from_hours(1)), Policy::default);
    let later = now + SignedDuration::from_hours(2);
    let best =
        |goal| Policy { keep_best: Some(Best { metric: "loss".into(), goal, count: 1 }), ..none() };

    assert_eq!(survivors(&thread, &best(Goal::Min), now), [2, 6, 7]);
    assert_eq!(
        survivors(&thread, &Policy { keep_every: Some(4), ..best(Goal::Max) }, now),
        [1, 4, 6, 7]
    );
    assert_eq!(
        survivors(&thread, &Policy { keep_last: Some(0), include_versions: true, ..none() }, now),
        [6]
    );
    for policy in [Policy { older_than: hour, ..none() }, Policy { idle_for: hour, ..none() }] {
        assert_eq!(survivors(&thread, &policy, now).len(), 7);
        assert_eq!(survivors(&thread, &policy, later), [6, 7]);
    }
    assert!(thread.plan_prune(&none(), now).is_err());
    thread.set_policy(Some(&best(Goal::Min))).unwrap();
    assert_eq!(thread.get("best").unwrap().id(), thread.get("step:2").unwrap().id());
}

#[test]
fn retention_keeps_the_chain_that_a_checkpoint_needs() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    for chained in [false, true, false, true, true] {
        let write = |draft: &mut backspool_store::Draft| {
            chained.then(|| draft.need_parent());
            draft.append("log", ["x"])
        };
        thread.commit(write).unwrap();
    }
    assert_eq!(keep_last(&thread, 1).unwrap(), 2);
    assert!(thread.checkpoints().map(|kept| kept.unwrap().id().position()).eq([5, 4, 3]));
}

#[test]
fn a_sorted_slot_follows_a_map() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let (mut random, mut model) = (fastrand::Rng::with_seed(3), BTreeMap::new());
    for count in [3000, 1, 1, 40, 3000, 5] {
        let change = |_| {
            let key = random.u16(..4000).to_string().into_bytes();
            let item = (random.u8(..4) > 0).then(|| Item::keyed(&key, &noise(random.u64(..), 100)));
            (key, item)
        };
        let changes: BTreeMap<_, _> = (0..count).map(change).collect();
        let base = thread.head().unwrap().map(|head| head.slot("map"));
        let map = thread
            .commit(|draft| draft.merge("map", base.as_ref(), changes.clone()))
            .unwrap()
            .slot("map");
        for (key, item) in changes.iter().take(50) {
            assert_eq!(map.find(key).unwrap(), *item);
        }
        model.extend(changes);
        assert!(map.iter().map(Result::unwrap).eq(model.values().flatten().cloned()));
    }
}

#[test]
fn bad_requests_are_refused_and_change_nothing() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap().of_kind(Kind::Folder);
    let stale = append(&thread, "a");
    let head = append(&thread, "b");
    for name in ["", "a\nb", &"x".repeat(5000)] {
        assert_eq!(store.thread(name).err().unwrap().kind(), ErrorKind::Invalid);
    }
    let failures = [
        (thread.commit(|draft| draft.replace("log", 2, "x")).err(), ErrorKind::Invalid),
        (thread.save_version(&"x".repeat(5000), "").err(), ErrorKind::Invalid),
        (thread.clone().if_head(Some(stale.id())).restore(&stale).err(), ErrorKind::Stale),
        (thread.clone().if_head(None).delete().err(), ErrorKind::Stale),
        (thread.clone().of_kind(Kind::Run).undo().err(), ErrorKind::Conflict),
        (thread.fork(&stale, "t").err(), ErrorKind::Conflict),
        (store.thread("none").unwrap().save_version("v", "").err(), ErrorKind::NotFound),
    ];
    for (error, kind) in failures {
        assert_eq!(error.unwrap().kind(), kind);
    }
    assert_eq!((store.threads().count(), thread.info().unwrap().newest), (1, head.id()));
}

#[test]
fn undoing_a_restore_that_changed_nothing_does_not_reach_back_to_an_older_one() {
    let (_folder, store) = new_store();
    let thread = store.thread("t").unwrap();
    let first = append(&thread, "a");
    append(&thread, "abandoned");
    thread.restore(&first).unwrap();
    thread.restore(&append(&thread, "b")).unwrap();
    assert_eq!(texts(&thread.undo().unwrap(), "log"), ["a", "b"]);
}
