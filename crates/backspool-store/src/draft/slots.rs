//! Changing the slots of a draft.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use fastcdc::v2020::FastCDC;

use super::Draft;
use super::matcher::Matcher;
use crate::error::tolerate_damage;
use crate::recent::List;
use crate::sequence::edit::{Edit, Layout};
use crate::sequence::segment::Tail;
use crate::sequence::{Origin, bounds};
use crate::{Error, Item, Result, Sequence, Value, limits};

/// How many checkpoints `set` looks through for a list to build on.
const LOOK_BACK: usize = 32;

pub enum Slot {
    Editing(Edit),
    /// Stored early, so that an item could refer to it. The draft's record has the value.
    Frozen,
}

impl Draft<'_> {
    /// How many items a slot has, with the changes so far.
    pub fn len(&self, slot: &str) -> usize {
        match self.slots.get(slot) {
            Some(Slot::Editing(edit)) => edit.len() as usize,
            _ => self.record.slots.get(slot).map_or(0, Value::len) as usize,
        }
    }

    /// Adds items to the end of a slot.
    pub fn append(&mut self, slot: &str, items: impl IntoIterator<Item: Into<Item>>) -> Result<()> {
        self.splice(slot, self.len(slot).., items)
    }

    /// Replaces the item at `index`.
    pub fn replace(&mut self, slot: &str, index: usize, item: impl Into<Item>) -> Result<()> {
        self.splice(slot, index..=index, [item])
    }

    /// Removes a range of items.
    pub fn remove(&mut self, slot: &str, range: impl RangeBounds<usize>) -> Result<()> {
        self.splice(slot, range, None::<Item>)
    }

    /// Empties a slot.
    pub fn clear(&mut self, slot: &str) -> Result<()> {
        self.share(slot, &Value::default())
    }

    /// Empties every slot.
    pub fn clear_all(&mut self) -> Result<()> {
        let names: Vec<String> =
            self.record.slots.keys().chain(self.slots.keys()).cloned().collect();
        names.iter().try_for_each(|slot| self.clear(slot))
    }

    /// Replaces a range of items with any number of others. It costs what it adds.
    pub fn splice(
        &mut self,
        slot: &str,
        range: impl RangeBounds<usize>,
        items: impl IntoIterator<Item: Into<Item>>,
    ) -> Result<()> {
        let len = self.len(slot);
        let range = bounds(&range, len);
        if range.start > range.end || range.end > len {
            return Err(Error::invalid(format!("slot {slot:?} has {len} items, so no {range:?}")));
        }
        let mut edit = self.take_edit(slot)?.unwrap_or_else(|| {
            Edit::new(self.record.slots.get(slot).cloned().unwrap_or_default(), Layout::Log, [])
        });
        edit.splice(
            range.start as u64..range.end as u64,
            items.into_iter().map(Into::into).collect(),
        );
        self.lists.remove(slot);
        self.slots.insert(slot.to_owned(), Slot::Editing(edit));
        Ok(())
    }

    /// Gives a slot a whole list. Only what differs from the head's list is stored.
    pub fn set(&mut self, slot: &str, items: impl IntoIterator<Item: Into<Item>>) -> Result<()> {
        self.set_as(Layout::Log, slot, items.into_iter().map(Into::into).collect())
    }

    /// [`set`](Self::set), for a list that changes anywhere rather than mostly at its end.
    pub fn set_tree(
        &mut self,
        slot: &str,
        items: impl IntoIterator<Item: Into<Item>>,
    ) -> Result<()> {
        self.set_as(Layout::Tree, slot, items.into_iter().map(Into::into).collect())
    }

    /// Gives a slot a document or any other run of bytes, which [`Sequence::bytes`] reads back.
    /// An edit stores a few kilobytes around it.
    pub fn set_bytes(&mut self, slot: &str, bytes: &[u8]) -> Result<()> {
        // Cut by content rather than by line: editors often save a whole page as one line.
        let cuts = FastCDC::new(bytes, 256, 512, 2048);
        self.set_tree(slot, cuts.map(|cut| &bytes[cut.offset..][..cut.length]))
    }

    /// Changes a slot that is sorted by [key](Item::keyed): each key of `changes` gets its item,
    /// or with `None` is removed. The changes apply to `base`, which is usually the head's slot.
    pub fn merge(
        &mut self,
        slot: &str,
        base: Option<&Sequence>,
        changes: BTreeMap<Vec<u8>, Option<Item>>,
    ) -> Result<()> {
        if changes.iter().any(|(key, item)| item.as_ref().is_some_and(|item| item.key() != key)) {
            return Err(Error::invalid(format!(
                "an item for slot {slot:?} is under another's key"
            )));
        }
        let keys: Vec<&[u8]> = changes.keys().map(Vec::as_slice).collect();
        let found =
            base.map_or_else(|| Ok(vec![(0, None); keys.len()]), |base| base.locate(&keys))?;
        let splices = found.into_iter().zip(changes.into_values()).map(|((at, old), new)| {
            (at as u64..at as u64 + u64::from(old.is_some()), new.into_iter().collect())
        });
        let base = base.map(Sequence::value).cloned().unwrap_or_default();
        self.begin_edit(slot, Edit::new(base, Layout::Tree, splices))
    }

    /// Gives a slot the items of any stored sequence of this owner's, without copying them.
    pub fn share(&mut self, slot: &str, value: &Value) -> Result<()> {
        self.begin_edit(slot, Edit::new(value.clone(), Layout::Log, []))
    }

    /// Lets [`set`](Self::set) build on the last version's slots where they are closer than the
    /// head's. It changes what is stored, never what is read.
    pub fn may_resemble_last_version(&mut self) -> Result<()> {
        let version = self.handle.version_in(&self.thread, self.thread.last_version);
        self.similar = tolerate_damage(version)?.unwrap_or(None);
        Ok(())
    }

    /// Whether the thread's newest checkpoint is one that [left the head alone](Self::leave_head).
    pub fn follows_an_aside(&self) -> bool {
        self.thread.head_position().unwrap_or(0) != self.thread.last_position
    }

    /// A slot's value as it now stands, for an item to [refer to](Item::referring_to). If the
    /// draft has changed the slot, it cannot change it further.
    pub fn value(&mut self, slot: &str) -> Result<Value> {
        if let Some(Slot::Editing(_)) = self.slots.get(slot) {
            self.store_slot(slot)?;
        }
        let origin = Origin { scope: self.handle.partition().scope, checkpoint: self.id() };
        Ok(Value {
            origin: Some(origin),
            ..self.record.slots.get(slot).cloned().unwrap_or_default()
        })
    }

    fn set_as(&mut self, layout: Layout, slot: &str, items: Vec<Item>) -> Result<()> {
        if items.is_empty() {
            return self.clear(slot);
        }
        let damage_stamp = self.handle.partition().damage_stamp()?;
        let recent = self.handle.owner().store().0.recent.get(self.thread.id, slot);
        let mut matcher =
            Matcher::new(&items, layout, recent.filter(|list| list.damage_stamp == damage_stamp));
        matcher.consider(
            self.base.iter().chain(&self.similar).map(|checkpoint| checkpoint.slot(slot)),
        )?;
        if matcher.is_costly() || self.base.is_none() {
            matcher.consider(self.head.iter().map(|head| head.slot(slot)))?;
        }
        if matcher.is_costly() {
            // A writer with an old copy may have cut the list short, and this one brings it back.
            let earlier = self
                .handle
                .checkpoints()
                .take(LOOK_BACK)
                .flatten()
                .map(|checkpoint| checkpoint.slot(slot));
            matcher.consider(earlier.min_by_key(|list| list.len().abs_diff(items.len())))?;
        }
        self.begin_edit(slot, matcher.into_edit())?;
        // What lies in packs can vanish unnoticed, so it is read again each time.
        if layout == Layout::Log && !items.iter().any(Item::spills) {
            self.lists
                .insert(slot.to_owned(), List { value: Value::default(), items, damage_stamp });
        }
        Ok(())
    }

    fn begin_edit(&mut self, slot: &str, edit: Edit) -> Result<()> {
        self.take_edit(slot)?;
        self.lists.remove(slot);
        self.slots.insert(slot.to_owned(), Slot::Editing(edit));
        Ok(())
    }

    fn take_edit(&mut self, slot: &str) -> Result<Option<Edit>> {
        limits::check_name("the slot's name", slot, limits::NAME)?;
        if let Some(Slot::Frozen) = self.slots.get(slot) {
            return Err(Error::invalid(format!(
                "slot {slot:?} was changed after its value was taken"
            )));
        }
        Ok(match self.slots.remove(slot) {
            Some(Slot::Editing(edit)) => Some(edit),
            _ => None,
        })
    }

    pub(super) fn store_slots(&mut self) -> Result<()> {
        let names: Vec<String> = self.slots.keys().cloned().collect();
        names.iter().try_for_each(|slot| self.store_slot(slot))
    }

    fn store_slot(&mut self, slot: &str) -> Result<()> {
        let Some(Slot::Editing(edit)) = self.slots.insert(slot.to_owned(), Slot::Frozen) else {
            return Ok(());
        };
        let referred = edit.new_items().flat_map(Item::values);
        let origins: Vec<Origin> =
            referred.chain([edit.base()]).filter_map(|value| value.origin).collect();
        origins.into_iter().try_for_each(|origin| self.pin(origin))?;
        let value = if edit.changes_nothing() {
            Value { origin: None, ..edit.base().clone() }
        } else {
            let mut tail = self.thread.tails.remove(slot).unwrap_or_else(Tail::new);
            let value = edit.store(self.upload, &mut self.batch, &mut tail)?;
            self.thread.tails.extend(tail.is_used().then(|| (slot.to_owned(), tail)));
            value
        };
        if let Some(list) = self.lists.get_mut(slot) {
            list.value = value.clone();
        }
        match value.len() {
            0 => self.record.slots.remove(slot),
            _ => self.record.slots.insert(slot.to_owned(), value),
        };
        Ok(())
    }
}
