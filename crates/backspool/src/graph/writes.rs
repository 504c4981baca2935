//! Pending writes: what tasks produced from a checkpoint.
//!
//! They arrive as attachments, which need neither the checkpoint nor a turn at the thread. The next
//! put seals them into the checkpoint's own slot, as references to the channels that now hold them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::envelope::Form;
use super::transcript::without_id;
use super::{Graph, GraphCheckpoint, NewCheckpoint, Payload, Update, decode, encode};
use crate::state::slot_for;
use crate::{Attachment, Checkpoint, CheckpointKey, Draft, Error, Item, Result, Sequence, Value};

pub const SLOT: &str = "@writes";

/// The index of a task's error.
const ERROR: i64 = -1;

/// How many attachments one put seals.
const SEALED_AT_ONCE: usize = 4096;

/// How many items of one write may be looked for in vain, since each costs a pass over the list.
const MISSES: usize = 32;

/// What one task wrote in one call.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskWrites<V = Payload> {
    /// The task's id.
    pub task: String,
    /// Its path, which orders tasks.
    pub path: String,
    /// Each has its index, channel and value. Of two with one index the first stands, but a
    /// negative index is overwritten.
    pub writes: Vec<(i64, String, V)>,
}

/// One write, as it is read.
pub struct PendingWrite {
    /// The task's id.
    pub task: String,
    /// Its path.
    pub path: String,
    /// What it wrote to.
    pub channel: String,
    /// What it wrote.
    pub value: Payload,
}

/// A write's value, with the parts that a channel holds left to the item's references, in order.
#[derive(Serialize, Deserialize)]
enum Sealed {
    Own(Payload),
    /// `None` stands for a run of items.
    List(Vec<Option<Item>>),
    Single,
    Bytes {
        tag: Vec<u8>,
    },
}

impl Graph {
    /// Stores a task's writes. The checkpoint need not have been put yet.
    pub fn put_writes(&self, key: &CheckpointKey, writes: &TaskWrites) -> Result<()> {
        let call = encode(writes);
        self.thread.attach(&key.attachment(&writes.task), |earlier| {
            Ok([earlier.unwrap_or_default(), &call].concat())
        })
    }
}

