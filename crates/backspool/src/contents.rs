//! What a slot holds, in a form fit to show: the one place that knows which slot is what.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::conversation::slot::{
    CHANGED_FILES, COMPACTION, DECISIONS, DOCUMENT, IMAGE, MESSAGES, NOTES, STEPS, TODOS,
};
use crate::conversation::{Message, Todo, Transcript};
use crate::folder::{FILES, Listed, Listing, RelativePath};
use crate::graph::view;
use crate::state::{self, Form};
use crate::training::evolution::{GenerationStats, Packed};
use crate::training::slot::{HISTORY, STATE, TENSORS};
use crate::training::{SavedState, TensorInfo};
use crate::{Checkpoint, Item, Json, Kind, Result};

/// One slot's contents.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Contents {
    /// A document.
    Text(String),
    /// A list.
    Items(Vec<Shown>),
    /// Messages, with their steps.
    Messages(Vec<Message>),
    /// Todos.
    Todos(Vec<Todo>),
    /// Notes, or a compaction.
    Object(Json),
    /// One value of a plain state.
    Value(Json),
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
        if kind == Kind::Graph {
            return Ok(Self::items(&view::channels(checkpoint)?.remove(slot).unwrap_or_default()));
        }
        let sequence = checkpoint.slot(slot);
        match Shape::of(kind, checkpoint, slot)? {
            Shape::Json => Ok(Self::Value(sequence.text()?.parse()?)),
            Shape::Text => sequence.text().map(Self::Text),
            Shape::Tensors => {
                let line = |(name, info, size): (&str, &TensorInfo, u64)| {
                    json!({"name": name, "dtype": info.dtype, "shape": info.shape, "size": size})
                        .to_string()
                        .into()
                };
                Ok(Self::items(
                    &SavedState::at(checkpoint)?.tensors().map(line).collect::<Vec<_>>(),
                ))
            }
            Shape::History => Ok(Self::items(&history_rows(&sequence)?)),
            Shape::Messages => Transcript::at(checkpoint).all_messages().map(Self::Messages),
            Shape::Todos => Transcript::at(checkpoint).todos().map(Self::Todos),
            Shape::Notes => Ok(Self::Object(Json::of(&Transcript::at(checkpoint).notes()?))),
            Shape::Compaction => {
                Ok(Self::Object(Json::of(&Transcript::at(checkpoint).compaction()?)))
            }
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

    /// Reads every slot that holds anything. A conversation always has `messages`, `todos` and
    /// `document`; its steps are in its messages, and its decisions in its notes.
    pub fn read_all(kind: Kind, checkpoint: Option<&Checkpoint>) -> Result<BTreeMap<String, Self>> {
        let mut slots = BTreeMap::new();
        if kind == Kind::Conversation {
            let empty = [
                (MESSAGES, Self::Messages(vec![])),
                (TODOS, Self::Todos(vec![])),
                (DOCUMENT, Self::Text("".into())),
            ];
            slots.extend(empty.map(|(slot, contents)| (slot.to_owned(), contents)));
        }
        let Some(checkpoint) = checkpoint else { return Ok(slots) };
        if kind == Kind::Graph {
            return Ok(view::channels(checkpoint)?
                .into_iter()
                .map(|(name, items)| (name, Self::items(&items)))
                .collect());
        }
        for slot in checkpoint.slot_names() {
            match (kind, slot) {
                (Kind::Conversation, STEPS | DECISIONS) => None,
                _ if is_private(slot) => None,
                (Kind::Conversation, CHANGED_FILES) => slots.insert(
                    slot.into(),
                    Self::Items(
                        Transcript::at(checkpoint)
                            .changed_files()?
                            .into_iter()
                            .map(Shown::Text)
                            .collect(),
                    ),
                ),
                _ => slots.insert(slot.into(), Self::read(kind, checkpoint, slot)?),
            };
        }
        Ok(slots)
    }

    /// Reads every slot, but of a list only the last `most` items, with how many come before those.
    pub fn read_ends(
        kind: Kind,
        checkpoint: &Checkpoint,
        most: usize,
    ) -> Result<BTreeMap<String, (usize, Self)>> {
        if kind == Kind::Graph {
            let ends = view::channel_ends(checkpoint, most)?.into_iter();
            return Ok(ends
                .map(|(name, (skipped, items))| (name, (skipped, Self::items(&items))))
                .collect());
        }
        let read = |name: &str| {
            let (slot, shape) = (checkpoint.slot(name), Shape::of(kind, checkpoint, name)?);
            let skipped = slot.len().saturating_sub(most);
            Ok((
                name.to_owned(),
                match shape {
                    Shape::Items => (skipped, Self::items(&slot.read(skipped..)?)),
                    _ => (0, Self::read(kind, checkpoint, name)?),
                },
            ))
        };
        checkpoint.slot_names().filter(|name| !is_private(name)).map(read).collect()
    }

    /// Whether there is nothing in it.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::Items(items) => items.is_empty(),
            Self::Messages(messages) => messages.is_empty(),
            Self::Todos(todos) => todos.is_empty(),
            Self::Object(json) => json.is_null() || json.as_str() == "{}",
            Self::Value(_) => false,
            Self::Files(files) => files.is_empty(),
        }
    }

    fn items(items: &[Item]) -> Self {
        Self::Items(items.iter().map(Shown::from).collect())
    }
}

/// The figures that each row of a genetic algorithm's history begins with.
pub(crate) fn history_rows(history: &crate::Sequence) -> Result<Vec<Item>> {
    let figures = |item: &Item| {
        let row = GenerationStats(Packed(item.bytes().to_vec()));
        let fitness = row.fitness().map(|(name, value)| (name, json!(value)));
        serde_json::Value::from_iter(
            [("generation", json!(row.generation()))].into_iter().chain(fitness),
        )
        .to_string()
        .into()
    };
    Ok(history.read(..)?.iter().map(figures).collect())
}

/// A slot whose name starts with a dot is its writer's own business. It is shown only by name.
pub(crate) fn is_private(slot: &str) -> bool {
    slot.starts_with('.')
}

pub(crate) enum Shape {
    Text,
    /// One value, cut anywhere.
    Json,
    Tensors,
    History,
    Files,
    Messages,
    Todos,
    Notes,
    Compaction,
    Items,
}

impl Shape {
    pub fn of(kind: Kind, checkpoint: &Checkpoint, slot: &str) -> Result<Self> {
        Ok(match (kind, slot) {
            (Kind::Plain, _) => match state::form_of(checkpoint, slot)? {
                Some(Form::Text) => Self::Text,
                Some(Form::Whole) => Self::Json,
                _ => Self::Items,
            },
            (Kind::Run, STATE) => Self::Json,
            (Kind::Run, TENSORS) => Self::Tensors,
            (Kind::Run, HISTORY) => Self::History,
            (Kind::Conversation, DOCUMENT | IMAGE) => Self::Text,
            (Kind::Conversation | Kind::Folder, FILES) => Self::Files,
            (Kind::Conversation, MESSAGES) => Self::Messages,
            (Kind::Conversation, TODOS) => Self::Todos,
            (Kind::Conversation, NOTES) => Self::Notes,
            (Kind::Conversation, COMPACTION) => Self::Compaction,
            _ => Self::Items,
        })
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
