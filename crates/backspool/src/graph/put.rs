//! Storing a checkpoint.

use std::collections::BTreeMap;

use super::envelope::{self, Envelope, Form, Place};
use super::{Graph, GraphCheckpoint, Payload, Run, TranscriptWrite, transcript, writes};
use crate::state::slot_for;
use crate::{CheckpointKey, Draft, Error, ErrorKind, Item, Result};

/// A value up to this size is repeated in each envelope, where it compresses away.
const INLINE: usize = 1024;

/// A checkpoint to store.
pub struct NewCheckpoint {
    /// Its namespace and id. One that is put again replaces the first.
    pub key: CheckpointKey,
    /// The id of its parent.
    pub parent: Option<String>,
    /// All of it but the channels' values.
    pub header: Item,
    /// Its metadata.
    pub metadata: Item,
    /// Its step, for logs.
    pub step: Option<u64>,
    /// The run that made it, for [`Graph::delete_runs`].
    pub run_id: Option<String>,
    /// Every channel that has a version or a value.
    pub channels: BTreeMap<String, Channel>,
}

/// One channel of a [`NewCheckpoint`].
pub struct Channel {
    /// Its version, in any spelling.
    pub version: String,
    /// Whether the checkpoint gives it that version.
    pub is_new: bool,
    /// Whether it is known to be a delta channel.
    pub is_delta: bool,
    /// Its value.
    pub update: Update,
}

/// What is given of a channel's value.
pub enum Update {
    /// It has none, unless it is not new and the parent has one.
    Absent,
    /// It has one, which was not serialised since the parent should have it.
    Withheld,
    /// This.
    Value(Payload),
    /// More entries for a transcript.
    Transcript(TranscriptWrite),
}

impl Graph {
    /// Stores a checkpoint. Returns `false`, and stores nothing, if a value was
    /// [withheld](Update::Withheld) that the parent turns out not to have.
    ///
    /// A transcript entry that is already taken fails with [`ErrorKind::Stale`].
    pub fn put(&self, new: &NewCheckpoint) -> Result<bool> {
        let (mut verdict, mut stored) = (None, None);
        let commit = self.thread.commit(|draft| {
            verdict = None;
            verdict = fill(draft, new, &mut stored)?;
            verdict.map_or(Ok(()), |_| {
                Err(Error::new(ErrorKind::Conflict, "there is nothing to commit"))
            })
        });
        if let (Ok(checkpoint), Some(envelope)) = (&commit, stored) {
            envelope.remember(checkpoint);
        }
        verdict.map_or(commit.map(|_| true), Ok)
    }
}

/// `Some` is what to answer without committing.
fn fill(
    draft: &mut Draft,
    new: &NewCheckpoint,
    stored: &mut Option<Envelope>,
) -> Result<Option<bool>> {
    let parent = new
        .parent
        .as_ref()
        .map(|name| find(draft, &CheckpointKey { name: name.clone(), ..new.key.clone() }));
    let (parent, earlier) = (parent.transpose()?.flatten(), find(draft, &new.key)?);
    let transcripts = transcript::Check::new(new, parent.as_ref());
    if let Some(earlier) = earlier.as_ref().filter(|_| transcripts.has_any()) {
        return transcripts.replay(earlier).map(|()| Some(true));
    }
    draft.branch_from(parent.as_ref().map(|parent| &parent.checkpoint))?;
    let inherited = parent.iter().flat_map(|parent| parent.envelope.channels.keys());
    inherited
        .filter(|name| !new.channels.contains_key(*name))
        .try_for_each(|name| draft.clear(&slot_for(name)))?;

    let mut channels = BTreeMap::new();
    for (name, channel) in &new.channels {
        let (slot, old) =
            (slot_for(name), parent.as_ref().and_then(|parent| parent.envelope.channels.get(name)));
        let carried = old
            .filter(|old| !channel.is_new && old.version == channel.version)
            .map(|old| old.form.clone());
        let form = match (&channel.update, carried) {
            (Update::Transcript(write), _) => {
                transcripts.store(draft, name, channel.is_new, write)?
            }
            (Update::Withheld, None | Some(Form::Empty)) => return Ok(Some(false)),
            (Update::Absent | Update::Withheld, Some(form)) => form,
            (Update::Absent, None) => draft.clear(&slot).map(|()| Form::Empty)?,
            (Update::Value(Payload::List(items)), _) => {
                draft.set(&slot, items.iter().cloned()).map(|()| Form::List)?
            }
            (Update::Value(Payload::Whole(item)), _) if item.bytes().len() <= INLINE => {
                draft.clear(&slot).map(|()| Form::Inline(item.clone()))?
            }
            (Update::Value(Payload::Whole(item)), _) => draft
                .set_bytes(&slot, item.bytes())
                .map(|()| Form::Bytes { tag: item.key().to_vec() })?,
        };
        let is_delta = channel.is_delta || old.is_some_and(|old| old.is_delta);
        channels.insert(name.clone(), Place { version: channel.version.clone(), form, is_delta });
    }
    if channels.values().any(|place| place.is_delta && place.form == Form::Empty) {
        draft.need_parent();
    }
    let envelope = Envelope {
        parent: new.parent.clone(),
        header: new.header.clone(),
        metadata: new.metadata.clone(),
        channels,
    };
    store_envelope(draft, new, parent.as_ref(), stored.insert(envelope))?;
    if let Some(earlier) = earlier {
        draft.share(writes::SLOT, earlier.checkpoint.slot(writes::SLOT).value())?;
    }
    draft.set_key(new.key.clone());
    new.step.inspect(|&step| draft.set_step(step));
    new.run_id.clone().map_or(Ok(()), |run_id| draft.set_metadata(&Run { run_id }))?;
    Ok(None)
}

/// The writes that led here are sealed into the same row.
fn store_envelope(
    draft: &mut Draft,
    new: &NewCheckpoint,
    parent: Option<&GraphCheckpoint>,
    envelope: &Envelope,
) -> Result<()> {
    let sealed = writes::seal(draft, new, parent)?;
    let items = sealed
        .iter()
        .flat_map(|(_, items)| items.iter().cloned())
        .chain([super::encode(envelope).into()]);
    let (stowed, mut next) = (draft.stow(".log", items.collect())?, 0);
    for (checkpoint, items) in &sealed {
        draft.amend(checkpoint, writes::SLOT, &stowed.slice(next..next + items.len())?)?;
        next += items.len();
    }
    draft.share(envelope::SLOT, &stowed.slice(next..next + 1)?)
}

fn find(draft: &Draft, key: &CheckpointKey) -> Result<Option<GraphCheckpoint>> {
    let open = |checkpoint| match Envelope::take_remembered(&checkpoint) {
        Some(envelope) => Ok(GraphCheckpoint { checkpoint, envelope, loose: Vec::new() }),
        None => GraphCheckpoint::of(&checkpoint),
    };
    writes::holder(draft, key)?.map(open).transpose()
}
