//! Deserialises a [`Node`] into any serde type, by the API server's rules. Each error and warning
//! names the field that it is about.
//!
//! No message quotes a value, because the value could belong to a Secret.

use std::{fmt, mem};

use serde::de::{
    self, Deserialize, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor,
    value::BorrowedStrDeserializer,
};

use super::{Node, Scalar};
use crate::{FieldPath, nearest};

/// The result of [`decode`].
pub struct Decoded<T> {
    pub value: Result<T, Remark>,
    /// Unknown fields, repeated keys and text that needs quotes.
    pub warnings: Vec<Remark>,
}

/// An error or warning about one field.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub field: FieldPath,
    pub message: String,
    pub help: Option<String>,
}

pub fn decode<'t, T: Deserialize<'t>>(node: Node<'t>) -> Decoded<T> {
    decode_with(node, &mut Tracker::default())
}

/// Like [`decode`], but also returns the paths of the fields that `T` lacks.
pub(crate) fn decode_noting_unknown<'t, T: Deserialize<'t>>(
    node: Node<'t>,
) -> (Decoded<T>, Vec<FieldPath>) {
    let mut tracker = Tracker::default();
    (decode_with(node, &mut tracker), tracker.unknown_fields)
}

/// Like [`decode`], for an object in which a lost field could let in more requests than were meant.
/// It also returns errors: outside `metadata`, each unknown field, repeated key and empty item of a
/// list is one.
pub(crate) fn decode_strictly<'t, T: Deserialize<'t>>(node: Node<'t>) -> (Decoded<T>, Vec<Remark>) {
    let mut tracker = Tracker { is_strict: true, ..Tracker::default() };
    (decode_with(node, &mut tracker), tracker.errors)
}

fn decode_with<'t, T: Deserialize<'t>>(node: Node<'t>, tracker: &mut Tracker<'t>) -> Decoded<T> {
    let value = T::deserialize(Decoder { node, tracker });
    // An error returns without popping the path, so the path still names the field that failed.
    let value = value.map_err(|Failure { message, help }| tracker.remark(message, help));
    Decoded { value, warnings: mem::take(&mut tracker.warnings) }
}

/// Tracks the path of the field that is being decoded, and collects the warnings.
#[derive(Default)]
struct Tracker<'t> {
    parts: Vec<PathPart<'t>>,
    warnings: Vec<Remark>,
    unknown_fields: Vec<FieldPath>,
    is_strict: bool,
    errors: Vec<Remark>,
}

enum PathPart<'t> {
    Field(&'t str),
    Index(usize),
}

impl Tracker<'_> {
    fn path(&self) -> FieldPath {
        self.parts.iter().fold(FieldPath::default(), |path, part| match part {
            PathPart::Field(name) => path.field(*name),
            PathPart::Index(index) => path.index(*index),
        })
    }

    fn remark(&self, message: String, help: Option<String>) -> Remark {
        Remark { field: self.path(), message, help }
    }

    fn warn(&mut self, message: impl Into<String>, help: Option<String>) {
        self.warnings.push(self.remark(message.into(), help));
    }

    fn is_strict_here(&self) -> bool {
        self.is_strict && !matches!(self.parts.first(), Some(PathPart::Field("metadata")))
    }

    fn refuse(&mut self, message: impl Into<String>, help: impl Into<String>) {
        self.errors.push(self.remark(message.into(), Some(help.into())));
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    message: String,
    help: Option<String>,
}

impl de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), help: None }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        match expected.to_string().as_str() {
            "i32" | "u32" | "u16" | "u64" => Self::custom("the number is out of range"),
            expected => Self::custom(format_args!("expected {expected}")),
        }
    }
}

struct Decoder<'t, 'a> {
    node: Node<'t>,
    tracker: &'a mut Tracker<'t>,
}

impl<'t> Decoder<'t, '_> {
    fn mismatch(&self, expected: &str) -> Failure {
        let found = describe(self.node);
        let help = match (expected, self.node.scalar().and(self.node.text()).map(Scalar::resolve)) {
            (INTEGER, Some(Scalar::Integer(_))) | (BOOLEAN, Some(Scalar::Bool(_))) => {
                Some("remove the quotes")
            }
            (LIST, _) => Some("each item of a list starts with \"- \""),
            (TEXT, None) => Some("quote text that holds \": \" or starts with [ or {"),
            _ => None,
        };
        Failure {
            message: format!("expected {expected}, found {found}"),
            help: help.map(Into::into),
        }
    }

    fn mapping<V: Visitor<'t>>(
        self,
        fields: Option<&'static [&'static str]>,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        if !self.node.is_mapping() && !self.node.is_null() {
            return Err(self.mismatch(MAPPING));
        }
        let entries = self.node.entries();
        visitor.visit_map(Entries { entries, value: self.node, fields, tracker: self.tracker })
    }
}

const BOOLEAN: &str = "a boolean";
const INTEGER: &str = "a whole number";
const LIST: &str = "a list";
const MAPPING: &str = "a mapping";
const TEXT: &str = "text";

