//! The five kinds of routes, in one shape. A kind leaves empty what it does not have.

use std::time::Duration;

use super::{Meta, Reference};
use crate::{Kind, Name};

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// HTTPRoute, GRPCRoute, TLSRoute, TCPRoute or UDPRoute.
    pub kind: Kind,
    pub meta: Meta,
    /// Sorted by name. kubectl's `last-applied-configuration` is left out, to save memory.
    pub annotations: Box<[(Name, Name)]>,
    pub parents: Box<[ParentRef]>,
    pub hostnames: Box<[Name]>,
    pub rules: Box<[Rule]>,
    /// The experimental `useDefaultGateways` asks for Gateways that the route does not name.
    pub uses_default_gateways: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ParentRef {
    pub target: Reference,
    pub section: Option<Name>,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub name: Option<Name>,
    /// As written. A rule without any matches every request.
    pub matches: Box<[Match]>,
    pub filters: Box<[Filter]>,
    pub backends: Box<[BackendRef]>,
    /// `timeouts.request` and `timeouts.backendRequest`. Zero turns a timeout off.
    pub request_timeout: Option<Duration>,
    pub backend_timeout: Option<Duration>,
    pub retry: Option<Box<Retry>>,
    /// The experimental `sessionPersistence` is set.
    pub has_session_persistence: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub path: PathMatch,
    pub method: Option<Name>,
    pub headers: Box<[ValueMatch]>,
    pub query: Box<[ValueMatch]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PathMatch {
    Exact(Name),
    Prefix(Name),
    Regex(Name),
    /// The `method` of a GRPCRoute's match. What is `None` matches anything.
    Grpc {
        service: Option<Name>,
        method: Option<Name>,
        is_regex: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValueMatch {
    pub name: Name,
    pub value: Name,
    pub is_regex: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackendRef {
    pub target: Reference,
    pub port: Option<u16>,
    pub weight: u32,
    pub filters: Box<[Filter]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub codes: Box<[u16]>,
    /// How often a request is sent again after its first try.
    pub attempts: Option<u32>,
    pub backoff: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    RequestHeaders(HeaderModifier),
    ResponseHeaders(HeaderModifier),
    Redirect(Redirect),
    Rewrite {
        hostname: Option<Name>,
        path: Option<PathModifier>,
    },
    /// Copies `numerator` in every `denominator` requests.
    Mirror {
        target: Reference,
        port: Option<u16>,
        numerator: u32,
        denominator: u32,
    },
    Cors(Cors),
    Extension(Reference),
    /// A type that Lodesman does not know, such as the experimental `ExternalAuth`.
    Unknown(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeaderModifier {
    pub set: Box<[(Name, Name)]>,
    pub add: Box<[(Name, Name)]>,
    pub remove: Box<[Name]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Redirect {
    pub scheme: Option<Name>,
    pub hostname: Option<Name>,
    pub port: Option<u16>,
    pub path: Option<PathModifier>,
    pub status: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PathModifier {
    Full(Name),
    Prefix(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cors {
    pub origins: Box<[Name]>,
    pub methods: Box<[Name]>,
    pub headers: Box<[Name]>,
    pub exposed: Box<[Name]>,
    pub allows_credentials: bool,
    /// In seconds.
    pub max_age: u32,
}
