//! The ways in which a snapshot tool can destroy work, each shown not to happen.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use backspool::folder::{FILES, Folder, Listing, Omission, RelativePath, RestoreOptions};
use backspool::{ErrorKind, Item, upkeep};

use crate::support::*;

fn statuses(project: &Project, old: &backspool::Checkpoint) -> Vec<String> {
    let changes = project.folder.changes_since(&Listing::of(old)).unwrap();
    changes.iter().map(|change| format!("{} {}", change.status(), change.path)).collect()
}

#[test]
fn unchanged_files_are_not_read_and_an_edit_that_keeps_size_and_mtime_is_seen() {
    let project = Project::new();
    (0..20).for_each(|n| project.write(&format!("src/{n}"), "before"));
    settle();
    let first = project.save();
    project.save();
    assert_eq!(project.folder.progress().files(), 20);

    let modified = project.path("src/7").metadata().unwrap().modified().unwrap();
    project.write("src/7", "after!");
    fs::File::open(project.path("src/7")).unwrap().set_modified(modified).unwrap();
    settle();
    assert_eq!(statuses(&project, &first), ["modified src/7"]);
    assert_eq!(project.folder.progress().files(), 21);
}

#[test]
fn a_file_that_was_fresh_when_it_was_saved_is_read_again() {
    let project = Project::new();
    let reads = (0..50).map(|round| {
        project.write("file", format!("{round:02}"));
        let saved = project.save();
        let before = project.folder.progress().files();
        assert!(statuses(&project, &saved).is_empty());
        project.folder.progress().files() - before
    });
    assert!(reads.sum::<u64>() > 0, "a second edit in the same clock tick would be missed");
}

#[test]
fn a_restore_touches_only_what_differs_and_gives_it_a_fresh_mtime() {
    let project = Project::new();
    ["same", "edited"].iter().for_each(|name| project.write(name, "one"));
    fs::File::open(project.path("edited")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let first = project.save();
    project.write("edited", "two");
    let outside = project.scratch.path().join("outside/link");
    fs::hard_link(project.path("edited"), &outside).unwrap();
    let same = project.path("same").metadata().unwrap();

    project.restore(&first);
    let now = project.path("same").metadata().unwrap();
    assert_eq!((now.ino(), now.ctime_nsec()), (same.ino(), same.ctime_nsec()));
    assert!(project.path("edited").metadata().unwrap().mtime() >= same.mtime());
    assert_eq!(fs::read_to_string(outside).unwrap(), "two");
}

#[test]
fn reverting_the_ignore_file_deletes_nothing_that_it_hid() {
    let project = Project::new();
    project.write(".gitignore", ".env\n");
    project.write(".env", "ignored then");
    let first = project.save();
    project.write(".gitignore", "data/\n");
    project.write("data/set", "ignored now");
    project.write(".env", "edited");
    project.save();
    project.restore(&first);
    assert_eq!(project.read("data/set").unwrap(), "ignored now");
    assert_eq!(project.read(".env").unwrap(), "edited");
}

#[test]
fn a_file_over_the_limit_is_reported_and_neither_deleted_nor_overwritten() {
    let mut project = Project::new();
    project.folder = project.folder.with_max_file_size(100);
    project.write("grows", "small");
    project.write("shrinks", [0; 200]);
    let first = project.folder.save("", "").unwrap();
    assert_eq!(
        (first.left_out[0].path.to_string(), first.left_out[0].reason),
        ("shrinks".into(), Omission::TooLarge)
    );
    project.write("grows", [0; 200]);
    project.write("shrinks", "small");
    project.write("new/large", [0; 200]);

    // The thread remembers the limit.
    project.folder = Folder::of(project.folder.thread()).unwrap().unwrap();
    assert_eq!(
        statuses(&project, &first.checkpoint),
        ["not captured grows", "added new", "added shrinks"]
    );
    let before = project.tree();
    let restored = project.folder.restore(&first.checkpoint, &RestoreOptions::default()).unwrap();
    assert_eq!(restored.obstacles[0].path.to_string(), "grows");
    assert!(project.tree() == before);
}

#[test]
fn a_repository_or_a_pipe_in_the_way_is_left_whole() {
    let project = Project::new();
    ["cloned", "pipe"].iter().for_each(|name| project.write(name, "a file"));
    let first = project.save();
    ["cloned", "pipe"].iter().for_each(|name| fs::remove_file(project.path(name)).unwrap());
    project.write("cloned/.git/HEAD", "ref: refs/heads/main\n");
    project.write("cloned/work", "work");
    rustix::fs::mkfifoat(rustix::fs::CWD, project.path("pipe"), 0o600.into()).unwrap();
    let before = project.tree();
    assert_eq!(
        project.folder.restore(&first, &RestoreOptions::default()).unwrap().obstacles.len(),
        2
    );
    assert!(project.tree() == before);
}

#[test]
fn a_store_inside_the_folder_is_passed_over() {
    let scratch = tempfile::tempdir().unwrap();
    let owner = backspool::Store::open(scratch.path().join("store")).unwrap().owner("me").unwrap();
    assert_eq!(Folder::new(&owner, scratch.path()).unwrap().save("", "").unwrap().files, 0);
    assert!(Folder::new(&owner, scratch.path().join("store")).is_err());
}

#[test]
fn no_listing_leads_a_write_out_of_the_folder() {
    let project = Project::new();
    project.write("file", "content");
    symlink("../outside", project.path("link")).unwrap();
    let honest = project.save().slot(FILES);
    let file = honest.find(b"file").unwrap().unwrap();
    for key in [
        &b"..\0outside\0x"[..],
        b"../outside/x",
        b"link\0x",
        b".git",
        b"/tmp/x",
        b"",
        b"missing\0x",
    ] {
        let item = Item::keyed(key, file.bytes()).referring_to(file.blobs().next().unwrap());
        let forge = |draft: &mut backspool::Draft| {
            draft.merge(FILES, Some(&honest), BTreeMap::from([(key.to_vec(), Some(item.clone()))]))
        };
        let forged = project.folder.thread().commit(forge).unwrap();
        let refusal = project.folder.restore(&forged, &RestoreOptions::default()).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Invalid, "{key:?}");
        Listing::of(&forged)
            .export(&project.path("../copy"), &Default::default(), &Default::default())
            .ok();
    }
    assert!(tree(&project.scratch.path().join("outside")).is_empty());
    assert!(RelativePath::new("a/../../b").is_err());
}

