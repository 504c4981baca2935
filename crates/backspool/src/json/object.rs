use std::borrow::Cow;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, schema::AdditionalProperties};

use super::{check_nesting, invalid};
use crate::{Error, Item, Result};

/// A JSON object, kept as the text that it came as: key order, unknown fields and numbers of any
/// size all survive.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct JsonObject(Box<RawValue>);

/// A [`JsonObject`] that is still part of the text that it was parsed from.
#[derive(Clone, Copy, Debug)]
pub struct JsonObjectRef<'a>(&'a RawValue);

impl JsonObject {
    /// Writes out any value that serialises as an object.
    pub fn encode(value: &impl Serialize) -> Result<Self> {
        Self::check(serde_json::value::to_raw_value(value).map_err(|error| invalid(&error))?)
    }

    /// Reads it as a `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.as_str()).map_err(|error| invalid(&error))
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// A struct of ours around objects that were checked when stored, so it may nest a little deeper.
    pub(crate) fn wrap(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a struct of JSON values serialises"))
    }

    pub(crate) fn from_item(item: &Item) -> Result<Self> {
        let raw = serde_json::from_slice(item.bytes());
        raw.map(Self).map_err(|_| Error::invalid("an item of a conversation is not JSON"))
    }

    fn check(raw: Box<RawValue>) -> Result<Self> {
        JsonObjectRef::check(&raw)?;
        Ok(Self(raw))
    }
}

impl<'a> JsonObjectRef<'a> {
    fn check(raw: &'a RawValue) -> Result<Self> {
        if !raw.get().starts_with('{') {
            return Err(Error::invalid("expected a JSON object"));
        }
        check_nesting(raw.get().as_bytes()).map(|()| Self(raw))
    }
}

impl<'a> From<&'a JsonObject> for JsonObjectRef<'a> {
    fn from(object: &'a JsonObject) -> Self {
        Self(&object.0)
    }
}

impl From<&JsonObjectRef<'_>> for Item {
    fn from(object: &JsonObjectRef) -> Self {
        object.0.get().into()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonObjectRef<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::check(Deserialize::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl FromStr for JsonObject {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| invalid(&error))
    }
}

impl PartialEq for JsonObject {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl From<&JsonObject> for Item {
    fn from(object: &JsonObject) -> Self {
        object.as_str().into()
    }
}

impl<'de> Deserialize<'de> for JsonObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::check(Deserialize::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl utoipa::PartialSchema for JsonObject {
    fn schema() -> RefOr<Schema> {
        let anything = Some(AdditionalProperties::FreeForm(true));
        let description = Some("Any JSON object. It comes back exactly as it was sent.");
        ObjectBuilder::new().additional_properties(anything).description(description).into()
    }
}

impl utoipa::ToSchema for JsonObject {
    fn name() -> Cow<'static, str> {
        "JsonObject".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_NESTING;

    #[test]
    fn nesting_is_limited_but_brackets_in_strings_and_in_rows_are_not() {
        let nested =
            |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
        assert!(nested(MAX_NESTING).parse::<JsonObject>().is_ok());
        assert!(nested(MAX_NESTING + 1).parse::<JsonObject>().is_err());
        assert!(nested(1_000_000).parse::<JsonObject>().is_err());
        let flat = format!(r#"{{"a":"\"{}","b":[{}0]}}"#, "[".repeat(500), "[],".repeat(500));
        assert_eq!(flat.parse::<JsonObject>().unwrap().as_str(), flat);
    }
}
