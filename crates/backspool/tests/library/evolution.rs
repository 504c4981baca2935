use std::fs;
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use backspool::training::evolution::{
    AutoCheckpointer, BEST_GENOME, Checkpoint, CheckpointManager, GenerationStats, Packed,
};
use backspool::{ErrorKind, Timestamp};
use tempfile::{TempDir, tempdir};

use crate::support::noise;

fn generation(generation: u32) -> Checkpoint {
    let seed = u64::from(generation);
    Checkpoint {
        generation,
        stage_name: "Débutant".into(),
        stage_number: -2,
        population_data: [9000, 9000, 0, 70].map(|len| noise(seed + len as u64, len)).into(),
        best_genome_data: noise(seed, 100),
        history: (0..generation).map(|row| GenerationStats::new(row, [3., 2., 1., 0.5])).collect(),
        created_at: Timestamp::new(1_800_000_000 + i64::from(generation), 1234).unwrap(),
        training_started_at: Timestamp::new(-5, -7).unwrap(),
        version: "1.0".into(),
        metadata: [("seed".into(), Packed::new(u64::MAX)), ("a".into(), Packed::new("b"))].into(),
    }
}

fn saved(generations: std::ops::Range<u32>) -> (TempDir, CheckpointManager) {
    let folder = tempdir().unwrap();
    let mut manager = CheckpointManager::new(folder.path()).unwrap().portable();
    generations.for_each(|number| drop(manager.save(&generation(number)).unwrap()));
    (folder, manager)
}

fn listed(manager: &CheckpointManager) -> Vec<u32> {
    manager.list_checkpoints().unwrap().iter().map(|info| info.generation).collect()
}

fn portable_files(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.into_string().unwrap()).collect();
    names.retain(|name| name.starts_with("checkpoint_"));
    names.sort();
    names
}

#[test]
fn save_creates_a_file() {
    let (folder, mut manager) = saved(0..0);
    assert!(!manager.has_checkpoint().unwrap());
    assert_eq!(manager.load_latest().unwrap(), None);
    let info = manager.save(&generation(42)).unwrap();
    assert_eq!((&*info.name, info.size), ("checkpoint_gen000042_20270115_080042", 18_170));
    assert_eq!(portable_files(folder.path()), [info.name + ".bin"]);
    assert!(manager.has_checkpoint().unwrap());
}

#[test]
fn load_restores_the_state() {
    let (folder, _) = saved(1..4);
    let mut manager = CheckpointManager::new(folder.path()).unwrap();
    assert_eq!(manager.load_latest().unwrap(), Some(generation(3)));
    assert_eq!(manager.load(generation(1).name()).unwrap(), generation(1));
    assert_eq!(manager.load("absent").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_round_trip_preserves_the_data() {
    let (folder, mut manager) = saved(5..6);
    let file = folder.path().join(generation(5).name() + ".bin");
    assert_eq!(manager.load(&file).unwrap(), generation(5));

    let (elsewhere, mut other) = saved(0..0);
    fs::copy(&file, elsewhere.path().join(file.file_name().unwrap())).unwrap();
    assert_eq!(other.load_latest().unwrap(), Some(generation(5)));
}

#[test]
fn cleanup_keeps_only_the_recent() {
    let (folder, manager) = saved(1..8);
    assert_eq!(manager.cleanup_old_checkpoints(2).unwrap(), 5);
    assert_eq!(listed(&manager), [7, 6]);
    assert_eq!(portable_files(folder.path()), [6, 7].map(|kept| generation(kept).name() + ".bin"));
}

#[test]
fn the_best_genome_is_always_saved() {
    let (folder, mut manager) = saved(0..0);
    for checkpoint in (1..4).map(generation) {
        manager.save(&checkpoint).unwrap();
        manager.cleanup_old_checkpoints(0).unwrap();
        assert_eq!(fs::read(folder.path().join(BEST_GENOME)).unwrap(), checkpoint.best_genome_data);
    }
    assert_eq!(listed(&manager), [3]);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = Checkpoint { population_data: vec![vec![1; 9]], ..generation(2) }.to_message_pack();
    for len in 0..whole.len() {
        let error = Checkpoint::from_message_pack(&whole[..len]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}

#[test]
fn the_timer_skips_a_turn_with_no_state_and_carries_on_after_a_failure() {
    let ((folder, manager), (ticked, ticks), (failed, failures)) =
        (saved(0..0), channel(), channel());
    let (obstacle, mut turn) = (folder.path().join(BEST_GENOME), 0);
    let state = move || {
        turn += 1;
        match turn {
            2 => fs::create_dir(&obstacle).unwrap(),
            3 => fs::remove_dir(&obstacle).unwrap(),
            _ => {}
        }
        ticked.send(turn).unwrap();
        (turn > 1).then(|| generation(turn))
    };
    let report = move |error: &backspool::Error| failed.send(error.to_string()).unwrap();
    let timer = AutoCheckpointer::start(manager, Duration::from_millis(1), Some(2), state, report);
    assert!(ticks.iter().any(|turn| turn == 4));
    let (manager, last) = (timer.stop().unwrap(), ticks.iter().last().unwrap());
    assert_eq!(listed(&manager), [last, last - 1]);
    assert_eq!(
        failures.iter().map(|error| error.contains(BEST_GENOME)).collect::<Vec<_>>(),
        [true]
    );
}

#[test]
fn stopping_the_timer_saves_once_more() {
    let (_folder, manager) = saved(0..0);
    let timer = AutoCheckpointer::start(
        manager,
        Duration::from_secs(3600),
        None,
        || Some(generation(9)),
        |_| {},
    );
    assert_eq!(listed(&timer.stop().unwrap()), [9]);
}
