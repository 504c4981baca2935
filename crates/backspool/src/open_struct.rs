//! Structs that keep the members which they do not know.

/// Declares a struct that is a JSON object, with an `extra` field for unknown members.
///
/// `#[serde(flatten)]` would do the same by buffering, which rounds large numbers. Every field may
/// be absent on input; those under `optional` are also left out of the output while at their default.
macro_rules! open_struct {
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* $key:literal $field:ident: $type:ty,)*
        } optional {
            $($(#[$opt_doc:meta])* $opt_key:literal $opt_field:ident: $opt_type:ty,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, utoipa::ToSchema)]
        pub struct $name {
            $($(#[$doc])* #[serde(rename = $key, default)] pub $field: $type,)*
            $(
                $(#[$opt_doc])*
                #[serde(rename = $opt_key, default, skip_serializing_if = "crate::open_struct::is_default")]
                pub $opt_field: $opt_type,
            )*
            /// Any other members, exactly as they came.
            #[serde(flatten)]
            #[schema(value_type = std::collections::HashMap<String, crate::Json>)]
            pub extra: crate::Members,
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Visitor;
                impl<'de> serde::de::Visitor<'de> for Visitor {
                    type Value = $name;

                    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                        out.write_str("an object")
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                        let mut value = $name::default();
                        while let Some(key) = map.next_key::<String>()? {
                            match key.as_str() {
                                $($key => value.$field = map.next_value::<Option<_>>()?.unwrap_or_default(),)*
                                $($opt_key => value.$opt_field = map.next_value()?,)*
                                _ => drop(value.extra.insert(key, map.next_value()?)),
                            }
                        }
                        Ok(value)
                    }
                }
                deserializer.deserialize_map(Visitor)
            }
        }
    };
}

pub(crate) use open_struct;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
