//! ReferenceGrants and BackendTLSPolicies, with which the owner of a namespace says who may use its
//! objects, and how.

use super::{Meta, Reference};
use crate::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct ReferenceGrant {
    pub meta: Meta,
    pub from: Box<[GrantFrom]>,
    pub to: Box<[GrantTo]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GrantFrom {
    pub group: Name,
    pub kind: Name,
    pub namespace: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GrantTo {
    pub group: Name,
    pub kind: Name,
    /// `None` grants every object of the kind.
    pub name: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackendTlsPolicy {
    pub meta: Meta,
    /// Each target, with its `sectionName`, which is the name of a Service's port.
    pub targets: Box<[(Reference, Option<Name>)]>,
    pub authorities: Box<[Reference]>,
    /// `wellKnownCACertificates`.
    pub well_known: Option<Name>,
    pub hostname: Name,
    pub alt_names: Box<[AltName]>,
    /// The keys of `options`.
    pub options: Box<[Name]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AltName {
    Hostname(Name),
    Uri(Name),
}
