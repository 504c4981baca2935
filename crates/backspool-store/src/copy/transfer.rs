//! One attempt to bring a thread up to date in the target.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Copied, Copier, attachments, items};
use crate::catalog::{Batch, Expect, Key, Row, Stamp};
use crate::checkpoint::CheckpointRecord;
use crate::error::tolerate_damage;
use crate::maintenance::trace::{Depth, Journal, Tracer};
use crate::partition::Partition;
use crate::rows::PAGE;
use crate::thread::ThreadRecord;
use crate::{CheckpointKey, Error, Kind, Owner, Result, Thread, keys};

/// A commit is made at this many checkpoints, or chunks, which is what an interruption can cost.
const AT_ONCE: usize = 1024;

pub type Positioned = (u32, Arc<CheckpointRecord>);

pub struct Transfer<'a> {
    copier: &'a Copier,
    source: &'a Partition,
    pub(super) target: &'a Partition,
    target_owner: &'a Owner,
    key: Key,
    pub(super) original: ThreadRecord,
    /// The target's row as it will be after the next commit, and its stamp now.
    pub(super) copy: ThreadRecord,
    stamp: Option<Stamp>,
    /// What it has visited is held by a checkpoint that the target has, as long as `stamp` stands.
    tracer: Tracer<'a>,
    /// When salvaging, it tells which checkpoints are whole.
    checker: Option<Tracer<'a>>,
    pending: Vec<Positioned>,
    /// The keys of the checkpoints that have been sent.
    pub(super) sent_keys: HashSet<CheckpointKey>,
    copied: &'a mut Copied,
}

impl<'a> Transfer<'a> {
    /// `false` if it lost a race in the target.
    pub fn run(
        copier: &'a Copier,
        thread: &'a Thread,
        target: &'a Thread,
        copied: &'a mut Copied,
    ) -> Result<bool> {
        let (target_owner, salvages) = (target.owner(), copier.salvages);
        let (source, target) = (thread.partition(), target.partition());
        let key = keys::thread(source.scope, thread.name());
        let Some((original, attachments)) = snapshot(source, &key, salvages)? else {
            return Err(Error::not_found(format!("thread {:?} is gone", thread.name())));
        };
        let (copy, stamp) = match target.catalog().get(key.clone())? {
            Some(row) => (ThreadRecord::decode(&row)?, Some(row.stamp)),
            None => {
                let new = ThreadRecord::new(&original.owner, &original.name, original.kind);
                (
                    ThreadRecord {
                        id: original.id,
                        created_micros: original.created_micros,
                        ..new
                    },
                    None,
                )
            }
        };
        let (tracer, checker) = (
            Tracer::new(source, Depth::Structure),
            salvages.then(|| Tracer::new(source, Depth::Bytes)),
        );
        let (pending, sent_keys) = Default::default();
        let mut transfer = Self {
            copier,
            target_owner,
            source,
            target,
            key,
            original,
            copy,
            stamp,
            tracer,
            checker,
            pending,
            sent_keys,
            copied,
        };
        transfer.copied.has_diverged = transfer.has_diverged()?;
        if transfer.copied.has_diverged
            || transfer.copy.last_position > transfer.original.last_position
        {
            return Ok(true);
        }
        Ok(transfer.send_checkpoints()? && transfer.finish(attachments)?)
    }

    fn has_diverged(&self) -> Result<bool> {
        let common = self.copy.last_position.min(self.original.last_position);
        let departures = |record: &ThreadRecord| {
            record.departures.iter().copied().filter(|(at, _)| *at <= common).collect::<Vec<_>>()
        };
        // A store whose files were copied by hand records no departure, and only its times differ.
        let made_at = |partition: &Partition, record: &ThreadRecord| match record.last_position
            == common
        {
            true => Ok::<_, Error>(Some(record.updated_micros).filter(|_| common > 0)),
            false => Ok(self.checkpoint_in(partition, common)?.map(|found| found.created_micros)),
        };
        let times = made_at(self.source, &self.original)?.zip(made_at(self.target, &self.copy)?);
        Ok(self.copy.id != self.original.id
            || departures(&self.copy) != departures(&self.original)
            || times.is_some_and(|(here, there)| here != there))
    }

