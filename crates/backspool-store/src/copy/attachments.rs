//! Bringing a thread's attachments up to date. They have no history to tell which is newer, so one is
//! replaced or removed only where that is sure to lose nothing.

use std::collections::{HashMap, HashSet};

use serde_bytes::Bytes;

use crate::catalog::{Batch, Expect, Key, Row};
use crate::id::ThreadId;
use crate::partition::Partition;
use crate::{CheckpointKey, Result, keys};

/// Follows the bytes of an attachment that a copy wrote. Any other write leaves it off.
const BY_A_COPY: u8 = 1;

/// PostgreSQL has room for only so many locks on rows that are absent.
const GUARDED: usize = 1000;

/// `sent` has the keys of the checkpoints that are new or amended, and is `None` if none is.
pub fn send(
    ours: Vec<Row>,
    target: &Partition,
    thread: ThreadId,
    sent: Option<&HashSet<CheckpointKey>>,
    batch: &mut Batch,
) -> Result<()> {
    let theirs = target.catalog().walk(keys::attachment(thread, &[]).and_below());
    let mut theirs: HashMap<Key, Row> =
        theirs.map(|row| row.map(|row| (row.key.clone(), row))).collect::<Result<_>>()?;
    let key_of = |row: &Row| CheckpointKey::of_attachment(keys::filed_name(&row.key));
    let is_a_copy = |row: &Row| row.decode().is_ok_and(|(_, mark): (&[u8], u8)| mark == BY_A_COPY);
    for row in ours {
        let (bytes, old) = (row.decode::<&[u8]>()?, theirs.remove(&row.key));
        if let Some(old) = &old {
            // One that is of no checkpoint changes only with a commit.
            let is_overtaken = sent.is_some() && (is_a_copy(old) || key_of(old).is_none());
            let had = old.decode::<&[u8]>()?;
            if had == bytes || !(bytes.starts_with(had) || is_overtaken) {
                continue;
            }
        }
        if old.is_some() || batch.preconditions.len() < GUARDED {
            batch.expect(
                row.key.clone(),
                old.map_or(Expect::Absent, |old| Expect::Stamped(old.stamp)),
            );
        }
        batch.put(row.key.clone(), &(Bytes::new(bytes), BY_A_COPY));
    }
    // These were not deleted, but became part of their checkpoint.
    let was_taken_in = |row: &Row| {
        is_a_copy(row) && key_of(row).zip(sent).is_some_and(|(key, sent)| sent.contains(&key))
    };
    theirs
        .into_values()
        .filter(was_taken_in)
        .for_each(|row| batch.delete_unchanged(row.key, row.stamp));
    Ok(())
}