/// The writes that stand, in the order in which they apply. Read `loose` before `checkpoint`, so
/// that none is missed while it is being sealed.
pub fn read(
    checkpoint: &Checkpoint,
    loose: &[Attachment],
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<PendingWrite>> {
    let mut calls = unseal(checkpoint, &wanted)?;
    calls.extend(calls_in(loose)?);
    let mut standing: BTreeMap<(String, i64), PendingWrite> = BTreeMap::new();
    for TaskWrites { task, path, writes } in calls {
        // A task that has gone on to write has got over its error.
        if writes.iter().all(|(index, ..)| *index >= 0) && !writes.is_empty() {
            standing.remove(&(task.clone(), ERROR));
        }
        for (index, channel, value) in writes {
            let place = (task.clone(), index);
            if index < 0 || !standing.contains_key(&place) {
                standing.insert(
                    place,
                    PendingWrite { task: task.clone(), path: path.clone(), channel, value },
                );
            }
        }
    }
    let mut writes: Vec<PendingWrite> =
        standing.into_values().filter(|write| wanted(&write.channel)).collect();
    writes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(writes)
}

/// Takes the loose writes of earlier checkpoints, and returns each checkpoint with all that its slot
/// should hold. The channels' slots must have been set.
pub fn seal(
    draft: &mut Draft,
    new: &NewCheckpoint,
    parent: Option<&GraphCheckpoint>,
) -> Result<Vec<(Checkpoint, Vec<Item>)>> {
    let namespace = [new.key.namespace.as_bytes(), &[0]].concat();
    let loose =
        draft.index().attachments(&namespace, Some(&new.key.attachment("")), SEALED_AT_ONCE)?;
    let key_of = |attachment: &Attachment| CheckpointKey::of_attachment(&attachment.name);
    let mut sealed = Vec::new();
    for group in loose.chunk_by(|a, b| key_of(a) == key_of(b)) {
        let Some(checkpoint) =
            key_of(&group[0]).map(|key| holder(draft, &key)).transpose()?.flatten()
        else {
            continue;
        };
        let (mut calls, mut references) = (Vec::new(), Vec::new());
        for TaskWrites { task, path, writes } in calls_in(group)? {
            let seal = |(index, channel, value): (i64, String, Payload)| {
                let (form, shared) = share(draft, new, parent, &channel, value)?;
                references.extend(shared);
                Ok((index, channel, form))
            };
            calls.push(TaskWrites {
                task,
                path,
                writes: writes.into_iter().map(seal).collect::<Result<_>>()?,
            });
        }
        let mut items = checkpoint.slot(SLOT).read(..)?;
        items.push(references.into_iter().fold(Item::from(encode(&calls)), Item::referring_to));
        group.iter().for_each(|attachment| draft.detach(attachment));
        sealed.push((checkpoint, items));
    }
    Ok(sealed)
}

/// It is usually the head, which has been read already, or else is past it, where there is none.
pub fn holder(draft: &Draft, key: &CheckpointKey) -> Result<Option<Checkpoint>> {
    match draft.head().and_then(Checkpoint::key) {
        Some(last) if last == key => Ok(draft.head().cloned()),
        Some(last) if key.namespace.is_empty() && last.namespace.is_empty() && last < key => {
            Ok(None)
        }
        _ => draft.index().get(key),
    }
}

fn share(
    draft: &mut Draft,
    new: &NewCheckpoint,
    parent: Option<&GraphCheckpoint>,
    channel: &str,
    value: Payload,
) -> Result<(Sealed, Vec<Value>)> {
    let (slot, mut added) = (slot_for(channel), Vec::new());
    let mut rest = match &value {
        Payload::List(items) => &items[..],
        Payload::Whole(item) => std::slice::from_ref(item),
    };
    let has_list = |parent: &&GraphCheckpoint| {
        parent.envelope.channels.get(channel).is_some_and(|place| place.form == Form::List)
    };
    // The end of the channel's list, or all of it.
    let list = match (new.channels.get(channel).map(|channel| &channel.update), &value) {
        (Some(Update::Value(Payload::Whole(now))), Payload::Whole(item))
            if now == item && draft.len(&slot) > 0 =>
        {
            return Ok((Sealed::Bytes { tag: item.key().to_vec() }, vec![draft.value(&slot)?]));
        }
        (Some(Update::Value(Payload::List(list))), _) => list,
        (Some(Update::Transcript(write)), _) => {
            added.extend(write.values().cloned());
            &added
        }
        // The write lost a race with the put that applied it.
        (Some(Update::Withheld), _) if let Some(parent) = parent.filter(has_list) => {
            added = parent
                .checkpoint
                .slot(&slot)
                .read(draft.len(&slot).saturating_sub(rest.len())..)?;
            &added
        }
        _ => return Ok((Sealed::Own(value), Vec::new())),
    };
    let (offset, mut parts, mut shared) = (draft.len(&slot) - list.len(), Vec::new(), Vec::new());
    while let Some(next) = rest.first() {
        let start = (parts.len() - shared.len() < MISSES)
            .then(|| list.iter().rposition(|item| item == next))
            .flatten();
        let len = start
            .map_or(1, |start| list[start..].iter().zip(rest).take_while(|(a, b)| a == b).count());
        shared.extend(
            start
                .map(|start| draft.value(&slot)?.slice(offset + start..offset + start + len))
                .transpose()?,
        );
        parts.push(start.is_none().then(|| next.clone()));
        rest = &rest[len..];
    }
    Ok(match value {
        Payload::List(_) => (Sealed::List(parts), shared),
        Payload::Whole(_) if shared.is_empty() => (Sealed::Own(value), shared),
        Payload::Whole(_) => (Sealed::Single, shared),
    })
}

/// What is not `wanted` is not fetched, and has a value that means nothing.
fn unseal(checkpoint: &Checkpoint, wanted: impl Fn(&str) -> bool) -> Result<Vec<TaskWrites>> {
    let (slot, mut calls) = (checkpoint.slot(SLOT), Vec::new());
    for item in slot.read(..)? {
        let mut references = item.values();
        let mut open = |(index, channel, form): (i64, String, Sealed)| {
            let mut next = || {
                slot.follow(
                    references.next().filter(|_| wanted(&channel)).unwrap_or(&Value::default()),
                )
            };
            let items = |shared: Sequence| {
                Ok::<Vec<_>, Error>(shared.read(..)?.iter().map(without_id).collect())
            };
            let value = match form {
                Sealed::Own(value) => value,
                Sealed::List(parts) => {
                    let runs = parts
                        .into_iter()
                        .map(|own| own.map_or_else(|| items(next()), |own| Ok(vec![own])));
                    Payload::List(runs.collect::<Result<Vec<_>>>()?.concat())
                }
                Sealed::Single => Payload::Whole(items(next())?.pop().unwrap_or_default()),
                Sealed::Bytes { tag } => Payload::Whole(Item::keyed(&tag, &next().bytes()?)),
            };
            Ok((index, channel, value))
        };
        for TaskWrites { task, path, writes } in decode::<Vec<TaskWrites<Sealed>>>(item.bytes())? {
            calls.push(TaskWrites {
                task,
                path,
                writes: writes.into_iter().map(&mut open).collect::<Result<_>>()?,
            });
        }
    }
    Ok(calls)
}

/// An attachment is one task's calls, end to end.
fn calls_in(loose: &[Attachment]) -> Result<Vec<TaskWrites>> {
    let mut calls = Vec::new();
    for mut rest in loose.iter().map(|attachment| &attachment.bytes[..]) {
        while !rest.is_empty() {
            let call;
            (call, rest) = postcard::take_from_bytes(rest)
                .map_err(|_| Error::damaged("pending writes cannot be decoded"))?;
            calls.push(call);
        }
    }
    Ok(calls)
}
