use std::borrow::Cow;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::openapi::schema::SchemaType;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema};

use crate::{Error, Result};

/// Any JSON value, exactly as it was written. The default is absent, which is not the same as `null`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Json(Option<Box<RawValue>>);

impl Json {
    /// Writes a value out. One that JSON cannot express is absent.
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).ok())
    }

    /// Reads it as a `T`, if it is one.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0.as_ref()?.get()).ok()
    }

    /// Its JSON.
    pub fn as_str(&self) -> &str {
        self.0.as_ref().map_or("null", |raw| raw.get())
    }

    /// A string's own text, nothing for `null`, and for anything else its JSON.
    pub fn to_text(&self) -> String {
        match self.as_str() {
            "null" => String::new(),
            // By way of bytes, since JavaScript may have cut a character in half.
            json if json.starts_with('"') => {
                let bytes = serde_json::from_str::<serde_bytes::ByteBuf>(json).unwrap_or_default();
                String::from_utf8(bytes.into_vec()).unwrap_or_else(|halved| {
                    String::from_utf8_lossy(halved.as_bytes()).into_owned()
                })
            }
            json => json.to_owned(),
        }
    }

    /// A hash that is the same however the value is spaced, ordered or escaped.
    pub(crate) fn fingerprint(&self) -> u32 {
        let text = match self.decode::<serde_json::Value>() {
            Some(mut value) => {
                value.sort_all_objects();
                value.to_string()
            }
            // It has half a character, or a number that is out of range.
            None => self.as_str().split_ascii_whitespace().collect(),
        };
        xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
    }

    /// Whether it was not given at all.
    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it is `null` or absent.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        (self.is_absent(), self.as_str()) == (other.is_absent(), other.as_str())
    }
}

impl FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| super::invalid(&error))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(Some).map(Self)
    }
}

impl utoipa::PartialSchema for Json {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(SchemaType::AnyValue)
            .description(Some("Any JSON value."))
            .into()
    }
}

impl utoipa::ToSchema for Json {
    fn name() -> Cow<'static, str> {
        "Json".into()
    }
}
