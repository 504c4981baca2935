//! What an operation has to read, counted rather than timed.

use tempfile::TempDir;

use crate::seams::{Fault, LARGEST_CHUNK, open_hooked};

#[test]
fn edits_and_short_reads_leave_the_lowest_table_of_a_log_unread() {
    let folder = TempDir::new().unwrap();
    let thread = open_hooked(folder.path(), |_| Fault::None).0.thread("log").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    thread.commit(|draft| draft.append("items", vec!["first"; 20_000])).unwrap();
    let mut edit = |count| {
        let places: Vec<usize> = (0..count).map(|_| random.usize(..20_000)).collect();
        thread.commit(|draft| {
            places.iter().try_for_each(|&place| draft.replace("items", place, "edited"))?;
            draft.append("items", ["last"])
        })
    };
    edit(1000).unwrap();
    LARGEST_CHUNK.take();

    let items = (0..50).map(|_| edit(1).unwrap()).last().unwrap().slot("items");
    items.read(items.len() - 30..).unwrap();
    let in_part = LARGEST_CHUNK.take();
    items.read(..).unwrap();
    assert!(0 < in_part && in_part < LARGEST_CHUNK.take() / 3, "{in_part}");
}
