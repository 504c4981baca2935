//! Random trees and random edits, compared byte for byte and mode for mode.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use backspool::Progress;
use backspool::folder::{Listing, RelativePath, RestoreOptions};
use fastrand::Rng;

use crate::support::*;

/// Few, so that edits collide; and some that sort on either side of a slash.
const NAMES: &[&[u8]] = &[b"a", b"a.b", b"a0", b"A", b"x.log", b"sp ace\n", b"\xff\\-"];

fn random_path(random: &mut Rng) -> PathBuf {
    (0..random.usize(1..=3))
        .map(|_| OsStr::from_bytes(NAMES[random.usize(..NAMES.len())]))
        .collect()
}

fn edit(project: &Project, random: &mut Rng, with_rules: bool) {
    if with_rules && random.u8(..6) == 0 {
        return project.write(
            ".gitignore",
            ["", "*.log\n", "a/\n", "A\n!a/A\n", "/a0\na.b\n"][random.usize(..5)],
        );
    }
    let (relative, mut path) = (random_path(random), project.path(""));
    for name in &relative {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::remove_file(&path).ok();
            fs::create_dir(&path).unwrap();
        }
        path.push(name);
    }
    if random.u8(..4) > 0 || path.is_symlink() {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
    }
    let size = [0, 10, 10, 10, 3000, 300_000][random.usize(..6)];
    match random.u8(..8) {
        0 => return,
        1 => drop(symlink(["../outside", "a", "nowhere"][random.usize(..3)], &path)),
        2 => drop(fs::create_dir(&path)),
        _ => drop(fs::write(&path, noise(random.u64(..4), size))),
    }
    if !path.is_symlink() {
        let modes = if path.is_dir() { [0o755, 0o700, 0o2775] } else { [0o644, 0o600, 0o751] };
        fs::set_permissions(&path, Permissions::from_mode(modes[random.usize(..3)])).unwrap();
    }
}

/// Calls `check` with a project that has unsaved edits, and with the states that were saved of it.
fn travel(with_rules: bool, check: impl Fn(&Project, &mut Rng, &backspool::Checkpoint, &Tree)) {
    for seed in 0..8 {
        let (project, mut random, mut saved) = (Project::new(), Rng::with_seed(seed), Vec::new());
        for _ in 0..12 {
            (0..random.usize(1..25)).for_each(|_| edit(&project, &mut random, with_rules));
            if random.u8(..3) == 0 {
                settle();
            }
            saved.push((project.save(), project.tree()));
            (0..random.usize(..12)).for_each(|_| edit(&project, &mut random, with_rules));
            let (source, then) = &saved[random.usize(..saved.len())];
            check(&project, &mut random, source, then);
        }
        assert!(tree(&project.scratch.path().join("outside")).is_empty());
        project.store.collect().unwrap();
        assert!(project.store.verify().unwrap().damage.is_empty());
    }
}

#[test]
fn restore_undo_and_redo_are_exact() {
    travel(false, |project, _, source, then| {
        let now = project.tree();
        let changed = project.folder.changes_since(&Listing::of(source)).unwrap().len();
        assert_eq!(
            changed,
            now.keys()
                .chain(then.keys())
                .filter(|path| now.get(*path) != then.get(*path))
                .collect::<std::collections::BTreeSet<_>>()
                .len()
        );
        assert_eq!(project.restore(source).changes.len(), changed);
        assert!(project.tree() == *then);
        project.undo();
        assert!(project.tree() == now);
        project.undo();
        assert!(project.tree() == *then);

        let copy = tempfile::tempdir().unwrap();
        Listing::of(source)
            .export(copy.path(), &RestoreOptions::default(), &Progress::default())
            .unwrap();
        assert!(tree(copy.path()) == *then);
    });
}

#[test]
fn whatever_the_ignore_rules_do_undo_brings_back_every_byte() {
    travel(true, |project, random, source, then| {
        let (now, listed) =
            (project.tree(), Listing::of(source).under(&RelativePath::default()).unwrap());
        let captured: Vec<RelativePath> = listed
            .into_iter()
            .filter(|one| one.entry.omission().is_none())
            .map(|one| one.path)
            .collect();
        let paths = Vec::from_iter(random.choice(captured.clone()).filter(|_| random.bool()));
        let options = RestoreOptions { paths: paths.clone(), ..RestoreOptions::default() };
        assert!(project.folder.restore(source, &options).unwrap().obstacles.is_empty());

        let restored = project.tree();
        for path in captured.iter().filter(|path| paths.iter().all(|top| top.covers(path))) {
            assert!(restored.get(&path.to_path_buf()) == then.get(&path.to_path_buf()), "{path}");
        }
        project.undo();
        assert!(project.tree() == now);
    });
}
