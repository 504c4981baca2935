//! How much of a store one thread takes.

use super::trace::{Depth, Tracer};
use crate::checkpoint::CheckpointRecord;
use crate::chunk::ChunkRecord;
use crate::rows::PAGE;
use crate::{Result, Thread, keys};

impl Thread {
    /// About how many stored bytes its checkpoints hold. What it shares with another thread counts
    /// for both. It takes a walk through the whole history.
    pub fn stored_size(&self) -> Result<u64> {
        let (partition, id) = (self.partition(), self.info()?.newest.thread);
        let (mut tracer, mut size) = (Tracer::new(partition, Depth::Structure), 0);
        for row in partition.catalog().walk(keys::checkpoints(id, 0..u32::MAX)) {
            let row = row?;
            size += row.value.len() as u64;
            tracer.values(row.decode::<CheckpointRecord>()?.slots.values())?;
        }
        for ids in tracer.chunks().chunks(PAGE) {
            let rows = partition
                .catalog()
                .get_each(ids.iter().map(|&id| keys::chunk(partition.scope, id)))?;
            for row in rows.into_iter().flatten() {
                let packed = row.decode::<ChunkRecord>()?.extent().map_or(0, |extent| extent.len);
                size += row.value.len() as u64 + u64::from(packed);
            }
        }
        Ok(size + tracer.block_bytes())
    }
}
