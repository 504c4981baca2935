//! Mark and sweep, safe beside live readers and writers, with no lock and no clock.
//!
//! A commit refers only to what an existing checkpoint holds, or to rows that it writes or stamps
//! itself. So a row that no checkpoint held at some moment can come back into use only by changing
//! its stamp. The collector notes the stamps first, marks, and deletes a row only if its stamp is
//! still the same; a writer that comes too late is refused, and stores the content again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::repack;
use super::trace::{Depth, Tracer};
use crate::catalog::{Batch, Expect, Key, KeyRange, Outcome, Stamp, Table, Write};
use crate::checkpoint::CheckpointRecord;
use crate::error::tolerate_damage;
use crate::id::{Scope, ThreadId};
use crate::partition::Partition;
use crate::sequence::block::Block;
use crate::thread::ThreadRecord;
use crate::{Error, ErrorKind, Result, Store, keys};

/// How many rows one transaction sweeps.
const SWEEP_AT_ONCE: usize = 512;

/// What a collection did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Collection {
    /// The store's size before, in bytes.
    pub size_before: u64,
    /// Its size after.
    pub size_after: u64,
}

/// A row that may turn out to be garbage.
struct Candidate {
    key: Key,
    stamp: Stamp,
    /// Of a block's items. A block that cannot be read has none.
    positions: Vec<Range<u64>>,
}

impl Store {
    /// Frees whatever no checkpoint holds. Afterwards it is in none of the store's files, and its
    /// disk space is back with the system. Others may read and write meanwhile.
    ///
    /// Where an owner's data is damaged, it is not known what is garbage. Nothing of that owner's
    /// is removed, and the error comes once the rest has been collected.
    pub fn collect(&self) -> Result<Collection> {
        let size_before = self.size()?;
        // Rows that a scan cannot reach would pass for garbage, or hold what then does.
        self.catalog().check()?;
        let swept = tolerate_damage(self.sweep())?;
        self.catalog().compact()?;
        swept.and(Ok(Collection { size_before, size_after: self.size()? }))
    }

    /// [`collect`](Self::collect) without its last step, the rebuilding of the catalog, which makes
    /// writers wait. Packs are freed. Space in the catalog is only reused, and until then may hold
    /// traces of what was deleted.
    pub fn sweep(&self) -> Result<()> {
        let mut damage = None;
        for scope in self.scopes()? {
            let swept = tolerate_damage(collect_rows(&Partition { store: self.clone(), scope }))?;
            damage = damage.or(swept.err());
        }
        repack::collect_packs(self)?;
        damage.map_or(Ok(()), Err)
    }

    /// Every scope that has data, including those of owners who have no threads left.
    fn scopes(&self) -> Result<std::collections::BTreeSet<Scope>> {
        let mut scopes = std::collections::BTreeSet::new();
        for table in [Table::Blocks, Table::Chunks] {
            let mut rest = keys::whole(table);
            while let Some(row) = self.catalog().scan(rest.clone().first(1))?.pop() {
                let scope = keys::scope_of(&row.key);
                scopes.insert(scope);
                let start = keys::scoped(table, scope).end;
                if start <= rest.start {
                    return Err(Error::damaged("the catalog's keys are out of order"));
                }
                rest = KeyRange { start, ..rest };
            }
        }
        Ok(scopes)
    }
}

fn collect_rows(partition: &Partition) -> Result<()> {
    let (chunks, blocks) =
        (candidates(partition, Table::Chunks)?, candidates(partition, Table::Blocks)?);
    let live = mark(partition)?;
    let mut sweep = Sweep { partition, batch: Batch::new() };
    for Candidate { key, stamp, .. } in chunks {
        if !live.visited_chunk(keys::chunk_id(&key)) {
            sweep.batch.delete_unchanged(key, stamp);
            sweep.flush_if_full()?;
        }
    }
    for Candidate { key, stamp, positions } in blocks {
        let segment = keys::block_segment(&key);
        let is_live = |position: u64| live.visited_item(segment, position);
        let mut positions = positions.into_iter().flatten();
        if !positions.clone().any(is_live) {
            sweep.batch.delete_unchanged(key, stamp);
        } else if !positions.all(is_live)
            && let Some(row) = partition.catalog().get(key)?
        {
            let mut items = row.decode::<Block>()?.items()?;
            items.retain(|(position, _)| is_live(*position));
            sweep.batch.expect(row.key.clone(), Expect::Stamped(stamp));
            sweep.batch.put(row.key, &Block::new(&items));
        }
        sweep.flush_if_full()?;
    }
    sweep.flush()
}