    fn send_checkpoints(&mut self) -> Result<bool> {
        let (source, id, had) = (self.source, self.original.id, self.copy.last_position);
        // Any checkpoint may have been amended, so then all are compared.
        let first = if self.copy.amendments == self.original.amendments { had + 1 } else { 1 };
        if first > self.original.last_position {
            return Ok(true);
        }
        self.pass_over_what_is_there()?;
        self.tracer.journal = Some(Journal::default());
        let (mut rows, mut amendable) = (
            source
                .catalog()
                .walk(keys::checkpoints(id, first..self.original.last_position + 1))
                .peekable(),
            Vec::new(),
        );
        while let Some(row) = rows.next_if(|row| row.as_ref().is_ok_and(|row| position(row) <= had))
        {
            amendable.push(row?);
            if amendable.len() == PAGE {
                self.add_amended(&std::mem::take(&mut amendable))?;
            }
        }
        self.add_amended(&amendable)?;
        for row in rows {
            self.add(row.and_then(|row| Ok((position(&row), row.decode()?))))?;
            let chunks = self.tracer.journal.as_ref().map_or(0, |journal| journal.chunks.len());
            if self.pending.len().max(chunks) >= AT_ONCE && !self.commit(Batch::new(), false)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What the target's head holds need not even be asked about.
    fn pass_over_what_is_there(&mut self) -> Result<()> {
        let head = self
            .copy
            .head_position()
            .map(|at| self.checkpoint_in(self.source, at))
            .transpose()?
            .flatten();
        if let (Some(ours), Some((_, theirs))) = (head, &self.copy.head)
            && ours.created_micros == theirs.created_micros
            && self.tracer.values(theirs.slots.values())?.is_some()
        {
            self.tracer = Tracer::new(self.source, Depth::Structure);
        }
        Ok(())
    }

    fn add_amended(&mut self, ours: &[Row]) -> Result<()> {
        let theirs = self.target.catalog().get_each(ours.iter().map(|row| row.key.clone()))?;
        for (ours, theirs) in
            ours.iter().zip(theirs).filter_map(|(ours, theirs)| Some((ours, theirs?)))
        {
            let (theirs, CheckpointRecord { slots, .. }) =
                (theirs.decode::<CheckpointRecord>()?, ours.decode()?);
            if theirs.slots != slots {
                self.add(Ok((position(ours), CheckpointRecord { slots, ..theirs })))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, read: Result<(u32, CheckpointRecord)>) -> Result<()> {
        let read = tolerate_damage(read)?;
        if let Some(checker) = &mut self.checker
            && read.as_ref().map_or(Ok(true), |(_, found)| {
                checker.values(found.slots.values()).map(|verdict| verdict.is_some())
            })?
        {
            self.copied.damaged += 1;
            return Ok(());
        }
        let (position, mut checkpoint) = read?;
        if self.pending.is_empty() && self.original.kind == Kind::Run {
            self.rejoin(position, &mut checkpoint)?;
        }
        self.tracer.values(checkpoint.slots.values())?.map_or(Ok(()), Err)?;
        self.pending.push((position, Arc::new(checkpoint)));
        Ok(())
    }

    /// Pruning a run gives each checkpoint an earlier parent, or none. But the target still has the
    /// head that was pruned, which would otherwise pass for the tip of an abandoned branch.
    fn rejoin(&self, position: u32, checkpoint: &mut CheckpointRecord) -> Result<()> {
        if let Some((at, head)) = &self.copy.head
            && position > self.copy.last_position
            && head.step < checkpoint.step
            && (checkpoint.parent_distance == 0 || position - checkpoint.parent_distance < *at)
            && self.checkpoint_in(self.source, *at)?.is_none()
        {
            checkpoint.parent_distance = position - at;
        }
        Ok(())
    }

    /// The last commit, which also makes the thread's row and attachments those of the source.
    fn finish(&mut self, mut attachments: Vec<Row>) -> Result<bool> {
        let mut batch = Batch::new();
        attachments.retain(|row| !self.copier.salvages || row.decode::<()>().is_ok());
        self.sent_keys
            .extend(self.pending.iter().filter_map(|(_, checkpoint)| checkpoint.key.clone()));
        let sent = Some(&self.sent_keys).filter(|keys| !keys.is_empty());
        attachments::send(attachments, self.target, self.original.id, sent, &mut batch)?;
        let is_current =
            self.stamp.is_some() && self.copy.last_position == self.original.last_position;
        if is_current && batch.writes.is_empty() && self.pending.is_empty() {
            return Ok(true);
        }
        self.commit(batch, true)
    }

    fn commit(&mut self, mut batch: Batch, is_last: bool) -> Result<bool> {
        let (pending, had) = (std::mem::take(&mut self.pending), self.copy.last_position);
        let Journal { chunks, items } =
            self.tracer.journal.replace(Journal::default()).unwrap_or_default();
        self.copier.tails.close_for(self.target_owner, &items)?;
        let upload = crate::Upload::new(self.target);
        let bytes = upload.fetch_from(self.source, &chunks)?
            + items::send(self.source, self.target, items, &mut batch)?;
        upload.publish(&mut batch)?;

        batch.expect(self.key.clone(), self.stamp.map_or(Expect::Absent, Expect::Stamped));
        if self.stamp.is_none() {
            batch.put(keys::thread_name(self.copy.id), &(&self.copy.owner, &self.copy.name));
        }
        self.file(&pending, &mut batch);
        if is_last {
            self.catch_up(&pending)?;
        }
        let reached = self.copy.last_position;
        if reached > had {
            self.copy.departures =
                self.original.departures.iter().copied().filter(|(at, _)| *at <= reached).collect();
            self.copy.is_copy = true;
        }
        batch.put(self.key.clone(), &self.copy);
        self.stamp = Some(batch.stamp);
        let is_applied = self.target.catalog().try_apply(batch)?;
        if is_applied {
            self.copied.checkpoints +=
                pending.iter().filter(|(position, _)| *position > had).count() as u64;
            self.copied.bytes += bytes;
        }
        Ok(is_applied)
    }

    pub(super) fn checkpoint_in(
        &self,
        partition: &Partition,
        position: u32,
    ) -> Result<Option<CheckpointRecord>> {
        let row = tolerate_damage(
            partition.catalog().get(keys::checkpoint(self.original.id_at(position))),
        )?;
        Ok(row.unwrap_or(None).and_then(|row| row.decode().ok()))
    }
}

fn position(checkpoint: &Row) -> u32 {
    keys::checkpoint_id(&checkpoint.key).position
}

/// A thread's row and its attachments, as they were at one moment.
fn snapshot(
    source: &Partition,
    key: &Key,
    salvages: bool,
) -> Result<Option<(ThreadRecord, Vec<Row>)>> {
    let Some(row) = source.catalog().get(key.clone())? else { return Ok(None) };
    let id = ThreadRecord::decode(&row)?.id;
    let scans =
        [key.clone().alone().first(1), keys::attachment(id, &[]).and_below().first(usize::MAX)];
    let mut answers = match tolerate_damage(source.catalog().read(&scans))? {
        Err(_) if salvages => {
            vec![vec![row], source.catalog().walk(scans[1].range.clone()).flatten().collect()]
        }
        answers => answers?,
    };
    let record = answers[0].first().map(ThreadRecord::decode).transpose()?;
    Ok(record.filter(|record| record.id == id).zip(answers.pop()))
}
