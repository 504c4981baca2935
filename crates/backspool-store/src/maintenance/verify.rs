use super::trace::{Depth, Tracer};
use crate::catalog::{Batch, Row, Table};
use crate::error::tolerate_damage;
use crate::partition::Partition;
use crate::thread::ThreadRecord;
use crate::{Checkpoint, CheckpointId, Error, Result, Store, keys};

/// What [`Store::verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// How many threads it checked.
    pub threads: u64,
    /// How many checkpoints.
    pub checkpoints: u64,
    /// How many bytes of content, counting what is shared once.
    pub bytes: u64,
    /// Everything that cannot be read. A sound store has none.
    pub damage: Vec<Damage>,
}

/// One thing that cannot be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// The owner and name of the thread that is affected, where they are known.
    pub thread: Option<(String, String)>,
    /// The checkpoint that is affected, if it is just one.
    pub checkpoint: Option<CheckpointId>,
    /// What is wrong.
    pub problem: String,
}

impl Store {
    /// Reads every byte that any checkpoint holds, and checks it against its checksum.
    ///
    /// Chunks that fail are marked, so that saving the same content again mends them.
    pub fn verify(&self) -> Result<Verification> {
        let mut report = Verification::default();
        let whole = |report: &mut Verification| -> Result<()> {
            tolerate_damage(self.catalog().check())?
                .unwrap_or_else(|damage| report.add(None, None, &damage));
            let mut threads = Vec::new();
            for row in self.catalog().walk(keys::whole(Table::Threads)) {
                match tolerate_damage(row.and_then(|row| Ok((ThreadRecord::decode(&row)?, row))))? {
                    Ok((record, row)) => threads.push((Row { value: Vec::new(), ..row }, record)),
                    Err(damage) => report.add(None, None, &damage),
                }
            }
            for owned in threads.chunk_by(|(_, a), (_, b)| a.owner == b.owner) {
                verify_owner(&self.owner(&owned[0].1.owner)?.partition, owned, report)?;
            }
            // Whatever follows a row's checksum is irrelevant here, so any type will do.
            for table in [Table::Meta, Table::Names] {
                for row in self.catalog().walk(keys::whole(table)) {
                    row?.decode::<()>().unwrap_or_else(|damage| report.add(None, None, &damage));
                }
            }
            Ok(())
        };
        tolerate_damage(whole(&mut report))?
            .unwrap_or_else(|damage| report.add(None, None, &damage));
        Ok(report)
    }
}

fn verify_owner(
    partition: &Partition,
    threads: &[(Row, ThreadRecord)],
    report: &mut Verification,
) -> Result<()> {
    let (catalog, damage_before) = (partition.catalog(), report.damage.len());
    let mut tracer = Tracer::new(partition, Depth::Bytes);
    for (row, record) in threads {
        let thread = partition.store.owner(&record.owner)?.thread(&record.name)?;
        let mut found = 0;
        for row in catalog.walk(keys::checkpoints(record.id, 0..record.last_position + 1)) {
            // The count below then names the thread.
            let Ok(row) = tolerate_damage(row)? else { continue };
            found += 1;
            let verdict = match Checkpoint::decode(&thread, &row) {
                Ok(checkpoint) => tolerate_damage(tracer.values(checkpoint.record.slots.values()))?
                    .unwrap_or_else(Some),
                Err(damage) => Some(damage),
            };
            let Some(damage) = verdict else { continue };
            if catalog.stamp(row.key.clone())?.is_some() {
                report.add(Some(record), Some(keys::checkpoint_id(&row.key)), &damage);
            } else {
                // It was deleted and collected under us, so what the tracer concluded is stale.
                report.bytes += tracer.bytes_read;
                tracer = Tracer::new(partition, Depth::Bytes);
            }
        }
        let versions = catalog.walk(keys::versions(record.id, u32::MAX)).flatten().count();
        let named = tolerate_damage(catalog.stamp(keys::thread_name(record.id)))?
            .is_ok_and(|found| found.is_some());
        let complete = named && (found, versions as u32) == (record.checkpoints, record.versions);
        if !complete && catalog.stamp(row.key.clone())? == Some(row.stamp) {
            report.add(Some(record), None, &Error::damaged("rows of its history are missing"));
        }
        report.threads += 1;
        report.checkpoints += u64::from(found);
    }
    report.bytes += tracer.bytes_read;
    if report.damage.len() > damage_before {
        partition.signal_damage(Batch::new());
    }
    Ok(())
}

impl Verification {
    fn add(
        &mut self,
        thread: Option<&ThreadRecord>,
        checkpoint: Option<CheckpointId>,
        damage: &Error,
    ) {
        let thread = thread.map(|record| (record.owner.clone(), record.name.clone()));
        self.damage.push(Damage { thread, checkpoint, problem: damage.to_string() });
    }
}
