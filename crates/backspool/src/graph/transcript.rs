//! Transcripts: channels that hand over only their new entries, and fork instead of changing.
//!
//! A checkpoint's slot has all of its entries, so reading needs no ancestor. An attachment says
//! how far each transcript has got, which is what tells a writer that it must fork.

use serde::{Deserialize, Serialize};

use super::envelope::Form;
use super::{Graph, GraphCheckpoint, NewCheckpoint, Update, decode, encode};
use crate::state::slot_for;
use crate::{CheckpointKey, Draft, Error, ErrorKind, Index, Item, Result, Sequence};

/// What a checkpoint adds to a transcript. Entries are numbered from 1.
pub struct TranscriptWrite {
    /// The transcript.
    pub id: String,
    /// The last entry before these.
    pub base: usize,
    /// The last entry after these.
    pub head: usize,
    /// Each with its number.
    pub entries: Vec<(usize, Entry)>,
    /// For a new transcript, the one that it shares its first entries with, and how many.
    pub fork: Option<(String, usize)>,
}

/// One entry of a transcript.
pub struct Entry {
    /// Its message's id.
    pub message_id: String,
    /// The message.
    pub value: Item,
}

#[derive(Serialize, Deserialize)]
struct Extent {
    last: usize,
    fork: Option<(String, usize)>,
}

/// Holds the transcripts of one put to the channel's rules.
pub struct Check<'a> {
    new: &'a NewCheckpoint,
    parent: Option<&'a GraphCheckpoint>,
}

impl Graph {
    /// The first `head` entries of a transcript, and whether it has more. `near` is likely to hold them.
    pub fn transcript(
        &self,
        near: &CheckpointKey,
        id: &str,
        head: usize,
    ) -> Result<(Vec<Entry>, bool)> {
        let missing = || Error::invalid(format!("transcript {id} has no entry {head}"));
        let index = self.thread.index()?.ok_or_else(missing)?;
        let has_more = extent(index, &near.namespace, id)?.is_some_and(|extent| extent.last > head);
        let items = (head > 0)
            .then(|| search(index, near, id, head)?.ok_or_else(missing)?.read(..head))
            .transpose()?;
        Ok((items.iter().flatten().map(Entry::from_item).collect(), has_more))
    }
}

impl TranscriptWrite {
    pub(super) fn values(&self) -> impl Iterator<Item = &Item> {
        self.entries.iter().map(|(_, entry)| &entry.value)
    }
}

impl Entry {
    fn to_item(&self) -> Item {
        Item::keyed(&[self.value.key(), self.message_id.as_bytes()].join(&0), self.value.bytes())
    }

    fn from_item(item: &Item) -> Self {
        let id = item.key().splitn(2, |&byte| byte == 0).nth(1).unwrap_or_default();
        Self { message_id: String::from_utf8_lossy(id).into_owned(), value: without_id(item) }
    }
}

/// An entry's item has its message's id after its tag. Any other comes back as it is.
pub fn without_id(item: &Item) -> Item {
    memchr::memchr(0, item.key())
        .map_or_else(|| item.clone(), |end| Item::keyed(&item.key()[..end], item.bytes()))
}

impl<'a> Check<'a> {
    pub fn new(new: &'a NewCheckpoint, parent: Option<&'a GraphCheckpoint>) -> Self {
        Self { new, parent }
    }

    pub fn has_any(&self) -> bool {
        self.writes().next().is_some()
    }

    /// A checkpoint that is put again must say of its transcripts what it said before.
    pub fn replay(&self, earlier: &GraphCheckpoint) -> Result<()> {
        for (channel, write) in self.writes() {
            let stored = earlier.transcript(&write.id).filter(|stored| stored.len() == write.head);
            let stored = stored.ok_or_else(|| {
                refusal(write, &format!("a replay changes the pointer on {channel}"))
            })?;
            let ids = stored
                .read(write.base..)?
                .iter()
                .map(|item| Entry::from_item(item).message_id)
                .collect::<Vec<_>>();
            if !write.entries.iter().all(|(number, entry)| {
                number.checked_sub(write.base + 1).and_then(|at| ids.get(at))
                    == Some(&entry.message_id)
            }) {
                return Err(conflict(write));
            }
        }
        Ok(())
    }

