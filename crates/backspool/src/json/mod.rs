//! Users' JSON, kept as the text that it came as.

mod object;
mod value;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::object::{JsonObject, JsonObjectRef};
pub use self::value::Json;
use crate::{Error, Item, Result};

/// How deep arrays and objects may nest in stored JSON. Common parsers stop at 128, and replies
/// wrap what is stored in a few levels more.
pub const MAX_NESTING: usize = 100;

/// The members of a JSON object, in order.
pub type Members = indexmap::IndexMap<String, Json>;

/// The bytes of an item.
pub(crate) fn write(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(value).map_err(|error| invalid(&error))?;
    check_nesting(&json).map(|()| json)
}

pub(crate) fn read<T: DeserializeOwned>(item: &Item) -> Result<T> {
    serde_json::from_slice(item.bytes())
        .map_err(|_| Error::invalid("an item does not have the shape of its slot"))
}

/// Reads one type's JSON as another.
pub(crate) fn convert<T: DeserializeOwned>(value: &impl Serialize) -> Result<T> {
    serde_json::from_slice(&write(value)?).map_err(|error| invalid(&error))
}

/// `base`, with the members of `changes` in place of its own.
pub(crate) fn merged<T: Serialize + DeserializeOwned>(
    base: &T,
    changes: &impl Serialize,
) -> Result<T> {
    let mut members: Members = convert(base)?;
    members.extend(convert::<Members>(changes)?);
    convert(&members)
}

fn invalid(error: &serde_json::Error) -> Error {
    Error::invalid(error.to_string())
}

/// `json` is known to be well formed.
fn check_nesting(json: &[u8]) -> Result<()> {
    // Counting brackets runs at the speed of memory, and settles nearly every case.
    if memchr::memchr2_iter(b'[', b'{', json).nth(MAX_NESTING).is_none() {
        return Ok(());
    }
    let (mut depth, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
        if depth > MAX_NESTING {
            return Err(Error::invalid(format!(
                "JSON nests deeper than the limit of {MAX_NESTING}"
            )));
        }
    }
    Ok(())
}