fn candidates(partition: &Partition, table: Table) -> Result<Vec<Candidate>> {
    let rows = partition.catalog().walk(keys::scoped(table, partition.scope));
    rows.map(|row| {
        let row = row?;
        let block = (table == Table::Blocks).then(|| row.decode::<Block>().ok()).flatten();
        let positions = block.map(|block| block.positions).unwrap_or_default();
        Ok(Candidate { key: row.key, stamp: row.stamp, positions })
    })
    .collect()
}

/// Visits at least every checkpoint that existed at one moment.
///
/// A pass over the threads is no snapshot: a state could be forked into a thread already passed,
/// and then deleted from one not yet reached. So passes are repeated, over new checkpoints only,
/// until one goes by with no removal.
fn mark(partition: &Partition) -> Result<Tracer<'_>> {
    let removals = || partition.catalog().stamp(keys::removal_signal(partition.scope));
    let start = || (Tracer::new(partition, Depth::Structure), HashMap::new());
    let (mut tracer, mut passed) = start();
    partition.store.retry(|| {
        let before = removals()?;
        let verdict = tolerate_damage(pass(partition, &mut tracer, &mut passed))?;
        if removals()? == before {
            return verdict.map(Some);
        }
        if verdict.is_err() {
            // Probably no damage, but another collector that swept up after the removal.
            (tracer, passed) = start();
        }
        Ok(None)
    })?;
    Ok(tracer)
}

fn pass(
    partition: &Partition,
    tracer: &mut Tracer,
    passed: &mut HashMap<ThreadId, (u32, u32)>,
) -> Result<()> {
    let catalog = partition.catalog();
    for row in catalog.walk(keys::scoped(Table::Threads, partition.scope)) {
        let thread = ThreadRecord::decode(&row?)?;
        // An amended checkpoint may now be all that holds what a removed one held.
        let last = passed.insert(thread.id, (thread.last_position, thread.amendments));
        let seen = last
            .filter(|(_, amendments)| *amendments == thread.amendments)
            .map_or(0, |(seen, _)| seen);
        if seen == thread.last_position {
            continue;
        }
        for row in catalog.walk(keys::checkpoints(thread.id, seen + 1..thread.last_position + 1)) {
            let traced = row?.decode().and_then(|checkpoint: CheckpointRecord| {
                tracer.values(checkpoint.slots.values())?.map_or(Ok(()), Err)
            });
            traced.map_err(|error| error.context(format_args!("thread {:?}", thread.name)))?;
        }
    }
    Ok(())
}

/// Writes that each have one precondition, on their own row.
struct Sweep<'a> {
    partition: &'a Partition,
    batch: Batch,
}

impl Sweep<'_> {
    fn flush_if_full(&mut self) -> Result<()> {
        if self.batch.writes.len() < SWEEP_AT_ONCE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = std::mem::replace(&mut self.batch, Batch::new());
        self.apply(Arc::new(Batch { frees_space: true, ..batch }))
    }

    fn apply(&self, mut batch: Arc<Batch>) -> Result<()> {
        while !batch.writes.is_empty() {
            match self.partition.catalog().apply(Arc::clone(&batch)) {
                Ok(Outcome::Applied) => break,
                Ok(Outcome::Refused(changed)) => {
                    let batch = Arc::make_mut(&mut batch);
                    batch.preconditions.retain(|(key, _)| *key != changed);
                    batch.writes.retain(|write| !matches!(write, Write::Put(key, _) | Write::Delete(key) if *key == changed));
                }
                // Half as much needs half the room.
                Err(error) if error.kind() == ErrorKind::Full && batch.writes.len() > 1 => {
                    let (first, half) = (Arc::make_mut(&mut batch), Batch::new());
                    let at = first.writes.len() / 2;
                    let (preconditions, writes) =
                        (first.preconditions.split_off(at), first.writes.split_off(at));
                    self.apply(Arc::new(Batch {
                        preconditions,
                        writes,
                        frees_space: true,
                        ..half
                    }))?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
