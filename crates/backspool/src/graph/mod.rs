//! The checkpoints of a LangGraph graph: channels, pending writes and transcripts.
//!
//! Values arrive already serialised, each as an [`Item`] whose key is the serialiser's tag.

mod envelope;
mod put;
mod read;
mod transcript;
pub mod view;
mod writes;

use serde::{Deserialize, Serialize};

pub use self::put::{Channel, NewCheckpoint, Update};
pub use self::read::{DeltaHistory, GraphCheckpoint, Held};
pub use self::transcript::{Entry, TranscriptWrite};
pub use self::writes::{PendingWrite, TaskWrites};
use crate::{
    Checkpoint, CheckpointKey, Error, ErrorKind, Index, Item, Kind, Policy, Result, Thread,
    Timestamp,
};

/// A serialised value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    /// In one piece.
    Whole(Item),
    /// A list, item by item.
    List(Vec<Item>),
}

/// A thread, read as a graph's.
#[derive(Clone)]
pub struct Graph {
    thread: Thread,
}

/// A checkpoint's own metadata, which can be read without its envelope.
#[derive(Serialize, Deserialize)]
struct Run {
    run_id: String,
}

impl Graph {
    /// The first write creates the thread. If it is of another kind, every call fails.
    pub fn new(thread: Thread) -> Self {
        Self { thread: thread.of_kind(Kind::Graph) }
    }

    /// Its history.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// [`Index::keys`]. A thread that does not exist has none.
    pub fn keys(
        &self,
        namespace: Option<&str>,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<CheckpointKey>> {
        self.thread.index()?.map_or(Ok(Vec::new()), |index| index.keys(namespace, before, limit))
    }

    /// Deletes the thread, if it exists.
    pub fn delete(&self) -> Result<()> {
        unless_missing(self.thread.delete())
    }

    /// Removes all but the latest checkpoint of each namespace, and what their delta channels need.
    pub fn keep_latest(&self) -> Result<()> {
        let policy = Policy { keep_last: Some(0), ..Policy::default() };
        unless_missing(
            self.thread
                .plan_prune(&policy, Timestamp::now())
                .and_then(|plan| plan.execute())
                .map(drop),
        )
    }

    /// Removes the checkpoints that these runs made, but for those that a delta channel still needs.
    pub fn delete_runs(&self, run_ids: &[String]) -> Result<()> {
        let is_theirs = |checkpoint: &Checkpoint| {
            checkpoint
                .metadata()
                .ok()
                .flatten()
                .is_some_and(|Run { run_id }| run_ids.contains(&run_id))
        };
        unless_missing(self.thread.remove_where(is_theirs))
    }

    /// Gives `target` every checkpoint and pending write of this thread's. No value is copied.
    pub fn copy_to(&self, target: &Self) -> Result<()> {
        let Some(index) =
            self.thread.index()?.filter(|_| target.thread.name() != self.thread.name())
        else {
            return Ok(());
        };
        // These come first: one that is sealed meanwhile is then found with its checkpoint.
        for attachment in index.attachments(&[], None, usize::MAX)? {
            target.thread.attach(&attachment.name, |_| Ok(attachment.bytes.clone()))?;
        }
        for checkpoint in self.thread.checkpoints_after(0) {
            let checkpoint = checkpoint?;
            if holds_its_key(index, &checkpoint)? {
                target.adopt(&checkpoint)?;
            }
        }
        Ok(())
    }

    fn adopt(&self, source: &Checkpoint) -> Result<()> {
        let parent = envelope::Envelope::read(source)?.parent_key(source);
        let commit = self.thread.commit(|draft| {
            let parent = parent.as_ref().map(|key| draft.index().get(key)).transpose()?.flatten();
            draft.branch_from(parent.as_ref())?;
            draft.copy_from(source)
        });
        commit.map(drop)
    }
}

/// A version, or a checkpoint whose key has been put again, does not.
fn holds_its_key(index: Index, checkpoint: &Checkpoint) -> Result<bool> {
    let holder = checkpoint.key().map(|key| index.get(key)).transpose()?.flatten();
    Ok(holder.is_some_and(|holder| holder.id() == checkpoint.id()))
}

fn unless_missing(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("no field fails to serialise")
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::invalid("that is not a checkpoint of a graph"))
}
