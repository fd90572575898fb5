//! Says what is wrong with an object, and in which field.
//!
//! `check`, the webhook, Events and logs all show the same [`Diagnostic`]s. A
//! [`Report`](crate::Report) adds the place in a file.

use std::fmt;

use serde::Serialize;

use crate::{Name, ObjectRef};

/// A finding about a field of an object. It knows nothing of files, so it serves clusters too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    pub object: ObjectRef,
    pub field: FieldPath,
    /// Line and column inside the field's text, counted in characters from 1.
    pub within: Option<(u32, u32)>,
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    pub reason: Reason,
}

/// Why a diagnostic was raised, for code that treats some causes specially. Code must look here,
/// never at the message, so that messages can be reworded freely.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// The field names an object that does not exist, perhaps because it is yet to be created.
    Missing(Box<ObjectRef>),
    /// The field has no effect, and has none in the program that Lodesman replaces either.
    IgnoredUpstreamToo,
    /// The object is accepted, but some requests fail because of this field.
    FailsRequests,
    /// The program that Lodesman replaces acts on the field, and here it has no effect.
    NotHonoured,
    /// A cause that no code needs to tell apart.
    Other,
}

impl Diagnostic {
    pub fn new(
        severity: Severity,
        object: ObjectRef,
        field: FieldPath,
        message: impl Into<String>,
    ) -> Self {
        let message = message.into();
        Self { object, field, within: None, severity, message, help: None, reason: Reason::Other }
    }
}

/// One line, for logs and Events.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.object)?;
        match self.within {
            Some((line, column)) => write!(f, "{}, line {line}, column {column}: ", self.field)?,
            None if self.field.segments().is_empty() => {}
            None => write!(f, "{}: ", self.field)?,
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Nothing is wrong, but the behaviour differs from what upstream does.
    Note,
    Warning,
    Error,
}

/// The way from an object's root to one of its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Segment>);

/// One part of a [`FieldPath`]. `spec.rules[0]` has three.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Field(Name),
    Index(usize),
}

impl FieldPath {
    pub fn root(name: impl Into<Name>) -> Self {
        Self::default().field(name)
    }

    pub fn annotation(name: impl Into<Name>) -> Self {
        Self::root("metadata").field("annotations").field(name)
    }

    #[must_use]
    pub fn field(mut self, name: impl Into<Name>) -> Self {
        self.0.push(Segment::Field(name.into()));
        self
    }

    #[must_use]
    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Segment::Index(index));
        self
    }

    #[must_use]
    pub fn join(mut self, rest: &[Segment]) -> Self {
        self.0.extend_from_slice(rest);
        self
    }

    /// What the paths of a field have in common across all items of a list.
    #[must_use]
    pub fn without_indexes(&self) -> Self {
        Self(self.0.iter().filter(|it| matches!(it, Segment::Field(_))).cloned().collect())
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Field(name) if !name.chars().all(|c| c.is_ascii_alphanumeric()) => {
                    write!(f, "[{}]", name.escape_debug())?;
                }
                Segment::Field(name) if position == 0 => f.write_str(name)?,
                Segment::Field(name) => write!(f, ".{name}")?,
            }
        }
        Ok(())
    }
}
