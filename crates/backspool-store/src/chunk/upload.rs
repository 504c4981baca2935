use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::codec::{self, Effort, Encoding};
use super::pack_writer::{self, PackWriter};
use super::{ChunkRecord, Extent, Place};
use crate::catalog::{Batch, Expect, Row, Write};
use crate::id::{ChunkId, Scope};
use crate::packs::{PackId, UploadId};
use crate::partition::Partition;
use crate::{Error, Result, keys, parallel, rows};

/// A pack is closed once it is this large.
const PACK_SIZE: usize = 16 << 20;

/// Up to this much goes in the catalog, where it costs no file of its own.
const INLINE_LIMIT: usize = 192 << 10;

/// Large content on its way into a store.
///
/// Writing is the slow part of a large save, so it happens here, outside any transaction and from
/// as many threads as you like. Nothing is visible until [`Thread::commit_upload`] publishes it.
/// It holds at most two packs in memory.
///
/// [`Thread::commit_upload`]: crate::Thread::commit_upload
pub struct Upload {
    pub(crate) partition: Partition,
    discards: bool,
    staging: Mutex<Staging>,
    /// An error, once a pack has failed to be written: chunks in it are then lost for good.
    writer: Mutex<Result<PackWriter>>,
    /// The last pack's memory, for the next but one: fresh pages cost more than filling them.
    spare: Mutex<Vec<u8>>,
}

struct Staging {
    chunks: HashMap<ChunkId, Staged>,
    filling: PackId,
    /// How many pack numbers have been given out.
    numbers: u32,
    buffer: Vec<u8>,
    pack_sizes: HashMap<PackId, Option<u64>>,
    /// The registrations of the uploads that it has taken over.
    others: Vec<UploadId>,
}

enum Staged {
    /// The store has it already.
    Reused,
    New(Encoding, Extent),
    /// Another process has written it.
    Given(ChunkRecord),
}

/// What one upload tells another, which is to publish it.
#[derive(Serialize, Deserialize)]
struct Receipt {
    scope: Scope,
    registration: Option<UploadId>,
    /// `None` is a chunk that is reused.
    chunks: Vec<(ChunkId, Option<ChunkRecord>)>,
}

impl Staging {
    fn next_pack(&mut self) -> PackId {
        self.numbers += 1;
        PackId { number: self.numbers - 1, ..self.filling }
    }
}

impl Upload {
    pub(crate) fn new(partition: &Partition) -> Self {
        let writer = PackWriter::new(&partition.store);
        let staging = Staging {
            chunks: HashMap::new(),
            filling: PackId { upload: writer.id, number: 0 },
            numbers: 1,
            buffer: Vec::new(),
            pack_sizes: HashMap::new(),
            others: Vec::new(),
        };
        Self {
            partition: partition.clone(),
            discards: false,
            staging: staging.into(),
            writer: Ok(writer).into(),
            spare: Mutex::default(),
        }
    }

    /// An upload that stores nothing. The blobs that it gives are good only for comparing.
    pub fn discarding(self) -> Self {
        Self { discards: true, ..self }
    }

    pub(crate) fn adds_chunks(&self) -> bool {
        self.staging.lock().chunks.values().any(|staged| !matches!(staged, Staged::Reused))
    }

    pub(crate) fn has(&self, id: ChunkId) -> bool {
        self.staging.lock().chunks.contains_key(&id)
    }

    /// Makes sure that the store will have each of these chunks once the upload is published.
    pub(crate) fn stage(&self, chunks: &[(ChunkId, &[u8])]) -> Result<()> {
        if self.discards {
            return Ok(());
        }
        let ids: Vec<ChunkId> = chunks.iter().map(|(id, _)| *id).collect();
        let missing: Vec<_> = self.reuse(&ids)?.into_iter().map(|index| chunks[index]).collect();
        let bytes = missing.iter().map(|(_, plain)| plain.len()).sum();
        let added = parallel::map(&missing, bytes, |(id, plain)| {
            let (encoding, stored) = codec::encode(plain, Effort::Quick);
            self.add(*id, encoding, &stored)
        });
        added.into_iter().collect()
    }

    /// Claims those chunks that the store holds in good order, and returns the indexes of the rest.
    pub(crate) fn reuse(&self, ids: &[ChunkId]) -> Result<Vec<usize>> {
        let unknown: Vec<usize> = {
            let staging = self.staging.lock();
            (0..ids.len()).filter(|&index| !staging.chunks.contains_key(&ids[index])).collect()
        };
        let keys = unknown.iter().map(|&index| keys::chunk(self.partition.scope, ids[index]));
        let rows = self.partition.catalog().get_each(keys)?;
        let mut missing = Vec::new();
        for (index, row) in unknown.into_iter().zip(rows) {
            match row {
                Some(row) if self.is_sound(&row)? => {
                    self.staging.lock().chunks.entry(ids[index]).or_insert(Staged::Reused);
                }
                _ => missing.push(index),
            }
        }
        Ok(missing)
    }

