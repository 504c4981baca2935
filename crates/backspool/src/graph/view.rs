//! A graph's channels as JSON, for people. No class is looked up, and nothing is decrypted.

use std::collections::BTreeMap;

use rmpv::Value as Packed;
use serde_json::{Map, Value, json};

use super::envelope::Form;
use super::transcript::without_id;
use super::{GraphCheckpoint, Held, Payload};
use crate::state::slot_for;
use crate::{Checkpoint, Item, MAX_NESTING, Result};

/// LangGraph's MessagePack extensions: an array, and a delta channel's whole value.
const NUMPY: i8 = 6;
const SNAPSHOT: i8 = 7;

/// Each channel of the user's, as items of JSON: a list's own, or else one. A delta channel is shown
/// as its last snapshot followed by what was written since, since only the graph has its reducer.
pub fn channels(checkpoint: &Checkpoint) -> Result<BTreeMap<String, Vec<Item>>> {
    Ok(channel_ends(checkpoint, usize::MAX)?
        .into_iter()
        .map(|(name, (_, items))| (name, items))
        .collect())
}

/// [`channels`], but only the last `most` items of each, with how many come before those.
pub fn channel_ends(
    checkpoint: &Checkpoint,
    most: usize,
) -> Result<BTreeMap<String, (usize, Vec<Item>)>> {
    let graph = GraphCheckpoint::of(checkpoint)?;
    let (mut channels, mut deltas) = (BTreeMap::new(), Vec::new());
    let is_routing = |name: &str| name.starts_with("branch:to:") || name.starts_with("join:");
    for (name, place) in graph.envelope.channels.iter().filter(|(name, _)| !is_routing(name)) {
        let slot = checkpoint.slot(&slot_for(name));
        let skipped = slot.len().saturating_sub(most);
        let values = match &place.form {
            Form::Transcript { .. } => (
                skipped,
                slot.read(skipped..)?.iter().map(|item| readable(&without_id(item))).collect(),
            ),
            Form::List => (skipped, spread(&Payload::List(slot.read(skipped..)?))),
            _ => match graph.value(name)? {
                Some(Held::Value(payload)) => (0, spread(&payload)),
                _ => {
                    deltas.extend(place.is_delta.then(|| name.clone()));
                    continue;
                }
            },
        };
        channels.insert(name.clone(), values);
    }
    for (name, history) in graph.delta_histories(&deltas)? {
        let seed = history
            .seed
            .into_iter()
            .filter_map(|seed| if let Held::Value(seed) = seed { Some(seed) } else { None });
        let payloads = seed.chain(history.writes.into_iter().map(|write| write.value));
        channels.insert(name, (0, payloads.flat_map(|payload| spread(&payload)).collect()));
    }
    let end = |(skipped, values): (usize, Vec<Value>)| {
        let more = values.len().saturating_sub(most);
        (skipped + more, values[more..].iter().map(|value| value.to_string().into()).collect())
    };
    Ok(channels.into_iter().map(|(name, values)| (name, end(values))).collect())
}

/// The last item of the channel `messages`, if that is a plain list.
pub fn last_message(checkpoint: &Checkpoint) -> Result<Option<Item>> {
    let slot = checkpoint.slot("messages");
    let last = slot.get(slot.len().saturating_sub(1))?.map(|item| readable(&without_id(&item)));
    Ok(last.filter(|last| last.get("role").is_some()).map(|last| last.to_string().into()))
}

fn spread(payload: &Payload) -> Vec<Value> {
    match payload {
        Payload::List(items) => items.iter().map(readable).collect(),
        Payload::Whole(item) => match readable(item) {
            Value::Array(values) => values,
            value => vec![value],
        },
    }
}

/// The empty tag is MessagePack's.
fn readable(item: &Item) -> Value {
    let decoded = match item.key() {
        b"" => unpack(item.bytes(), 0),
        b"null" => Some(Value::Null),
        b"json" => serde_json::from_slice(item.bytes()).ok(),
        _ => None,
    };
    decoded.unwrap_or_else(|| {
        format!("({} bytes of {})", item.bytes().len(), String::from_utf8_lossy(item.key())).into()
    })
}

fn unpack(mut bytes: &[u8], depth: usize) -> Option<Value> {
    Some(convert(rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_NESTING).ok()?, depth))
}

fn convert(packed: Packed, depth: usize) -> Value {
    let inner = |packed| convert(packed, depth + 1);
    match packed {
        _ if depth >= MAX_NESTING => "…".into(),
        Packed::Nil => Value::Null,
        Packed::Boolean(value) => value.into(),
        Packed::Integer(number) => {
            number.as_i64().map_or_else(|| number.as_u64().into(), Into::into)
        }
        Packed::F32(number) => number.into(),
        Packed::F64(number) => number.into(),
        Packed::String(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        Packed::Binary(bytes) => format!("({} bytes)", bytes.len()).into(),
        Packed::Array(values) => values.into_iter().map(inner).collect(),
        Packed::Map(pairs) => {
            let name = |key: Packed| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            pairs.into_iter().map(|(key, value)| (name(key), inner(value))).collect()
        }
        Packed::Ext(code, bytes) => match (code, unpack(&bytes, depth + 1).unwrap_or_default()) {
            (NUMPY, array) => {
                format!("(an array of {} {})", array[1], array[0].as_str().unwrap_or("")).into()
            }
            // The others are a module, a class, and what it is made from.
            (code, Value::Array(mut parts)) if code != SNAPSHOT && parts.len() >= 3 => {
                let is_message = parts[0]
                    .as_str()
                    .is_some_and(|module| module.starts_with("langchain_core.messages"));
                match parts.swap_remove(2) {
                    Value::Object(fields) if is_message => message(fields),
                    contents => contents,
                }
            }
            (_, value) => value,
        },
    }
}

/// In OpenAI's shape, which is how conversations are shown.
fn message(mut fields: Map<String, Value>) -> Value {
    let kind = fields.shift_remove("type").unwrap_or_default();
    let role = match kind.as_str().unwrap_or("").to_lowercase().trim_end_matches("messagechunk") {
        "human" => "user".to_owned(),
        "ai" => "assistant".to_owned(),
        other => other.to_owned(),
    };
    fields.retain(|name, value| {
        name == "content" || ![json!(null), json!([]), json!({})].contains(value)
    });
    for call in fields.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        *call = json!({"id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}});
    }
    [("role".to_owned(), role.into())].into_iter().chain(fields).collect()
}
