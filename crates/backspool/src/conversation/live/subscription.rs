use std::fmt::{self, Display};
use std::str::FromStr;

use super::events::{self, Event};
use super::relay::{Batch, Relay, Stored};
use crate::{Checkpoint, CheckpointId, Error, ErrorKind, Reason, Result, Thread, ThreadInfo};

/// How many checkpoints one poll goes through.
const CHECKPOINTS_A_POLL: usize = 100;

/// How many batches a cursor remembers. One that a dead server never stored would stay for ever.
const BATCHES: usize = 32;

/// How far a reader has got. As text it is an event's id; a checkpoint's id is one too, and `0` is
/// the very beginning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    checkpoint: Option<CheckpointId>,
    /// How many of that checkpoint's events have been seen, if not all.
    events: Option<usize>,
    /// For each batch of deltas that was relayed before it was stored, the bytes seen.
    relayed: Vec<(u32, usize)>,
}

/// One reader of a thread's events. It pulls at its own pace, so a slow one holds nobody up.
///
/// ```
/// # fn main() -> backspool::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let thread = backspool::Store::open(folder.path())?.thread("t")?;
/// use backspool::conversation::live::{Relay, Subscription};
/// use backspool::conversation::{Conversation, NewMessage};
///
/// let mut subscription = Subscription::new(thread.clone(), Relay::default(), None)?;
/// Conversation::new(thread).add_message(&NewMessage::new("user", "Hello"))?;
/// assert_eq!(subscription.poll()?[0].1.kind, "user-message-created");
/// assert!(subscription.poll()?.is_empty());
/// # Ok(()) }
/// ```
pub struct Subscription {
    thread: Thread,
    relay: Relay,
    cursor: Cursor,
}

impl Subscription {
    /// Starts after `cursor`, or with `None` from now. The thread need not exist yet.
    pub fn new(thread: Thread, relay: Relay, cursor: Option<Cursor>) -> Result<Self> {
        let now = || {
            Ok::<_, Error>(Cursor {
                checkpoint: info_of(&thread)?.map(|info| info.newest),
                ..Cursor::default()
            })
        };
        Ok(Self { cursor: cursor.map_or_else(now, Ok)?, thread, relay })
    }

    /// Where it has got to.
    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// The next events, each with the cursor to resume from after it. It does not wait.
    ///
    /// Where what the reader missed has been pruned or dropped, there is one `reset` event, and the
    /// reader should load the thread afresh.
    pub fn poll(&mut self) -> Result<Vec<(Cursor, Event)>> {
        let (info, mut out) = (info_of(&self.thread)?, Vec::new());
        let (newest, start) = (info.as_ref().map(|info| info.newest), self.cursor.clone());
        if self.cursor.checkpoint != newest || self.cursor.events.is_some() {
            match info.map(|info| self.catch_up(&info, &mut out)).unwrap_or(Ok(false)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    self.cursor = start;
                    return Err(error);
                }
                Ok(true) => {}
                _ => {
                    self.cursor = Cursor {
                        checkpoint: info_of(&self.thread)?.map(|info| info.newest),
                        ..Cursor::default()
                    };
                    out.push((self.cursor.clone(), Event::new("reset")));
                }
            }
        }
        if self.cursor.checkpoint >= newest {
            let cursor = &mut self.cursor;
            self.relay.with_batches(&self.thread, |batches| {
                batches.iter().for_each(|batch| cursor.relay(batch, &mut out))
            });
        }
        Ok(out)
    }

    /// `false` at a gap.
    fn catch_up(&mut self, info: &ThreadInfo, out: &mut Vec<(Cursor, Event)>) -> Result<bool> {
        if self
            .cursor
            .checkpoint
            .is_some_and(|seen| !seen.shares_thread_with(info.newest) || seen > info.newest)
        {
            return Ok(false);
        }
        let done = self
            .cursor
            .checkpoint
            .map_or(0, |seen| seen.position().saturating_sub(self.cursor.events.is_some().into()));
        let (mut previous, mut expected) = (None::<Checkpoint>, done + 1);
        for checkpoint in self.thread.checkpoints_after(done).take(CHECKPOINTS_A_POLL) {
            let checkpoint = checkpoint?;
            let parent_id =
                checkpoint.parent().filter(|_| matches!(checkpoint.reason(), Reason::Write(_)));
            let parent = match previous.filter(|previous| Some(previous.id()) == parent_id) {
                Some(known) => Some(known),
                None => parent_id.map(|id| self.thread.owner().find(id)).transpose()?.flatten(),
            };
            if checkpoint.id().position() != expected || parent.is_some() != parent_id.is_some() {
                return Ok(false);
            }
            self.cursor.pass(
                &checkpoint,
                events::between(info.kind, parent.as_ref(), &checkpoint)?,
                out,
            );
            (previous, expected) = (Some(checkpoint), expected + 1);
        }
        Ok(previous.is_some())
    }
}

