//! The last list of each channel, with what each of its objects serialises to.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use backspool::Item;

use super::shape::Shape;

/// The serialised bytes in each of two generations. The objects themselves take a few times that.
const GENERATION: usize = 48 << 20;

/// A thread and a channel. Namespaces share one, since a subgraph is handed its parent's objects.
pub type Place<'a> = (&'a str, &'a str);

pub struct Known {
    pub shape: Shape,
    pub item: Item,
}

/// Locked only briefly, and never while Python runs.
#[derive(Default)]
pub struct Memo(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: Lists,
    young_weight: usize,
    old: Lists,
}

type Lists = HashMap<(String, String), (usize, Vec<Known>)>;

impl Memo {
    pub fn take(&self, (thread, channel): Place) -> Vec<Known> {
        let (mut lists, key) = (self.lock(), (thread.to_owned(), channel.to_owned()));
        let young = lists.young.remove(&key);
        lists.young_weight -= young.as_ref().map_or(0, |(weight, _)| *weight);
        young.or(lists.old.remove(&key)).unwrap_or_default().1
    }

    pub fn put(&self, place: Place, list: Vec<Known>) {
        drop(self.take(place));
        let weight = list.iter().map(|known| known.item.bytes().len() + 256).sum::<usize>() + 256;
        let mut lists = self.lock();
        lists.young.insert((place.0.to_owned(), place.1.to_owned()), (weight, list));
        lists.young_weight += weight;
        if lists.young_weight > GENERATION {
            (lists.old, lists.young_weight) = (std::mem::take(&mut lists.young), 0);
        }
    }

    pub fn forget(&self, thread: &str) {
        let mut lists = self.lock();
        lists.old.retain(|(name, _), _| name != thread);
        let gone: usize = lists
            .young
            .extract_if(|(name, _), _| name == thread)
            .map(|(_, (weight, _))| weight)
            .sum();
        lists.young_weight -= gone;
    }

    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
