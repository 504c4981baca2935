//! Finds the stored list that a new one differs least from.

use std::ops::Range;
use std::sync::Arc;

use crate::error::tolerate_damage;
use crate::recent::List;
use crate::sequence::edit::{Edit, Layout};
use crate::{Item, Result, Sequence, Value, differing_ranges};

/// Storing more than this anew is worth a look further back.
const COSTLY: usize = 16 << 10;

pub struct Matcher<'a> {
    items: &'a [Item],
    layout: Layout,
    recent: Option<Arc<List>>,
    tried: Vec<Value>,
    base: Value,
    /// Ranges of `base`, and the ranges of `items` that replace them.
    splices: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a> Matcher<'a> {
    pub fn new(items: &'a [Item], layout: Layout, recent: Option<Arc<List>>) -> Self {
        let splices = vec![(0..0, 0..items.len())];
        Self { items, layout, recent, tried: Vec::new(), base: Value::default(), splices }
    }

    pub fn consider(&mut self, candidates: impl IntoIterator<Item = Sequence>) -> Result<()> {
        for candidate in candidates {
            let value = candidate.value();
            let fits = (self.layout == Layout::Tree) == value.tree().is_some();
            if !fits || self.cost(&self.splices) == 0 || self.tried.contains(value) {
                continue;
            }
            self.tried.push(value.clone());
            let splices = match self.recent.as_ref().filter(|list| list.value == *value) {
                Some(list) => {
                    candidate.check_index().map(|()| differing_ranges(&list.items, self.items))
                }
                None => candidate.read(..).map(|old| differing_ranges(&old, self.items)),
            };
            // Damage must not spread: what cannot be read is not built on.
            if let Ok(splices) = tolerate_damage(splices)?
                && self.cost(&splices) < self.cost(&self.splices)
            {
                (self.base, self.splices) = (value.clone(), splices);
            }
        }
        Ok(())
    }

    pub fn is_costly(&self) -> bool {
        self.cost(&self.splices) > COSTLY
    }

    pub fn into_edit(self) -> Edit {
        let splice = |(old, new): (Range<usize>, Range<usize>)| {
            (old.start as u64..old.end as u64, self.items[new].to_vec())
        };
        Edit::new(self.base, self.layout, self.splices.into_iter().map(splice))
    }

    fn cost(&self, splices: &[(Range<usize>, Range<usize>)]) -> usize {
        splices.iter().flat_map(|(_, new)| &self.items[new.clone()]).map(Item::weight).sum()
    }
}
