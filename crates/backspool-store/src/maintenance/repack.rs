//! Deletes the packs that no chunk is in, and rewrites those that hold dead chunks.

use std::collections::{HashMap, HashSet};

use crate::catalog::{Batch, Expect, Key, Outcome, Table};
use crate::chunk::pack_writer::PackWriter;
use crate::chunk::{ChunkRecord, Extent, Place};
use crate::packs::{PackId, UploadId};
use crate::{Result, Store, keys};

pub fn collect_packs(store: &Store) -> Result<()> {
    store.check_keeps_packs()?;
    // The order of these three reads is the proof. A pack that is listed had been registered. If it
    // is not registered afterwards, it was published or cancelled, and will never gain a chunk.
    let mut packs = store.packs()?.list()?;
    let uploading = cancel_abandoned_uploads(store)?;
    let mut contents = chunks_by_pack(store)?;
    packs.retain(|(pack, _)| !uploading.contains(&pack.upload));

    // Deleting comes first, since on a full disk it makes room for the rewriting.
    for (pack, _) in packs.iter().filter(|(pack, _)| !contents.contains_key(pack)) {
        store.packs()?.delete(*pack)?;
    }
    for (pack, size) in packs {
        let Some(chunks) = contents.remove(&pack) else { continue };
        if chunks.iter().map(|(_, extent)| u64::from(extent.len)).sum::<u64>() < size {
            rewrite(store, pack, size, chunks)?;
        }
    }
    Ok(())
}

/// Returns the uploads that go on.
fn cancel_abandoned_uploads(store: &Store) -> Result<HashSet<UploadId>> {
    let registered = store.catalog().walk(keys::uploads()).collect::<Result<Vec<_>>>()?;
    let leased: HashSet<UploadId> = store.packs()?.leased()?.into_iter().collect();
    let alive: HashSet<Key> = leased.iter().map(|&upload| keys::upload(upload)).collect();
    let mut batch = Batch { frees_space: true, ..Batch::new() };
    registered
        .into_iter()
        .filter(|row| !alive.contains(&row.key))
        .for_each(|row| batch.delete(row.key));
    store.catalog().try_apply(batch)?;
    Ok(leased)
}

fn chunks_by_pack(store: &Store) -> Result<HashMap<PackId, Vec<(Key, Extent)>>> {
    let mut contents: HashMap<PackId, Vec<_>> = HashMap::new();
    for row in store.catalog().walk(keys::whole(Table::Chunks)) {
        let row = row?;
        // A row that cannot be read keeps no pack: its chunk is out of reach either way.
        if let Some(extent) = row.decode::<ChunkRecord>().ok().and_then(|record| record.extent()) {
            contents.entry(extent.pack).or_default().push((row.key, extent));
        }
    }
    Ok(contents)
}

/// Stored bytes are copied as they are, so a damaged chunk stays recognisably damaged.
fn rewrite(store: &Store, old: PackId, size: u64, mut chunks: Vec<(Key, Extent)>) -> Result<()> {
    let Some(bytes) = store.packs()?.read(old, 0..size)? else { return Ok(()) };
    chunks.retain(|(_, extent)| extent.end() <= size);
    chunks.sort_unstable_by_key(|(_, extent)| *extent);
    let mut writer = PackWriter::new(store);
    let (mut packed, mut moves) = (Vec::new(), Vec::new());
    for (_, extent) in &chunks {
        let pack = PackId { upload: writer.id, number: 0 };
        moves.push(Extent { pack, offset: packed.len() as u32, len: extent.len });
        packed.extend_from_slice(&bytes[extent.range()]);
    }
    writer.write(0, &packed)?;

    let moved = store.retry(|| {
        let mut batch = Batch::new();
        writer.publish(&mut batch);
        let rows = store.catalog().get_each(chunks.iter().map(|(key, _)| key.clone()))?;
        for ((row, (_, from)), to) in rows.into_iter().zip(&chunks).zip(&moves) {
            let Some(row) = row else { continue };
            let record: ChunkRecord = row.decode()?;
            if record.extent() == Some(*from) {
                batch.expect(row.key.clone(), Expect::Stamped(row.stamp));
                batch.put(row.key, &ChunkRecord { place: Place::Packed(*to), ..record });
            }
        }
        Ok(match store.catalog().apply(batch.into())? {
            Outcome::Applied => Some(true),
            // A writer has stamped one of the chunks since it was read.
            Outcome::Refused(key) if key.table == Table::Chunks => None,
            Outcome::Refused(_) => Some(false),
        })
    })?;
    if moved { store.packs()?.delete(old) } else { Ok(()) }
}
