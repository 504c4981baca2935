//! Gigabytes from the caller's buffers and back into them, cut where the caller says.
//!
//! Each worker takes a piece through every stage while it is in that core's cache, and writes packs
//! of its own: it fills one while the last is on its way to the disk.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use std::thread::{Scope, ScopedJoinHandle};

use memmap2::MmapMut;
use parking_lot::Mutex;

use super::blob::chunks_of;
use super::codec::{self, Encoding};
use super::{Blob, Upload};
use crate::id::ChunkId;
use crate::partition::Partition;
use crate::sequence::tree::Nodes;
use crate::{Checkpoint, Error, Result, process};

/// The most bytes in a piece.
pub const MAX_PIECE: usize = 1 << 20;

/// A worker writes a pack once it has this much.
const PACK_SIZE: usize = 7 << 20;

/// Enough to outrun a disk. Each has two packs in memory.
const MAX_WORKERS: usize = 10;

/// Less than this is not worth another thread.
const BYTES_A_WORKER: usize = 2 << 20;

/// What one chunk is made from.
pub struct Piece<'a> {
    /// Its bytes are these, end to end.
    pub parts: Vec<&'a [u8]>,
    /// The bytes of each float, if it is little-endian floats.
    pub float_width: Option<usize>,
}

/// Where one chunk is read to: the same lengths as the [`Piece`] that it was made from.
pub type Destination<'a> = Vec<&'a mut [u8]>;

/// Memory that the system backs with huge pages where it can. It is aligned for direct writes.
pub fn large_buffer(len: usize) -> Result<MmapMut> {
    let buffer = MmapMut::map_anon(len.max(1))?;
    // Neither is needed, so neither can fail. A fork would make each page be copied at its next write.
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::DontFork] {
        buffer.advise(advice).ok();
    }
    Ok(buffer)
}

/// One worker's pack in the making.
struct Filling<'s, 'u> {
    upload: &'u Upload,
    scope: &'s Scope<'s, 'u>,
    /// The last pack's write, which gives its buffer back.
    writing: Option<ScopedJoinHandle<'s, Result<MmapMut>>>,
    buffer: MmapMut,
    chunks: Vec<(ChunkId, Encoding, usize)>,
    len: usize,
    gathered: Vec<u8>,
}

impl Upload {
    /// Stores each list of pieces as a blob. Only [`Checkpoint::read_pieces`] is quick to read one,
    /// and it equals another blob only if that was cut in the same way.
    pub fn write_pieces(&self, blobs: &[Vec<Piece>]) -> Result<Vec<Blob>> {
        let len = |piece: &Piece| piece.parts.iter().map(|part| part.len()).sum::<usize>();
        let mut stored: Vec<Vec<Blob>> = blobs
            .iter()
            .map(|pieces| vec![Blob::of_chunk(ChunkId([0; 32]), 0); pieces.len()])
            .collect();
        if blobs
            .iter()
            .any(|pieces| pieces.is_empty() || pieces.iter().any(|piece| len(piece) > MAX_PIECE))
        {
            return Err(Error::invalid(format!(
                "a blob needs pieces, of at most {MAX_PIECE} bytes each"
            )));
        }
        let work = blobs.iter().flatten().zip(stored.iter_mut().flatten());
        share(work, blobs.iter().flatten().map(len).sum(), |next| {
            std::thread::scope(|scope| {
                let mut filling = Filling {
                    upload: self,
                    scope,
                    writing: None,
                    buffer: large_buffer(PACK_SIZE + MAX_PIECE)?,
                    chunks: Vec::new(),
                    len: 0,
                    gathered: Vec::new(),
                };
                while let Some((piece, blob)) = next()? {
                    *blob = Blob::of_chunk(filling.add(piece)?, len(piece));
                }
                self.add_pack(&filling.buffer[..filling.len], &filling.chunks)?;
                filling.written().map(drop)
            })
        })?;
        stored.into_iter().map(|pieces| self.join(pieces)).collect()
    }
}

