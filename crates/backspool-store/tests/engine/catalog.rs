//! What every catalog must do, against a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use backspool_store::catalog::{Expect, Key, KeyRange, Outcome, Stamp, Table, Write};
use backspool_store::{ErrorKind, format};

use crate::support::*;

fn key(bytes: &[u8]) -> Key {
    Key { table: Table::Names, bytes: bytes.into() }
}

#[test]
fn random_batches_and_scans_agree_with_a_map_even_for_keys_too_long_to_index() {
    let folder = tempfile::tempdir().unwrap();
    let (catalog, mut random) = (open_catalog(folder.path()), fastrand::Rng::with_seed(1));
    let mut map: BTreeMap<Vec<u8>, (Stamp, Vec<u8>)> = BTreeMap::new();
    let mut any_key = || {
        let start = noise(1, [0, 1, 1997, 1998, 1999, 5000][random.usize(..6)]);
        [start, (0..random.usize(..3)).map(|_| [0, 7, 255][random.usize(..3)]).collect()].concat()
    };
    for round in 0..1500_usize {
        let (one, other, checked) = (any_key(), any_key(), any_key());
        let (start, end) = (one.clone().min(other.clone()), one.clone().max(other));
        let found = map.get(&checked).map(|(stamp, _)| *stamp);
        let (expect, holds) = match round % 7 {
            0 => (Expect::Absent, found.is_none()),
            1 => (Expect::Present, found.is_some()),
            2 => (Expect::Stamped(Stamp(0)), false),
            _ => (found.map_or(Expect::Absent, Expect::Stamped), true),
        };
        let write = match round % 30 {
            0 => Write::DeleteRange(KeyRange {
                table: Table::Names,
                start: start.clone(),
                end: end.clone(),
            }),
            1..4 => Write::Delete(key(&one)),
            4..8 => Write::Touch(key(&one)),
            _ => Write::Put(key(&one), round.to_string().into()),
        };
        let batch = batch(vec![(key(&checked), expect)], vec![write.clone()]);
        let expected = if holds { Outcome::Applied } else { Outcome::Refused(key(&checked)) };
        assert_eq!(catalog.apply(Arc::clone(&batch)).unwrap(), expected);
        match write {
            _ if !holds => {}
            Write::Put(_, value) => {
                map.insert(one, (batch.stamp, value));
                assert_eq!(catalog.apply(batch).unwrap(), Outcome::Applied);
            }
            Write::Touch(_) => map.get_mut(&one).into_iter().for_each(|row| row.0 = batch.stamp),
            Write::Delete(_) => drop(map.remove(&one)),
            _ => map.retain(|key, _| !(&start..&end).contains(&key)),
        }
        let limit = 1 + round % 9;
        let read = catalog
            .read(
                &[false, true]
                    .map(|descending| scan(Table::Names, &start, &end, limit, descending)),
            )
            .unwrap();
        let read: Vec<Vec<_>> = read
            .into_iter()
            .map(|rows| {
                rows.into_iter().map(|row| (row.key.bytes, (row.stamp, row.value))).collect()
            })
            .collect();
        let within =
            || map.range(start.clone()..end.clone()).map(|(key, row)| (key.clone(), row.clone()));
        assert!(
            read == [
                within().take(limit).collect::<Vec<_>>(),
                within().rev().take(limit).collect()
            ],
            "round {round}"
        );
    }
    assert!(rows(&*catalog, Table::Meta).is_empty() && rows(&*catalog, Table::Threads).is_empty());
}

#[test]
fn of_processes_that_create_a_store_and_a_row_at_once_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let race = || {
        let catalog = open_catalog(folder.path());
        let wins = |number: &u8| {
            let only = key(&[*number]);
            catalog
                .apply(batch(vec![(only.clone(), Expect::Absent)], vec![Write::Put(only, vec![])]))
                .unwrap()
                == Outcome::Applied
        };
        (0..100).filter(wins).count()
    };
    let wins = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap())
    });
    assert_eq!(wins.iter().sum::<usize>(), 100);
}

#[test]
fn a_writer_of_an_older_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let catalog = open_catalog(folder.path());
    write_rows(&*catalog, [Write::SetFormat(format::CURRENT + 1)]);
    let late = catalog.apply(batch(vec![], vec![Write::Put(key(b"a"), vec![])]));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(rows(&*catalog, Table::Names).is_empty());
}
