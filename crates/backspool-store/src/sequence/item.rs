use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Value;
use crate::partition::Partition;
use crate::{Blob, Result, Upload};

/// Longer items are kept in chunks, so that blocks and nodes stay small, and so that an image which
/// two slots hold is stored once.
const SPILL_ABOVE: usize = 64 << 10;

/// One element of a slot: opaque bytes, and references that the engine follows.
///
/// ```
/// use backspool_store::Item;
///
/// assert_eq!(Item::from("hello").bytes(), b"hello");
/// let entry = Item::keyed(b"src/lib.rs", b"644");
/// assert_eq!((entry.key(), entry.bytes()), (&b"src/lib.rs"[..], &b"644"[..]));
/// ```
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The key, then the bytes.
    data: Bytes,
    key_len: u32,
    references: Vec<Reference>,
    /// The bytes are in the blob that is the last reference. Callers never see such an item.
    spilled: bool,
}

/// Something that stays stored for as long as an item that refers to it does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reference {
    /// Large content.
    Blob(Blob),
    /// What a slot held at some moment.
    Value(Value),
}

impl Item {
    /// An item with no key and no references.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self { data: bytes.into(), ..Self::default() }
    }

    /// An item for a slot that is sorted by key: see [`Draft::merge`](crate::Draft::merge).
    pub fn keyed(key: &[u8], bytes: &[u8]) -> Self {
        Self { key_len: key.len() as u32, ..Self::new([key, bytes].concat()) }
    }

    /// Adds a reference.
    pub fn referring_to(mut self, reference: impl Into<Reference>) -> Self {
        self.references.reserve_exact(1);
        self.references.push(reference.into());
        self
    }

    /// Its key, or nothing.
    pub fn key(&self) -> &[u8] {
        &self.data[..self.key_len as usize]
    }

    /// Its bytes, without the key.
    pub fn bytes(&self) -> &[u8] {
        &self.data[self.key_len as usize..]
    }

    /// Its references, in the order in which they were added.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// The blobs among its references.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.references.iter().filter_map(|reference| match reference {
            Reference::Blob(blob) => Some(*blob),
            Reference::Value(_) => None,
        })
    }

    /// The slot values among its references.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.references.iter().filter_map(|reference| match reference {
            Reference::Blob(_) => None,
            Reference::Value(value) => Some(value),
        })
    }

    /// Decodes a list of items that keep `encoded` alive, instead of copying their parts of it.
    pub(crate) fn decode_all(encoded: &Bytes) -> Option<Vec<Self>> {
        let borrowed: Vec<(&[u8], u32, Vec<Reference>, bool)> =
            postcard::from_bytes(encoded).ok()?;
        let own = |(data, key_len, references, spilled)| Self {
            data: encoded.slice_ref(data),
            key_len,
            references,
            spilled,
        };
        Some(borrowed.into_iter().map(own).collect())
    }

    /// About how many bytes it takes to store. Trees are cut by it, so it is part of the format.
    pub(crate) fn weight(&self) -> usize {
        self.data.len() + 40 * self.references.len() + 4
    }

    pub(crate) fn spills(&self) -> bool {
        self.bytes().len() > SPILL_ABOVE
    }

    /// The item as it is stored.
    pub(crate) fn spill(self, upload: &Upload) -> Result<Self> {
        if !self.spills() {
            return Ok(self);
        }
        let blob = upload.write(self.bytes())?;
        let data = Bytes::copy_from_slice(self.key());
        Ok(Self { data, spilled: true, ..self }.referring_to(blob))
    }

    /// The item as its writer gave it, with the values that it refers to tied to `holder`'s origin.
    pub(crate) fn unspill(mut self, partition: &Partition, holder: &Value) -> Result<Self> {
        if self.spilled
            && let Some(Reference::Blob(blob)) = self.references.pop()
        {
            let mut data = self.data.to_vec();
            partition.read_blob(&blob, &mut data)?;
            (self.data, self.spilled) = (data.into(), false);
        }
        for reference in &mut self.references {
            if let Reference::Value(value) = reference {
                value.origin = holder.origin;
            }
        }
        Ok(self)
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        // A list that is handed over again is mostly clones of the same items.
        (std::ptr::eq::<[u8]>(&*self.data, &*other.data) || self.data == other.data)
            && (self.key_len, &self.references, self.spilled)
                == (other.key_len, &other.references, other.spilled)
    }
}

impl std::hash::Hash for Item {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.data, &self.references).hash(state);
    }
}

impl From<&str> for Item {
    fn from(text: &str) -> Self {
        Self::from(text.as_bytes())
    }
}

impl From<&[u8]> for Item {
    fn from(bytes: &[u8]) -> Self {
        Self::new(Bytes::copy_from_slice(bytes))
    }
}

impl From<String> for Item {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Vec<u8>> for Item {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl From<Blob> for Reference {
    fn from(blob: Blob) -> Self {
        Self::Blob(blob)
    }
}

impl From<Value> for Reference {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}
