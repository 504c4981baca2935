//! What a process remembers of its own writes, to spare reading them back.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::catalog::{Key, Stamp};
use crate::id::ThreadId;
use crate::thread::ThreadRecord;
use crate::{Item, Kind, Value};

/// How many threads' rows are remembered.
const THREADS: usize = 1024;

/// The bytes in each of the two generations.
const GENERATION: usize = 32 << 20;

/// The list that each slot was last set to. Callers tend to send a whole list again with a little
/// added, and comparing it with this copy spares reading and decompressing the stored one.
/// Reads never come here, so they always check what is on disk.
#[derive(Default)]
pub struct Recent(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<(ThreadId, String), Arc<List>>,
    young_weight: usize,
    old: HashMap<(ThreadId, String), Arc<List>>,
}

pub struct List {
    pub value: Value,
    pub items: Vec<Item>,
    /// The owner's damage signal as it stood before the list was matched.
    pub damage_stamp: Option<Stamp>,
}

impl List {
    fn weight(&self) -> usize {
        self.items.iter().map(|item| item.weight() + size_of::<Item>()).sum::<usize>() + 256
    }
}

impl Recent {
    pub fn get(&self, thread: ThreadId, slot: &str) -> Option<Arc<List>> {
        let (lists, key) = (self.0.lock(), (thread, slot.to_owned()));
        lists.young.get(&key).or_else(|| lists.old.get(&key)).cloned()
    }

    pub fn put(&self, thread: ThreadId, slot: String, list: List) {
        let weight = list.weight();
        if weight > 2 * GENERATION {
            return;
        }
        let mut lists = self.0.lock();
        let replaced = lists.young.insert((thread, slot), Arc::new(list));
        lists.young_weight += weight;
        lists.young_weight -= replaced.as_ref().map_or(0, |list| list.weight());
        if lists.young_weight > GENERATION {
            (lists.old, lists.young_weight) = (std::mem::take(&mut lists.young), 0);
        }
    }
}

/// The row that this process last wrote for each thread. A commit may start from it without reading,
/// since its batch demands that the row is still the same.
#[derive(Default)]
pub struct LastRows(Mutex<HashMap<Key, LastRow>>);

#[derive(Clone)]
pub struct LastRow {
    pub record: ThreadRecord,
    pub stamp: Stamp,
    /// Whether nobody else had written since the commit before. If they had, they probably will again.
    pub was_alone: bool,
}

impl LastRows {
    pub fn take(&self, key: &Key) -> Option<LastRow> {
        self.0.lock().remove(key)
    }

    pub fn identity(&self, key: &Key) -> Option<(ThreadId, Kind)> {
        self.0.lock().get(key).map(|last| (last.record.id, last.record.kind))
    }

    pub fn put(&self, key: Key, last: LastRow) {
        let mut rows = self.0.lock();
        if rows.len() >= THREADS {
            rows.clear();
        }
        rows.insert(key, last);
    }
}
