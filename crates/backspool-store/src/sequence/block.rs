use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Item;
use crate::chunk::codec::{self, Effort, Encoding};
use crate::{Error, Result, rows};

/// Less than this is left plain: it would shrink little, and is about to be sealed anyway.
const COMPRESS_FROM: usize = 3 << 10;

/// An item with its position in its segment.
pub type Placed = (u64, Item);

/// A row that holds neighbouring items of one segment.
#[derive(Serialize, Deserialize)]
pub struct Block {
    /// One run, until collection cuts dead items out.
    pub positions: Vec<Range<u64>>,
    /// If not, a collector has no need to decompress it.
    pub has_references: bool,
    encoding: Encoding,
    body: Bytes,
}

impl Block {
    pub fn new(placed: &[Placed]) -> Self {
        let runs = placed.chunk_by(|(a, _), (b, _)| a + 1 == *b);
        let positions = runs.map(|run| run[0].0..run[0].0 + run.len() as u64).collect();
        let items: Vec<&Item> = placed.iter().map(|(_, item)| item).collect();
        let has_references = items.iter().any(|item| !item.references().is_empty());
        let plain = rows::encode(&items);
        let (encoding, body) = match plain.len() {
            ..COMPRESS_FROM => (Encoding::Plain, plain),
            _ => {
                let (encoding, stored) = codec::encode(&plain, Effort::Thorough);
                (encoding, stored.into_owned())
            }
        };
        Self { positions, has_references, encoding, body: body.into() }
    }

    pub fn size(&self) -> u64 {
        self.body.len() as u64
    }

    pub fn items(self) -> Result<Vec<Placed>> {
        let plain = codec::decode(self.encoding, self.body);
        let items = plain.as_ref().and_then(Item::decode_all);
        let items = items.ok_or_else(|| Error::damaged("a block of a log cannot be decoded"))?;
        Ok(self.positions.into_iter().flatten().zip(items).collect())
    }
}