fn describe(node: Node<'_>) -> &'static str {
    match node.scalar() {
        Some(Scalar::Null) => "nothing",
        Some(Scalar::Bool(_)) => BOOLEAN,
        Some(Scalar::Integer(_) | Scalar::Float(_)) => "a number",
        Some(Scalar::Text(_)) => TEXT,
        None if node.is_mapping() => MAPPING,
        None => LIST,
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
            self.$target(visitor)
        }
    )*};
}

// As in Go, null stands for the zero value of any type.
impl<'t> de::Deserializer<'t> for Decoder<'t, '_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.node.scalar() {
            Some(Scalar::Null) => visitor.visit_unit(),
            Some(Scalar::Bool(value)) => visitor.visit_bool(value),
            Some(Scalar::Integer(value)) => visitor.visit_i64(value),
            Some(Scalar::Float(value)) => visitor.visit_f64(value),
            Some(Scalar::Text(value)) => visitor.visit_borrowed_str(value),
            None if self.node.is_mapping() => self.deserialize_map(visitor),
            None => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.node.scalar() {
            Some(Scalar::Null) => visitor.visit_bool(false),
            Some(Scalar::Bool(value)) => visitor.visit_bool(value),
            _ => Err(self.mismatch(BOOLEAN)),
        }
    }

    fn deserialize_i64<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.node.scalar() {
            Some(Scalar::Null) => visitor.visit_i64(0),
            Some(Scalar::Integer(value)) => visitor.visit_i64(value),
            _ => Err(self.mismatch(INTEGER)),
        }
    }

    fn deserialize_str<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.node.scalar().zip(self.node.text()) {
            None => Err(self.mismatch(TEXT)),
            Some((Scalar::Null, _)) => visitor.visit_borrowed_str(""),
            Some((Scalar::Text(text), _)) => visitor.visit_borrowed_str(text),
            Some((_, text)) => {
                let found = describe(self.node);
                self.tracker.warn(
                    format!("without quotes this is {found}, which the API server would refuse"),
                    Some("it is read as text here; put it in quotes".into()),
                );
                visitor.visit_borrowed_str(text)
            }
        }
    }

    fn deserialize_option<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        if !self.node.is_sequence() && !self.node.is_null() {
            return Err(self.mismatch(LIST));
        }
        visitor.visit_seq(Items { items: self.node.items().enumerate(), tracker: self.tracker })
    }

    fn deserialize_map<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.mapping(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'t>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.mapping(Some(fields), visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'t>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'t>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let variant = self.node.text().ok_or_else(|| self.mismatch(TEXT))?;
        visitor.visit_enum(variant.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'t>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    forward!(deserialize_str: deserialize_string deserialize_identifier);
    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32);
    forward!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    serde::forward_to_deserialize_any! {
        <V: Visitor<'t>> f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
    }
}

struct Items<'t, 'a, I> {
    items: I,
    tracker: &'a mut Tracker<'t>,
}

impl<'t, I: Iterator<Item = (usize, Node<'t>)>> de::SeqAccess<'t> for Items<'t, '_, I> {
    type Error = Failure;

    fn next_element_seed<S: DeserializeSeed<'t>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some((index, node)) = self.items.next() else { return Ok(None) };
        self.tracker.parts.push(PathPart::Index(index));
        if node.is_null() && self.tracker.is_strict_here() {
            self.tracker.refuse("this item is empty", "check the indentation of what follows");
        }
        let item = seed.deserialize(Decoder { node, tracker: self.tracker })?;
        self.tracker.parts.pop();
        Ok(Some(item))
    }
}

struct Entries<'t, 'a, I> {
    entries: I,
    /// The value of the key that was handed out last.
    value: Node<'t>,
    fields: Option<&'static [&'static str]>,
    tracker: &'a mut Tracker<'t>,
}

impl<'t, I: Iterator<Item = (Node<'t>, Node<'t>)>> de::MapAccess<'t> for Entries<'t, '_, I> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'t>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some((key, value)) = self.entries.next() else { return Ok(None) };
        let name = key.text().unwrap_or_default();
        self.value = value;
        self.tracker.parts.push(PathPart::Field(name));
        let is_strict = self.tracker.is_strict_here();
        if key.is_repeated_key() && is_strict {
            self.tracker.refuse("this key is repeated", "write it once, with all of its content");
        } else if key.is_repeated_key() {
            self.tracker.warn("this key is repeated, and only its last value counts", None);
        }
        if let Some(fields) = self.fields.filter(|fields| !fields.contains(&name)) {
            self.tracker.unknown_fields.push(self.tracker.path());
            let help = match nearest(name, fields.iter().copied()) {
                Some(field) => format!("did you mean `{field}`?"),
                None => format!("the fields here are {}", fields.join(", ")),
            };
            match is_strict {
                true => self.tracker.refuse(format!("unknown field {name:?}"), help),
                false => {
                    self.tracker.warn(format!("unknown field {name:?} is ignored"), Some(help))
                }
            }
        }
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'t>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        let value = seed.deserialize(Decoder { node: self.value, tracker: self.tracker })?;
        self.tracker.parts.pop();
        Ok(value)
    }
}
