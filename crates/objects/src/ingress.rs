//! Ingresses and IngressClasses, validated. They are the input of the route compiler.

use jiff::Timestamp;
use serde::Serialize;

use crate::{Key, Name, PortRef};

/// An Ingress of any API version. Its lists keep the manifest's order, so a diagnostic can name a
/// field by index, as in `spec.rules[2]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Ingress {
    pub key: Key,
    pub uid: Option<Name>,
    pub created: Option<Timestamp>,
    /// Sorted by name. kubectl's `last-applied-configuration` is left out, to save memory.
    pub annotations: Box<[(Name, Name)]>,
    pub class_name: Option<Name>,
    pub default_backend: Option<Backend>,
    pub rules: Box<[IngressRule]>,
    pub tls: Box<[IngressTls]>,
}

impl Ingress {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.iter().find(|(key, _)| &**key == name).map(|(_, value)| &**value)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct IngressRule {
    /// Lower case, perhaps starting with `*.`. Empty matches every host.
    pub host: Name,
    pub paths: Box<[IngressPath]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IngressPath {
    /// Starts with `/`.
    pub path: Name,
    pub path_type: PathType,
    /// `None` for a `resource` backend.
    pub backend: Option<Backend>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum PathType {
    Exact,
    Prefix,
    ImplementationSpecific,
}

/// A port of a Service in the Ingress's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backend {
    pub service: Name,
    pub port: PortRef,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IngressTls {
    /// Lower case.
    pub hosts: Box<[Name]>,
    pub secret: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IngressClass {
    pub key: Key,
    pub controller: Name,
}
