//! Reading checkpoints back.

use std::collections::BTreeMap;

use super::envelope::{Envelope, Form};
use super::{Graph, Payload, PendingWrite, writes};
use crate::state::slot_for;
use crate::{Attachment, Checkpoint, CheckpointKey, Index, Item, Result, Sequence};

/// One checkpoint of a graph. Its values and writes are read only when asked for.
pub struct GraphCheckpoint {
    pub(super) checkpoint: Checkpoint,
    pub(super) envelope: Envelope,
    /// The writes that had not been sealed when it was read.
    pub(super) loose: Vec<Attachment>,
}

/// What a channel holds.
pub enum Held {
    /// A value.
    Value(Payload),
    /// A transcript's id and its head, for [`Graph::transcript`].
    Transcript(String, usize),
}

/// What a delta channel is rebuilt from.
#[derive(Default)]
pub struct DeltaHistory {
    /// The value at the nearest ancestor that has one.
    pub seed: Option<Held>,
    /// The writes since, oldest first.
    pub writes: Vec<PendingWrite>,
}

impl Graph {
    /// The checkpoint with this id, or with none the namespace's latest.
    pub fn get(&self, namespace: &str, id: Option<&str>) -> Result<Option<GraphCheckpoint>> {
        let Some(index) = self.thread.index()? else { return Ok(None) };
        if let Some(id) = id {
            return find(index, &CheckpointKey::new(namespace, id)?);
        }
        let latest = || Ok::<_, crate::Error>(index.keys(Some(namespace), None, 1)?.pop());
        let mut wanted = latest()?;
        while let Some(key) = wanted {
            if let Some(found) = find(index, &key)? {
                return Ok(Some(found));
            }
            // It was pruned between the two reads.
            wanted = latest()?.filter(|next| *next != key);
        }
        Ok(None)
    }
}

fn find(index: Index, key: &CheckpointKey) -> Result<Option<GraphCheckpoint>> {
    let loose = index.attachments(&key.attachment(""), None, usize::MAX)?;
    index
        .get(key)?
        .map(|found| Ok(GraphCheckpoint { loose, ..GraphCheckpoint::of(&found)? }))
        .transpose()
}

impl GraphCheckpoint {
    pub(super) fn of(checkpoint: &Checkpoint) -> Result<Self> {
        Ok(Self {
            checkpoint: checkpoint.clone(),
            envelope: Envelope::read(checkpoint)?,
            loose: Vec::new(),
        })
    }

    /// Its id.
    pub fn id(&self) -> &str {
        self.checkpoint.key().map_or("", |key| &key.name)
    }

    /// Its parent's id.
    pub fn parent(&self) -> Option<&str> {
        self.envelope.parent.as_deref()
    }

    /// All of it but the channels' values.
    pub fn header(&self) -> &Item {
        &self.envelope.header
    }

    /// Its metadata.
    pub fn metadata(&self) -> &Item {
        &self.envelope.metadata
    }

    /// The channels that have a value.
    pub fn values(&self) -> Result<Vec<(&str, Held)>> {
        let names = self.envelope.channels.keys();
        names
            .filter_map(|name| Some(self.value(name).transpose()?.map(|held| (&**name, held))))
            .collect()
    }

    /// Its pending writes, in the order in which they apply.
    pub fn writes(&self) -> Result<Vec<PendingWrite>> {
        writes::read(&self.checkpoint, &self.loose, |_| true)
    }

    /// For each of `channels`, what its ancestors give it.
    pub fn delta_histories(&self, channels: &[String]) -> Result<BTreeMap<String, DeltaHistory>> {
        let mut histories: BTreeMap<_, _> =
            channels.iter().map(|name| (name.clone(), DeltaHistory::default())).collect();
        let Some(index) = self.checkpoint.thread().index()? else { return Ok(histories) };
        // A version has no key, and was made from a checkpoint of the main line.
        let namespace = self.checkpoint.key().map_or("", |key| &key.namespace);
        let (mut next, mut seen) = (self.envelope.parent.clone(), std::collections::HashSet::new());
        while histories.values().any(|history| history.seed.is_none())
            && let Some(name) = next.filter(|name| seen.insert(name.clone()))
            && let Some(ancestor) = find(index, &CheckpointKey::new(namespace, &name)?)?
        {
            let is_open =
                |name: &str| histories.get(name).is_some_and(|history| history.seed.is_none());
            for write in
                writes::read(&ancestor.checkpoint, &ancestor.loose, is_open)?.into_iter().rev()
            {
                histories.entry(write.channel.clone()).or_default().writes.push(write);
            }
            for (name, history) in
                histories.iter_mut().filter(|(_, history)| history.seed.is_none())
            {
                history.seed = ancestor.value(name)?;
            }
            next = ancestor.envelope.parent;
        }
        histories.values_mut().for_each(|history| history.writes.reverse());
        Ok(histories)
    }

    pub(super) fn value(&self, channel: &str) -> Result<Option<Held>> {
        let slot = self.checkpoint.slot(&slot_for(channel));
        Ok(Some(match self.envelope.channels.get(channel).map(|place| &place.form) {
            None | Some(Form::Empty) => return Ok(None),
            Some(Form::Inline(item)) => Held::Value(Payload::Whole(item.clone())),
            Some(Form::Bytes { tag }) => {
                Held::Value(Payload::Whole(Item::keyed(tag, &slot.bytes()?)))
            }
            Some(Form::List) => Held::Value(Payload::List(slot.read(..)?)),
            Some(Form::Transcript { id }) => Held::Transcript(id.clone(), slot.len()),
        }))
    }

    pub(super) fn transcript(&self, id: &str) -> Option<Sequence> {
        let is_it = |form: &Form| matches!(form, Form::Transcript { id: held } if held == id);
        let (channel, _) = self.envelope.channels.iter().find(|(_, place)| is_it(&place.form))?;
        Some(self.checkpoint.slot(&slot_for(channel)))
    }
}