fn info_of(thread: &Thread) -> Result<Option<ThreadInfo>> {
    match thread.info() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        info => info.map(Some),
    }
}

impl Cursor {
    /// Moves past a checkpoint, leaving out what was seen before it was stored.
    fn pass(&mut self, checkpoint: &Checkpoint, events: Vec<Event>, out: &mut Vec<(Self, Event)>) {
        let batch = checkpoint.metadata().ok().flatten().map(|Stored { batch }| batch);
        let mut relayed =
            self.relayed.iter().find(|(id, _)| Some(*id) == batch).map_or(0, |(_, bytes)| *bytes);
        let (seen, count) = (self.events.unwrap_or(0), events.len());
        self.checkpoint = Some(checkpoint.id());
        for (number, mut event) in (1..).zip(events) {
            self.events = (number < count).then_some(number);
            if number == count {
                self.relayed.retain(|(id, _)| Some(*id) != batch);
            }
            if let Some(text) = event
                .data
                .get("text")
                .filter(|_| relayed > 0)
                .and_then(crate::Json::decode::<String>)
            {
                let Some(unseen) = skip(&text, &mut relayed) else { continue };
                event = event.with("text", &unseen);
            }
            out.extend((number > seen).then(|| (self.clone(), event)));
        }
    }

    /// Moves past the deltas of a batch that is still in memory.
    fn relay(&mut self, batch: &Batch, out: &mut Vec<(Self, Event)>) {
        if self.checkpoint < Some(batch.after) {
            return;
        }
        let place = self.relayed.iter().position(|(id, _)| *id == batch.id).unwrap_or_else(|| {
            self.relayed.drain(..self.relayed.len().saturating_sub(BATCHES));
            self.relayed.push((batch.id, 0));
            self.relayed.len() - 1
        });
        let mut seen = self.relayed[place].1;
        for delta in &batch.deltas {
            let Some(text) = skip(delta.content.as_deref().unwrap_or(""), &mut seen) else {
                continue;
            };
            self.relayed[place].1 += text.len();
            let event = Event::of_step(
                Event::delta_kind(delta.kind),
                &batch.address.message_id,
                &batch.step_id,
                batch.address.index,
            );
            out.push((self.clone(), event.with("text", &text)));
        }
    }
}

/// What is left of `text` once up to `bytes` are taken from its start, if anything.
fn skip<'t>(text: &'t str, bytes: &mut usize) -> Option<&'t str> {
    let taken = text.floor_char_boundary(*bytes);
    *bytes -= taken;
    Some(&text[taken..]).filter(|rest| !rest.is_empty())
}

impl Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.checkpoint.map_or("0".to_owned(), |id| id.to_string()))?;
        self.events.iter().try_for_each(|events| write!(formatter, ".{events}"))?;
        self.relayed.iter().try_for_each(|(batch, bytes)| write!(formatter, "~{batch}.{bytes}"))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let mut fields = text.trim_matches('"').split('~');
            let first = fields.next()?;
            let (id, events) =
                first.split_once('.').map_or((first, None), |(id, events)| (id, Some(events)));
            let batch = |field: &str| {
                field
                    .split_once('.')
                    .and_then(|(id, bytes)| id.parse().ok().zip(bytes.parse().ok()))
            };
            Some(Self {
                checkpoint: if id == "0" { None } else { Some(id.parse().ok()?) },
                events: events.map(str::parse).transpose().ok()?,
                relayed: fields.map(batch).collect::<Option<_>>()?,
            })
        };
        parse().ok_or_else(|| Error::invalid("that is not the id of an event"))
    }
}
