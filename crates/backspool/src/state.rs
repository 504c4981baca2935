//! A plain state: named JSON values, each in a slot of its own, with lists shared item by item.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Checkpoint, Draft, Item, Json, Result, json};

/// The slot that lists the names in order, each with its form.
const LAYOUT: &str = ".layout";

/// One value of a state.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// A list: each item's JSON.
    List(Vec<Item>),
    /// A string, as it is.
    Text(String),
    /// Any other JSON.
    Whole(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    List,
    Text,
    Whole,
}

/// Makes `fields` the whole state of a draft.
pub fn write(draft: &mut Draft, fields: &[(String, Field)]) -> Result<()> {
    draft.clear_all()?;
    let mut layout = Vec::new();
    for (name, field) in fields {
        let slot = slot_for(name);
        let form = match field {
            Field::List(items) => draft.set(&slot, items.iter().cloned()).map(|()| Form::List),
            Field::Text(text) => draft.set_bytes(&slot, text.as_bytes()).map(|()| Form::Text),
            Field::Whole(json) => draft.set_bytes(&slot, json).map(|()| Form::Whole),
        };
        layout.push((name, form?));
    }
    draft.set(LAYOUT, [json::write(&layout)?])
}

/// The state that [`write()`] gave a checkpoint. `None` if it has another kind of state.
pub fn read(checkpoint: &Checkpoint) -> Result<Option<Vec<(String, Field)>>> {
    let field = |(name, form): (String, Form)| {
        let slot = checkpoint.slot(&slot_for(&name));
        let field = match form {
            Form::List => Field::List(slot.read(..)?),
            Form::Text => Field::Text(slot.text()?),
            Form::Whole => Field::Whole(slot.bytes()?),
        };
        Ok((name, field))
    };
    layout(checkpoint)?.map(|layout| layout.into_iter().map(field).collect()).transpose()
}

pub(crate) fn form_of(checkpoint: &Checkpoint, slot: &str) -> Result<Option<Form>> {
    let named = layout(checkpoint)?.into_iter().flatten().find(|(name, _)| slot_for(name) == slot);
    Ok(named.map(|(_, form)| form))
}

/// A user's name for a value, quoted if it could not be a slot's or would be a special one's.
pub(crate) fn slot_for(name: &str) -> Cow<'_, str> {
    let is_plain =
        !name.is_empty() && !name.starts_with(['@', '.', '"']) && !name.contains(char::is_control);
    if is_plain { name.into() } else { format!("{name:?}").into() }
}

fn layout(checkpoint: &Checkpoint) -> Result<Option<Vec<(String, Form)>>> {
    checkpoint.slot(LAYOUT).get(0)?.as_ref().map(json::read).transpose()
}

impl Field {
    /// All of it, as one JSON value.
    pub fn to_json(&self) -> Cow<'_, [u8]> {
        match self {
            Self::List(items) => {
                [&b"["[..], &items.iter().map(Item::bytes).collect::<Vec<_>>().join(&b','), b"]"]
                    .concat()
                    .into()
            }
            Self::Text(text) => Json::of(text).as_str().as_bytes().to_vec().into(),
            Self::Whole(json) => json.into(),
        }
    }
}