impl Filling<'_, '_> {
    fn add(&mut self, piece: &Piece) -> Result<ChunkId> {
        let plain = match piece.parts[..] {
            [only] => only,
            _ => {
                self.gathered.clear();
                piece.parts.iter().for_each(|part| self.gathered.extend_from_slice(part));
                &self.gathered
            }
        };
        let id = ChunkId::of(plain);
        if self.chunks.iter().rev().take(8).all(|(known, ..)| *known != id)
            && !self.upload.reuse(&[id])?.is_empty()
        {
            let (encoding, len) =
                codec::encode_into(plain, piece.float_width, &mut self.buffer[self.len..]);
            self.chunks.push((id, encoding, len));
            self.len += len;
        }
        if self.len >= PACK_SIZE { self.flush().map(|()| id) } else { Ok(id) }
    }

    fn flush(&mut self) -> Result<()> {
        let empty = self.written()?.map_or_else(|| large_buffer(self.buffer.len()), Ok)?;
        let (upload, full) = (self.upload, std::mem::replace(&mut self.buffer, empty));
        let (len, chunks) = (std::mem::take(&mut self.len), std::mem::take(&mut self.chunks));
        let write = move || upload.add_pack(&full[..len], &chunks).map(|()| full);
        self.writing = Some(self.scope.spawn(write));
        Ok(())
    }

    fn written(&mut self) -> Result<Option<MmapMut>> {
        self.writing.take().map(|write| write.join().expect("a write does not panic")).transpose()
    }
}

impl Checkpoint {
    /// Reads blobs that [`Upload::write_pieces`] stored, checking each chunk. After a
    /// failure the destinations may hold anything.
    pub fn read_pieces(&self, blobs: Vec<(Blob, Vec<Destination>)>) -> Result<()> {
        self.reading("content", |partition| {
            let (mut work, mut nodes, bytes) = (
                Vec::new(),
                Nodes::new(partition),
                blobs.iter().map(|(blob, _)| blob.size() as usize).sum(),
            );
            for (blob, destinations) in blobs {
                let ids = chunks_of(&mut nodes, &blob)?;
                let room: usize = destinations.iter().flatten().map(|part| part.len()).sum();
                if (ids.len(), blob.size()) != (destinations.len(), room as u64) {
                    return Err(Error::invalid("a blob does not fit the place that it is read to"));
                }
                work.extend(ids.into_iter().zip(destinations));
            }
            share(work.into_iter(), bytes, |next| {
                let (mut stored, mut gathered) = (Vec::new(), Vec::new());
                while let Some((id, destination)) = next()? {
                    scatter(partition, id, destination, &mut stored, &mut gathered)?;
                }
                Ok(())
            })
        })
    }
}

fn scatter(
    partition: &Partition,
    id: ChunkId,
    mut destination: Destination,
    stored: &mut Vec<u8>,
    gathered: &mut Vec<u8>,
) -> Result<()> {
    if let [only] = &mut destination[..] {
        return partition.read_chunk_into(id, stored, only);
    }
    gathered.resize(destination.iter().map(|part| part.len()).sum(), 0);
    partition.read_chunk_into(id, stored, gathered)?;
    let mut rest = &gathered[..];
    destination
        .into_iter()
        .for_each(|part| part.copy_from_slice(rest.split_off(..part.len()).unwrap_or_default()));
    Ok(())
}

/// Runs workers, this thread among them, until they have taken all the `work` or one has failed.
fn share<T>(
    work: impl Iterator<Item = T> + Send,
    bytes: usize,
    worker: impl Fn(&dyn Fn() -> Result<Option<T>>) -> Result<()> + Sync,
) -> Result<()> {
    let (work, has_failed) = (Mutex::new(work), AtomicBool::new(false));
    let next = || {
        process::check_interrupt()
            .map(|()| work.lock().next().filter(|_| !has_failed.load(Relaxed)))
    };
    let run = || worker(&next).inspect_err(|_| has_failed.store(true, Relaxed));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..(2 * cores).min(MAX_WORKERS).min(bytes / BYTES_A_WORKER))
            .map(|_| scope.spawn(run))
            .collect();
        others
            .into_iter()
            .fold(run(), |result, other| result.and(other.join().expect("a worker does not panic")))
    })
}
