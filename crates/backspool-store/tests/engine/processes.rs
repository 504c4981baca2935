//! Real processes on one store: this test binary runs itself as each of them.
//! `SOAK_SECONDS` keeps them at it for that long.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;
use std::{env, thread};

use backspool_store::{ErrorKind, Store};

use crate::support::*;

const WRITERS: usize = 8;
const ACKNOWLEDGEMENTS: usize = 500;

/// Few enough that writers keep reusing content that has just become garbage.
fn blob_for(step: u64) -> Vec<u8> {
    [noise(step % 5, 150_000), noise(step % 3 + 10, 150_000)].concat()
}

fn write_for_ever(store: &Store, name: &str) -> ! {
    let (shared, own) = (store.thread("shared").unwrap(), store.thread(&name[..1]).unwrap());
    for step in 0.. {
        append(&shared, &format!("{name} {step} {}", "x".repeat(900)));
        println!("\nacknowledged {name} {step}");
        if step % 4 == 0 {
            while let Err(error) = save_blob(&own, &blob_for(step)) {
                assert_eq!(error.kind(), ErrorKind::Overtaken, "{error}");
            }
            assert!(load_blob(&own.get("latest").unwrap()).unwrap() == blob_for(step));
            keep_last(&own, 1).unwrap();
            keep_last(&shared, 20).unwrap();
        }
    }
    unreachable!()
}

/// Reads heads that are being replaced, pruned and collected.
fn read_for_ever(store: &Store) -> ! {
    loop {
        for info in store.threads().map(Result::unwrap).filter(|info| info.name != "shared") {
            let blob = store
                .thread(&info.name)
                .unwrap()
                .read_head(|head| load_blob(head.unwrap()))
                .unwrap();
            assert!((0..15).any(|step| blob == blob_for(step)));
        }
        thread::sleep(std::time::Duration::from_millis(20));
    }
}

fn collect_for_ever(store: &Store) -> ! {
    loop {
        store.collect().unwrap();
        println!("\ncollected");
        thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Stops its process when dropped, so that a failed assertion leaves none behind.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn stress(test: &str, network: &str) {
    if let (Ok(folder), Ok(role)) = (env::var("TEST_STORE"), env::var("TEST_ROLE")) {
        let store = open(folder.as_ref());
        match &*role {
            "collector" => collect_for_ever(&store),
            "reader" => read_for_ever(&store),
            _ => write_for_ever(&store, &role),
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (lines, heard) = mpsc::channel();
    let start = |role: String| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", test, "--nocapture"]).stdout(Stdio::piped());
        command
            .env("TEST_STORE", folder.path())
            .env("TEST_ROLE", role)
            .env("BACKSPOOL_NETWORK_FS", network);
        let mut child = command.spawn().unwrap();
        let (output, lines) = (BufReader::new(child.stdout.take().unwrap()), lines.clone());
        thread::spawn(move || output.lines().try_for_each(|line| lines.send(line.unwrap())));
        Running(child)
    };
    let roles =
        (0..WRITERS).map(|n| format!("{n}-first")).chain(["collector".into(), "reader".into()]);
    let mut running: Vec<Running> = roles.map(start).collect();

    let (mut acknowledged, mut collections) = (BTreeSet::new(), 0);
    let (started, soak) =
        (Instant::now(), env::var("SOAK_SECONDS").map_or(0, |seconds| seconds.parse().unwrap()));
    while acknowledged.len() < ACKNOWLEDGEMENTS
        || collections < 5
        || started.elapsed().as_secs() < soak
    {
        let line = heard.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        assert!(
            running.iter_mut().all(|one| one.0.try_wait().unwrap().is_none()),
            "a process failed"
        );
        collections += usize::from(line == "collected");
        let Some(write) = line.strip_prefix("acknowledged ") else { continue };
        acknowledged.insert(write.to_owned());
        if acknowledged.len() % 25 == 0 {
            let place = acknowledged.len() / 25 % WRITERS;
            running[place] = start(format!("{place}-{}", acknowledged.len()));
        }
    }
    drop((running, lines));
    acknowledged.extend(
        heard.iter().filter_map(|line| Some(line.strip_prefix("acknowledged ")?.to_owned())),
    );

    let store = open(folder.path());
    store.collect().unwrap();
    assert_sound(&store);
    let log = texts(&store.thread("shared").unwrap().get("latest").unwrap(), "log");
    let stored: BTreeSet<String> =
        log.iter().map(|text| text.rsplit_once(' ').unwrap().0.into()).collect();
    assert_eq!(stored.len(), log.len(), "no write is doubled");
    assert!(acknowledged.is_subset(&stored), "no acknowledged write is lost");
    assert!(
        files(folder.path()).iter().all(|file| file.extension().is_none_or(|end| end != "lease"))
    );
}

#[test]
fn killed_writers_beside_a_collector_lose_nothing() {
    stress("processes::killed_writers_beside_a_collector_lose_nothing", "0");
}

#[test]
fn killed_writers_lose_nothing_in_network_mode() {
    stress("processes::killed_writers_lose_nothing_in_network_mode", "1");
}

#[test]
fn threads_of_one_process_never_share_a_version_number() {
    let (_folder, store) = new_store();
    append(&store.thread("t").unwrap(), "first");
    thread::scope(|scope| {
        for writer in 0..16 {
            let (shared, own) =
                (store.thread("t").unwrap(), store.thread(&format!("{writer}")).unwrap());
            scope.spawn(move || {
                for _ in 0..10 {
                    shared.save_version("v", "").unwrap();
                    append(&own, "beside it");
                }
            });
        }
    });
    let thread = store.thread("t").unwrap();
    assert!(thread.versions().map(|v| v.unwrap().version().unwrap().number).eq((1..=160).rev()));
    assert_eq!(store.verify().unwrap().checkpoints, 321);
}
