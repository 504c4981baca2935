//! Holds token deltas for a moment, so that they reach readers at once and the disk in batches.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::conversation::{Conversation, Part, Status};
use crate::{CheckpointId, Error, ErrorKind, Result, Thread};

const STORE_EVERY: Duration = Duration::from_millis(500);

/// With this many bytes waiting, a writer stores them before it adds more.
const MAX_WAITING: usize = 256 << 10;

/// Buffers the deltas that this process is given. It stores them twice a second, and when the last
/// clone of it is dropped. If the process dies, the last half second of them is lost.
#[derive(Clone)]
pub struct Relay(Arc<Streams>);

/// Which step a delta is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepAddress {
    /// The message's id.
    pub message_id: String,
    /// The step's index in it.
    pub index: usize,
}

/// By owner and thread.
#[derive(Default)]
struct Streams(Mutex<HashMap<(String, String), Stream>>);

/// One thread's batches, oldest first.
type Stream = Arc<Mutex<Vec<Batch>>>;

/// Deltas for one step that will be stored as one checkpoint.
pub(super) struct Batch {
    pub id: u32,
    /// The head when it was begun. A reader must have got this far to make sense of it.
    pub after: CheckpointId,
    pub address: StepAddress,
    pub step_id: String,
    pub deltas: Vec<Part>,
    bytes: usize,
    has_failed: bool,
    conversation: Conversation,
}

/// The metadata of the checkpoint that a batch became.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub batch: u32,
}

impl Default for Relay {
    fn default() -> Self {
        let streams = Arc::<Streams>::default();
        let watched: Weak<Streams> = Arc::downgrade(&streams);
        std::thread::spawn(move || {
            while let Some(()) = watched.upgrade().map(|streams| streams.store_all()) {
                std::thread::sleep(STORE_EVERY);
            }
        });
        Self(streams)
    }
}

impl Relay {
    /// Takes text or reasoning for an active step. If storing has been failing, so does this.
    pub fn push(
        &self,
        conversation: &Conversation,
        address: StepAddress,
        delta: Part,
    ) -> Result<()> {
        let bare = Part { kind: delta.kind, content: delta.content.clone(), ..Part::default() };
        if !delta.is_prose() || delta.content.is_none() || delta != bare {
            return Err(Error::invalid("a delta is `content`, and a `type` of text or reasoning"));
        }
        let stream = Arc::clone(self.0.0.lock().entry(key(conversation.thread())).or_default());
        let mut batches = stream.lock();
        if batches.iter().any(|batch| batch.has_failed || batch.bytes > MAX_WAITING) {
            store(&mut batches)?;
        }
        let place =
            batches.iter().position(|batch| batch.address == address).unwrap_or(batches.len());
        if place == batches.len() {
            batches.push(Batch::begin(conversation, address)?);
        }
        batches[place].bytes += delta.content.as_ref().map_or(0, String::len) + size_of::<Part>();
        batches[place].deltas.push(delta);
        Ok(())
    }

    /// Stores what is waiting for one thread. Call it before any other write to a step, so that the
    /// deltas come first.
    pub fn flush(&self, thread: &Thread) -> Result<()> {
        self.with_batches(thread, store).unwrap_or(Ok(()))
    }

    /// Stores what is waiting for every thread, as far as that can be done.
    pub fn flush_all(&self) {
        self.0.store_all();
    }

    /// The lock is held while batches are stored, so a reader sees each here or there, never both.
    pub(super) fn with_batches<T>(
        &self,
        thread: &Thread,
        work: impl FnOnce(&mut Vec<Batch>) -> T,
    ) -> Option<T> {
        let stream = self.0.0.lock().get(&key(thread)).cloned()?;
        Some(work(&mut stream.lock()))
    }
}

impl Batch {
    fn begin(conversation: &Conversation, address: StepAddress) -> Result<Self> {
        let transcript = conversation.transcript()?;
        let step = transcript.step(&address.message_id, address.index)?;
        if step.status != Status::Active {
            return Err(Error::conflict(format!("step {} has ended", address.index)));
        }
        let (id, after) = (uuid::Uuid::new_v4().as_fields().0, transcript.checkpoint().id());
        let conversation = Conversation::new(transcript.checkpoint().thread().clone());
        Ok(Self {
            id,
            after,
            address,
            step_id: step.id,
            deltas: Vec::new(),
            bytes: 0,
            has_failed: false,
            conversation,
        })
    }

    fn store(&self) -> Result<()> {
        let written = self.conversation.write("stream", |writer| {
            writer.draft.set_metadata(&Stored { batch: self.id })?;
            writer.update_step(&self.address.message_id, self.address.index, |step| {
                match step.id == self.step_id {
                    true => self.deltas.iter().try_for_each(|delta| step.append(delta)),
                    false => Err(Error::not_found("another step has taken its place")),
                }
            })
        });
        match written {
            // The step has been restored away or dropped, and its deltas go with it.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            written => written.map(drop),
        }
    }
}

fn store(batches: &mut Vec<Batch>) -> Result<()> {
    while let Some(first) = batches.first_mut() {
        first.store().inspect_err(|_| first.has_failed = true)?;
        batches.remove(0);
    }
    Ok(())
}

impl Streams {
    fn store_all(&self) {
        let streams: Vec<_> = self.0.lock().values().cloned().collect();
        // A batch that fails stays, and its writer hears of it with the next delta.
        streams.into_iter().for_each(|stream| store(&mut stream.lock()).unwrap_or(()));
        self.0
            .lock()
            .retain(|_, stream| Arc::strong_count(stream) > 1 || !stream.lock().is_empty());
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.store_all();
    }
}

fn key(thread: &Thread) -> (String, String) {
    (thread.owner().name().to_owned(), thread.name().to_owned())
}
