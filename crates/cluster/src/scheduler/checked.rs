//! Decodes a watched object, and notes the fields that its type lacks.
//!
//! Every pod passes through here, so there is no second pass, and nothing is allocated unless a
//! field is unknown. The path is kept on the stack, and a field is known to be unknown when the type
//! asks to skip its value.

use std::{borrow::Cow, cell::RefCell, fmt};

use lodesman_objects::{
    Convert, FieldPath,
    convert::{FieldRef, Watched},
};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor, value::StrDeserializer},
};

use super::newer_server::warn_of_unknown_fields;

#[derive(Clone, Debug)]
pub(super) struct Checked<T> {
    pub value: T,
    /// The paths start at `value`.
    pub unknown_fields: Vec<FieldPath>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(inner: D) -> Result<Self, D::Error> {
        let unknown = RefCell::default();
        let value = T::deserialize(Tracked { inner, at: &FieldRef::Root, unknown: &unknown })?;
        Ok(Self { value, unknown_fields: unknown.into_inner() })
    }
}

impl<K: Convert> From<Checked<K>> for Watched<K> {
    fn from(Checked { value, unknown_fields }: Checked<K>) -> Self {
        warn_of_unknown_fields(K::KIND, &unknown_fields);
        Self { object: value, unknown_fields }
    }
}

/// One of serde's deserializers, visitors or seeds, with the path of the value that it works on.
struct Tracked<'a, T> {
    inner: T,
    at: &'a FieldRef<'a>,
    unknown: &'a RefCell<Vec<FieldPath>>,
}

impl<'a, T> Tracked<'a, T> {
    /// Takes out the inner part, and hands the path on to `next`.
    fn pass_to<U>(self, next: U) -> (T, Tracked<'a, U>) {
        (self.inner, Tracked { inner: next, at: self.at, unknown: self.unknown })
    }
}

/// Passes on the methods for values that are not looked into: scalars, and maps such as labels.
macro_rules! untracked {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* v: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($name,)* v)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Tracked<'_, D> {
    type Error = D::Error;

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.unknown.borrow_mut().push((*self.at).into());
        self.inner.deserialize_ignored_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let (inner, visitor) = self.pass_to(visitor);
        inner.deserialize_option(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let (inner, visitor) = self.pass_to(visitor);
        inner.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let (inner, visitor) = self.pass_to(visitor);
        inner.deserialize_struct(name, fields, visitor)
    }

    untracked! {
        deserialize_any() deserialize_bool() deserialize_char() deserialize_unit()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_f32()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_f64()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_identifier() deserialize_map() deserialize_tuple(length: usize)
        deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Tracked<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_none<E: de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        let (inner, deserializer) = self.pass_to(deserializer);
        inner.visit_some(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        let (inner, items) = self.pass_to(items);
        inner.visit_seq(Items { items, index: 0 })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<V::Value, A::Error> {
        let (inner, fields) = self.pass_to(fields);
        inner.visit_map(Fields { fields, name: Cow::Borrowed("") })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Tracked<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        let (inner, deserializer) = self.pass_to(deserializer);
        inner.deserialize(deserializer)
    }
}

struct Items<'a, A> {
    items: Tracked<'a, A>,
    index: usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let (at, unknown) = (&FieldRef::Index(self.items.at, self.index), self.items.unknown);
        self.index += 1;
        self.items.inner.next_element_seed(Tracked { inner: seed, at, unknown })
    }
}

struct Fields<'a, 'de, A> {
    fields: Tracked<'a, A>,
    /// The name that was read last.
    name: Cow<'de, str>,
}

/// Borrows from the JSON text, unless the name has an escape.
#[derive(Deserialize)]
#[serde(transparent)]
struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Fields<'_, 'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(FieldName(name)) = self.fields.inner.next_key()? else { return Ok(None) };
        self.name = name;
        seed.deserialize(StrDeserializer::new(&self.name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let (at, unknown) = (&self.fields.at.field(&self.name), self.fields.unknown);
        self.fields.inner.next_value_seed(Tracked { inner: seed, at, unknown })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::PodSpec;

    use super::*;

    #[test]
    fn unknown_fields_are_noted_with_their_paths_and_the_rest_decodes_as_before() {
        let text = r#"{
            "nodeSelector": {"any": "key"}, "affinity": null, "n\u0065w": {"inner": [1]},
            "tolerations": [{"key": "a"}, {"k\u0065y": "b", "when": 1}],
            "containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}, "burst": {}},
                            "readinessProbe": {"tcpSocket": {"port": 80}}}]
        }"#;
        let checked: Checked<PodSpec> = serde_json::from_str(text).unwrap();
        assert_eq!(checked.value, serde_json::from_str(text).unwrap());
        let paths = Vec::from_iter(checked.unknown_fields.iter().map(ToString::to_string));
        assert_eq!(paths, ["new", "tolerations[1].when", "containers[0].resources.burst"]);
    }
}
