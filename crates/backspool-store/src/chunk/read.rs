//! Reading chunks back, each checked against its name.

use bytes::Bytes;

use super::{ChunkRecord, Extent, Place, codec};
use crate::catalog::{Batch, Expect, Row};
use crate::error::tolerate_damage;
use crate::id::ChunkId;
use crate::partition::Partition;
use crate::{Error, Result, keys, parallel};

/// A chunk's row, with the stored bytes that it points to unless their pack has gone.
struct Fetched {
    row: Row,
    record: ChunkRecord,
    stored: Option<Bytes>,
}

impl Partition {
    pub(crate) fn read_chunks(&self, ids: &[ChunkId]) -> Result<Vec<Bytes>> {
        self.try_chunks(ids)?.into_iter().collect()
    }

    /// Reads what can be read. The inner errors are all damage.
    pub(crate) fn try_chunks(&self, ids: &[ChunkId]) -> Result<Vec<Result<Bytes>>> {
        self.check_chunks(ids, |_, plain| plain)
    }

    /// Chunks as they are stored, once they have been checked.
    pub(super) fn stored_chunks(&self, ids: &[ChunkId]) -> Result<Vec<(codec::Encoding, Bytes)>> {
        let stored = |fetched: &Fetched, _| {
            (fetched.record.encoding, fetched.stored.clone().unwrap_or_default())
        };
        self.check_chunks(ids, stored)?.into_iter().collect()
    }

    fn check_chunks<T: Send>(
        &self,
        ids: &[ChunkId],
        keep: impl Fn(&Fetched, Bytes) -> T + Sync,
    ) -> Result<Vec<Result<T>>> {
        let mut fetched = self.fetch(ids)?;
        for (&id, slot) in ids.iter().zip(&mut fetched) {
            // A collector may have moved the chunk to another pack since its row was read.
            while let Ok(Fetched { record, stored: None, .. }) = slot {
                let before = record.extent();
                *slot = self.fetch(&[id])?.remove(0);
                if slot.as_ref().is_ok_and(|again| again.record.extent() == before) {
                    break;
                }
            }
        }
        let work: Vec<_> = ids.iter().zip(&fetched).collect();
        let bytes = fetched.iter().flatten().flat_map(|one| &one.stored).map(Bytes::len).sum();
        let chunks = parallel::map(&work, bytes, |(id, fetched)| {
            let fetched = fetched.as_ref().map_err(Error::clone)?;
            Ok(keep(fetched, fetched.decode(**id)?))
        });
        let failed = fetched.into_iter().zip(&chunks).filter(|(_, chunk)| chunk.is_err());
        self.mark_suspect(failed.filter_map(|(fetched, _)| fetched.ok()));
        Ok(chunks)
    }

    /// Reads a chunk straight to its place. `stored` is memory to use on the way.
    pub(super) fn read_chunk_into(
        &self,
        id: ChunkId,
        stored: &mut Vec<u8>,
        plain: &mut [u8],
    ) -> Result<()> {
        let record = self
            .catalog()
            .get(keys::chunk(self.scope, id))?
            .and_then(|row| row.decode::<ChunkRecord>().ok());
        if let Some(ChunkRecord { encoding, place: Place::Packed(extent), .. }) = record {
            stored.resize(stored.len().max(extent.len as usize), 0);
            let stored = &mut stored[..extent.len as usize];
            if self.packs()?.read_into(extent.pack, extent.offset.into(), stored)?
                && codec::decode_into(encoding, stored, plain).is_some()
                && (encoding.checks_itself() || ChunkId::of(plain) == id)
            {
                return Ok(());
            }
        }
        // It is small, or has been moved, or is damaged: the usual way deals with each.
        let bytes = self.read_chunks(&[id])?.remove(0);
        codec::decode_into(codec::Encoding::Plain, &bytes, plain)
            .ok_or_else(|| Error::invalid("a chunk does not fit the place that it is read to"))
    }

    fn fetch(&self, ids: &[ChunkId]) -> Result<Vec<Result<Fetched>>> {
        let rows = self.catalog().get_each(ids.iter().map(|&id| keys::chunk(self.scope, id)));
        let rows = match tolerate_damage(rows)? {
            Ok(rows) => rows,
            Err(damage) => return Ok(ids.iter().map(|_| Err(damage.clone())).collect()),
        };
        let open = |(id, row): (&ChunkId, Option<Row>)| {
            let row = row.ok_or_else(|| Error::damaged(format!("chunk {id:?} is missing")))?;
            let record: ChunkRecord = row.decode()?;
            let stored = match &record.place {
                Place::Inline(bytes) => Some(bytes.clone()),
                Place::Packed(_) => None,
            };
            Ok(Fetched { row, record, stored })
        };
        let mut fetched: Vec<Result<Fetched>> = ids.iter().zip(rows).map(open).collect();
        let mut packed: Vec<(Extent, &mut Option<Bytes>)> = (fetched.iter_mut().flatten())
            .filter_map(|one| Some((one.record.extent()?, &mut one.stored)))
            .collect();
        packed.sort_unstable_by_key(|(extent, _)| *extent);
        let adjacent = |a: Extent, b: Extent| a.pack == b.pack && a.end() >= b.offset.into();
        for run in packed.chunk_by_mut(|(a, _), (b, _)| adjacent(*a, *b)) {
            let (first, last) = (run[0].0, run[run.len() - 1].0);
            let read = self.packs()?.read(first.pack, first.offset.into()..last.end())?;
            let Some(bytes) = read.map(Bytes::from) else { continue };
            for (extent, stored) in run {
                let within = Extent { offset: extent.offset - first.offset, ..*extent };
                **stored = Some(bytes.slice(within.range()));
            }
        }
        Ok(fetched)
    }

    /// The row keeps its place, so the chunk is readable again if its pack is put back.
    fn mark_suspect(&self, failed: impl Iterator<Item = Fetched>) {
        let mut batch = Batch::new();
        let mut seen = std::collections::HashSet::new();
        for Fetched { row, record, .. } in failed {
            if !record.suspect && seen.insert(row.key.clone()) {
                batch.expect(row.key.clone(), Expect::Stamped(row.stamp));
                batch.put(row.key, &ChunkRecord { suspect: true, ..record });
            }
        }
        if !batch.writes.is_empty() {
            self.signal_damage(batch);
        }
    }
}

impl Fetched {
    fn decode(&self, id: ChunkId) -> Result<Bytes> {
        let plain =
            self.stored.clone().and_then(|bytes| codec::decode(self.record.encoding, bytes));
        plain.filter(|plain| ChunkId::of(plain) == id).ok_or_else(|| {
            Error::damaged(match (self.record.extent(), &self.stored) {
                (Some(Extent { pack, .. }), None) => format!("pack {pack} is missing or cut short"),
                (Some(Extent { pack, .. }), _) => format!("pack {pack} fails a checksum"),
                (None, _) => format!("chunk {id:?} fails its checksum"),
            })
        })
    }
}