#[test]
fn an_export_overwrites_nothing_and_follows_no_symlink() {
    let (project, target) = (Project::new(), tempfile::tempdir().unwrap());
    ["mine", "sub/file", "fresh"].iter().for_each(|name| project.write(name, "saved"));
    fs::write(target.path().join("mine"), "theirs").unwrap();
    symlink(project.scratch.path().join("outside"), target.path().join("sub")).unwrap();
    let exported = Listing::of(&project.save())
        .export(target.path(), &Default::default(), &Default::default())
        .unwrap();
    assert_eq!((exported.changes.len(), exported.obstacles.len()), (1, 3));
    assert_eq!(fs::read_to_string(target.path().join("mine")).unwrap(), "theirs");
    assert!(tree(&project.scratch.path().join("outside")).is_empty());
}

#[test]
fn content_that_the_store_has_lost_is_read_again_before_anything_depends_on_it() {
    let harms: [fn(&std::path::Path); 2] = [
        |pack| fs::remove_file(pack).unwrap(),
        |pack| fs::write(pack, vec![0; pack.metadata().unwrap().len() as usize]).unwrap(),
    ];
    for harm in harms {
        let project = Project::new();
        let empty = project.save();
        project.write("big", noise(1, 500_000));
        settle();
        project.save();
        harm(
            &fs::read_dir(project.scratch.path().join("store/packs"))
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path(),
        );
        project.restore(&empty);
        assert!(project.tree().is_empty());
        project.undo();
        assert!(fs::read(project.path("big")).unwrap() == noise(1, 500_000));
    }
}

#[test]
fn the_stat_cache_is_disposable_and_goes_with_its_thread() {
    let project = Project::new();
    project.write("a/file", "content");
    settle();
    let first = project.save();
    let cache = || fs::read_dir(project.scratch.path().join("store/cache")).unwrap().next();
    let path = cache().unwrap().unwrap().path();
    let mut bytes = fs::read(&path).unwrap();
    bytes[5] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert_eq!(project.save().slot(FILES).value(), first.slot(FILES).value());
    assert_eq!(project.folder.progress().files(), 2);

    project.folder.thread().delete().unwrap();
    upkeep::collect(&project.store).unwrap();
    assert!(cache().is_none());
}

#[test]
fn nesting_past_the_limit_is_reported() {
    let project = Project::new();
    project.write(&format!("{}file", "d/".repeat(backspool::folder::MAX_DEPTH)), "held");
    project.write(&format!("{}file", "d/".repeat(400)), "too deep");
    let saved = project.folder.save("", "").unwrap();
    assert_eq!((saved.files, saved.left_out.len()), (1, 1));
}