    pub fn store(
        &self,
        draft: &mut Draft,
        channel: &str,
        is_new: bool,
        write: &TranscriptWrite,
    ) -> Result<Form> {
        let known = extent(draft.index(), &self.new.key.namespace, &write.id)?;
        self.check(write, is_new, known.as_ref())?;
        let start = match (&known, &write.fork) {
            (Some(_), _) if !is_new => {
                let near = self
                    .parent
                    .and_then(|parent| parent.transcript(&write.id))
                    .filter(|near| near.len() >= write.head);
                let found = near.map_or_else(
                    || search(draft.index(), &self.new.key, &write.id, write.head),
                    |near| Ok(Some(near)),
                )?;
                Some(
                    found.ok_or_else(|| {
                        refusal(write, "a carried pointer must name stored entries")
                    })?,
                )
            }
            (Some(_), _) => Some(self.of_parent(write, &write.id, |len| len == write.base)?),
            (None, Some((id, shared))) => Some(self.of_parent(write, id, |len| len >= *shared)?),
            (None, None) => None,
        };
        if known.as_ref().is_some_and(|known| known.last > write.base) && !write.entries.is_empty()
        {
            return Err(conflict(write));
        }
        let slot = slot_for(channel);
        draft.share(&slot, &start.map(|start| start.value().clone()).unwrap_or_default())?;
        draft.splice(
            &slot,
            write.base..,
            write.entries.iter().map(|(_, entry)| entry.to_item()),
        )?;
        if known.as_ref().is_none_or(|known| known.last < write.head) {
            let fork = known.map_or(write.fork.clone(), |known| known.fork);
            draft.attach(
                &attachment(&self.new.key.namespace, &write.id),
                &encode(&Extent { last: write.head, fork }),
            );
        }
        Ok(Form::Transcript { id: write.id.clone() })
    }

    fn check(&self, write: &TranscriptWrite, is_new: bool, known: Option<&Extent>) -> Result<()> {
        let numbers = write.entries.iter().map(|(number, _)| *number);
        let rules = [
            (
                write.entries.iter().all(|(_, entry)| !entry.message_id.is_empty()),
                "each entry needs a message_id",
            ),
            (
                self.writes().filter(|(_, other)| other.id == write.id).count() == 1,
                "it is written twice in one put",
            ),
            (
                write.base <= write.head && numbers.eq(write.base + 1..=write.head),
                "its entries must run from base + 1 to head",
            ),
            (
                is_new || known.is_some() && write.entries.is_empty(),
                "only a channel with a new version may create or extend it",
            ),
            (
                known.is_none_or(|known| write.fork.is_none() || write.fork == known.fork),
                "the fork point differs from its own",
            ),
            (
                known.is_some()
                    || write.base == write.fork.as_ref().map_or(0, |(_, shared)| *shared),
                "a new one's base must be its fork_seq, or 0",
            ),
        ];
        rules
            .into_iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, rule)| Err(refusal(write, rule)))
    }

    fn of_parent(
        &self,
        write: &TranscriptWrite,
        id: &str,
        fits: impl Fn(usize) -> bool,
    ) -> Result<Sequence> {
        let held =
            self.parent.and_then(|parent| parent.transcript(id)).filter(|held| fits(held.len()));
        held.ok_or_else(|| {
            refusal(
                write,
                &format!("the parent checkpoint does not point at {id} with head {}", write.base),
            )
        })
    }

    fn writes(&self) -> impl Iterator<Item = (&String, &TranscriptWrite)> {
        self.new.channels.iter().filter_map(|(name, channel)| match &channel.update {
            Update::Transcript(write) => Some((name, write)),
            _ => None,
        })
    }
}

/// Any checkpoint's copy of a transcript that reaches `head`.
fn search(index: Index, near: &CheckpointKey, id: &str, head: usize) -> Result<Option<Sequence>> {
    let held = |key: &CheckpointKey| {
        let found = index.get(key)?.as_ref().map(GraphCheckpoint::of).transpose()?;
        Ok(found.and_then(|found| found.transcript(id)).filter(|held| held.len() >= head))
    };
    if let Some(found) = held(near)? {
        return Ok(Some(found));
    }
    index
        .keys(Some(&near.namespace), None, usize::MAX)?
        .iter()
        .find_map(|key| held(key).transpose())
        .transpose()
}

fn extent(index: Index, namespace: &str, id: &str) -> Result<Option<Extent>> {
    index.attachment(&attachment(namespace, id))?.map(|found| decode(&found.bytes)).transpose()
}

/// No text starts with this byte, so it is no key's attachment.
fn attachment(namespace: &str, id: &str) -> Vec<u8> {
    [&[0xfe], namespace.as_bytes(), &[0], id.as_bytes()].concat()
}

fn refusal(write: &TranscriptWrite, rule: &str) -> Error {
    Error::invalid(format!("transcript {}: {rule}", write.id))
}

fn conflict(write: &TranscriptWrite) -> Error {
    Error::new(
        ErrorKind::Stale,
        format!("transcript {} already has other entries after {}", write.id, write.base),
    )
}
