//! The names by which the model refers to things outside it, for logs, metrics and `explain`.

use std::{fmt, hash::Hash, sync::Arc};

use serde::{Serialize, Serializer};

/// Text that is cheap to clone.
pub type Name = Arc<str>;

/// A name within a namespace, such as that of a backend's Service. It prints as `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QualifiedName {
    pub namespace: Name,
    pub name: Name,
}

/// The object that a route was compiled from. It prints as `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    /// The word for the object's kind in messages, such as `HTTPRoute`.
    pub kind: &'static str,
    pub namespace: Name,
    pub name: Name,
}

/// A backend's port, as its route names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Port {
    Number(u16),
    Name(Name),
}

impl Source {
    /// The name for logs and metrics: `NAME` for an Ingress, and otherwise as in `httproute/NAME`.
    pub fn label(&self) -> Name {
        match self.is_ingress() {
            true => self.name.clone(),
            false => format!("{}/{}", self.kind.to_ascii_lowercase(), self.name).into(),
        }
    }

    /// Appends [`Self::label`] without allocating it.
    pub(crate) fn write_label(&self, into: &mut Vec<u8>) {
        if !self.is_ingress() {
            into.extend(self.kind.bytes().map(|byte| byte.to_ascii_lowercase()));
            into.push(b'/');
        }
        into.extend_from_slice(self.name.as_bytes());
    }

    fn is_ingress(&self) -> bool {
        self.kind == "Ingress"
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Serialize for QualifiedName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