    fn is_sound(&self, row: &Row) -> Result<bool> {
        let Ok(record @ ChunkRecord { suspect: false, .. }) = row.decode() else {
            return Ok(false);
        };
        let Some(extent) = record.extent() else { return Ok(true) };
        let size = match self.staging.lock().pack_sizes.entry(extent.pack) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => *unknown.insert(self.partition.packs()?.size(extent.pack)?),
        };
        Ok(size.is_some_and(|size| size >= extent.end()))
    }

    fn add(&self, id: ChunkId, encoding: Encoding, stored: &[u8]) -> Result<()> {
        let mut staging = self.staging.lock();
        let Staging { chunks, filling, buffer, .. } = &mut *staging;
        if let Entry::Vacant(entry) = chunks.entry(id) {
            let (offset, len) = (buffer.len() as u32, stored.len() as u32);
            entry.insert(Staged::New(encoding, Extent { pack: *filling, offset, len }));
            buffer.extend_from_slice(stored);
        }
        if buffer.len() >= PACK_SIZE { self.close_pack(staging) } else { Ok(()) }
    }

    /// Takes in chunks that lie end to end in `bytes`, each with its length there. Any number of
    /// threads can be writing such packs at once.
    pub(super) fn add_pack(
        &self,
        bytes: &[u8],
        chunks: &[(ChunkId, Encoding, usize)],
    ) -> Result<()> {
        let mut offset = 0;
        let mut placed = chunks.iter().map(|&(id, encoding, len)| {
            offset += len;
            (id, encoding, offset - len..offset)
        });
        if bytes.len() <= INLINE_LIMIT {
            return placed
                .try_for_each(|(id, encoding, range)| self.add(id, encoding, &bytes[range]));
        }
        let pack = self.staging.lock().next_pack();
        self.writer.lock().as_mut().map_err(|error| error.clone())?.register()?;
        self.partition.packs()?.put(pack, bytes)?;
        let mut staging = self.staging.lock();
        for (id, encoding, range) in placed {
            let extent = Extent { pack, offset: range.start as u32, len: range.len() as u32 };
            staging.chunks.entry(id).or_insert(Staged::New(encoding, extent));
        }
        Ok(())
    }

    /// Takes the writer before releasing the staging area: other threads fill the next pack
    /// meanwhile, but none can start a third.
    fn close_pack(&self, mut staging: MutexGuard<Staging>) -> Result<()> {
        let mut writer = self.writer.lock();
        let (number, mut full) = (staging.filling.number, self.spare.lock());
        full.clear();
        std::mem::swap(&mut *full, &mut staging.buffer);
        staging.filling = staging.next_pack();
        drop(staging);
        let written = writer.as_mut().map_err(|error| error.clone())?.write(number, &full);
        written.inspect_err(|error| *writer = Err(error.clone()))
    }

    /// Takes chunks from another store as they are stored there. Returns the bytes that it lacked.
    pub(crate) fn fetch_from(&self, source: &Partition, ids: &[ChunkId]) -> Result<u64> {
        let mut sent = 0;
        for ids in ids.chunks(1024) {
            let missing: Vec<ChunkId> =
                self.reuse(ids)?.into_iter().map(|index| ids[index]).collect();
            for missing in missing.chunks(64) {
                crate::process::check_interrupt()?;
                for (id, (encoding, stored)) in missing.iter().zip(source.stored_chunks(missing)?) {
                    self.add(*id, encoding, &stored)?;
                    sent += stored.len() as u64;
                }
            }
        }
        Ok(sent)
    }

    /// Describes it for an upload in another process to [take over](Self::take_over). Keep this one
    /// until that is published, or a collector will take it for abandoned.
    pub fn hand_over(&self) -> Result<Vec<u8>> {
        let chunks = self.finish()?;
        let registration = self.writer.lock().as_ref().map_err(Error::clone)?.registration();
        Ok(rows::encode(&Receipt { scope: self.partition.scope, registration, chunks }))
    }

    /// Makes another process's upload part of this one, so that one commit publishes both.
    pub fn take_over(&self, receipt: &[u8]) -> Result<()> {
        let receipt = postcard::from_bytes(receipt)
            .ok()
            .filter(|receipt: &Receipt| receipt.scope == self.partition.scope);
        let Receipt { registration, chunks, .. } =
            receipt.ok_or_else(|| Error::invalid("that is not an upload of this owner's"))?;
        let mut staging = self.staging.lock();
        staging.others.extend(registration);
        for (id, record) in chunks {
            staging.chunks.entry(id).or_insert(record.map_or(Staged::Reused, Staged::Given));
        }
        Ok(())
    }

    /// Adds to `batch` all that makes the chunks visible. Each reused chunk is stamped, which tells
    /// a collector that it is no longer garbage.
    pub(crate) fn publish(&self, batch: &mut Batch) -> Result<()> {
        let chunks = self.finish()?;
        self.writer.lock().as_ref().map_err(Error::clone)?.publish(batch);
        self.staging
            .lock()
            .others
            .iter()
            .for_each(|&other| pack_writer::end_registration(other, batch));
        for (id, record) in chunks {
            let key = keys::chunk(self.partition.scope, id);
            match record {
                Some(record) => batch.put(key, &record),
                None => {
                    batch.expect(key.clone(), Expect::Present);
                    batch.writes.push(Write::Touch(key));
                }
            }
        }
        Ok(())
    }

    /// Writes what is still in memory, and gives each chunk with its new row, if it needs one.
    fn finish(&self) -> Result<Vec<(ChunkId, Option<ChunkRecord>)>> {
        let staging = self.staging.lock();
        if staging.buffer.len() > INLINE_LIMIT {
            self.close_pack(staging)?;
        } else {
            drop(staging);
        }
        let staging = self.staging.lock();
        let record = |staged: &Staged| match *staged {
            Staged::Reused => None,
            Staged::Given(ref record) => Some(record.clone()),
            Staged::New(encoding, extent) => {
                let place = match extent.pack == staging.filling {
                    true => Place::Inline(Bytes::copy_from_slice(&staging.buffer[extent.range()])),
                    false => Place::Packed(extent),
                };
                Some(ChunkRecord { encoding, place, suspect: false })
            }
        };
        let mut chunks: Vec<_> =
            staging.chunks.iter().map(|(&id, staged)| (id, record(staged))).collect();
        // In key order, so that the catalog visits each page of its index once.
        chunks.sort_unstable_by_key(|(id, _)| *id);
        Ok(chunks)
    }
}
