//! Disk space that is set aside, because deleting a row takes some before it gives any back.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

const FILE: &str = "reserve";

/// A smaller catalog, with no packs, has nothing worth freeing.
const WORTH_FREEING: u64 = 4 << 20;

const LEAST: u64 = 256 << 10;

/// Twice what the log may hold of pages that the catalog's file has yet to grow by.
const MOST: u64 = 8 << 20;

/// Grows it in step with the catalog, while there is room to spare.
pub fn keep(folder: &Path, catalog_size: u64) {
    let (path, wanted) = (folder.join(FILE), catalog_size.next_power_of_two().clamp(LEAST, MOST));
    let present = fs::metadata(&path).map_or(0, |file| file.len());
    let has_room = || {
        rustix::fs::statvfs(folder)
            .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) > 2 * wanted)
    };
    if present < wanted
        && (catalog_size > WORTH_FREEING || folder.join("packs").exists())
        && has_room()
    {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
        // Zeros would take no space where files are compressed.
        let mut filling = vec![0; (wanted - present) as usize];
        fastrand::fill(&mut filling);
        file.and_then(|file| file.write_all_at(&filling, present)).ok();
    }
}

pub fn release(folder: &Path) {
    fs::remove_file(folder.join(FILE)).ok();
}
