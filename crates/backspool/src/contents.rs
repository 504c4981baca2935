//! What a slot holds, in a form fit to show: the one place that knows which slot is what.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::conversation::slot::{DOCUMENT, IMAGE};
use crate::folder::{FILES, Listed, Listing, RelativePath};
use crate::{Checkpoint, Item, Kind, Result};

/// One slot's contents.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Contents {
    /// A document.
    Text(String),
    /// A list.
    Items(Vec<Shown>),
    /// A folder.
    Files(Vec<Listed>),
}

/// One item of a list.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Shown {
    /// An item that is JSON.
    Json(Box<RawValue>),
    /// One that is other text.
    Text(String),
    /// One that is not text.
    Binary {
        /// Its bytes, in hexadecimal.
        hex: String,
    },
}

impl Contents {
    /// Reads one slot of a thread of this kind.
    pub fn read(kind: Kind, checkpoint: &Checkpoint, slot: &str) -> Result<Self> {
        let sequence = checkpoint.slot(slot);
        match Shape::of(kind, slot) {
            Shape::Text => sequence.text().map(Self::Text),
            Shape::Files => {
                Listing::of(checkpoint).under(&RelativePath::default()).map(Self::Files)
            }
            Shape::Items => sequence
                .iter()
                .map(|item| Ok(Shown::from(&item?)))
                .collect::<Result<_>>()
                .map(Self::Items),
        }
    }

    /// Reads every slot that holds anything.
    pub fn read_all(kind: Kind, checkpoint: &Checkpoint) -> Result<BTreeMap<String, Self>> {
        let read = |slot: &str| Ok((slot.to_owned(), Self::read(kind, checkpoint, slot)?));
        checkpoint.slot_names().map(read).collect()
    }
}

pub(crate) enum Shape {
    Text,
    Files,
    Items,
}

impl Shape {
    pub fn of(kind: Kind, slot: &str) -> Self {
        match (kind, slot) {
            (Kind::Conversation, DOCUMENT | IMAGE) => Self::Text,
            (Kind::Conversation | Kind::Folder, FILES) => Self::Files,
            _ => Self::Items,
        }
    }
}

impl From<&Item> for Shown {
    fn from(item: &Item) -> Self {
        match str::from_utf8(item.bytes()) {
            Ok(text) => {
                serde_json::from_str(text).map_or_else(|_| Self::Text(text.into()), Self::Json)
            }
            Err(_) => Self::Binary { hex: hex::encode(item.bytes()) },
        }
    }
}
