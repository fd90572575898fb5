//! What an Ingress's annotations ask of each of its routes.

use std::time::Duration;

use http::HeaderValue;
use lodesman_objects::Name;

use crate::{
    release::{Canary, Rules},
    rewrite::Rewrite,
};

/// The defaults that matter are declared with the annotations, not here.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub protocol: BackendProtocol,
    /// In bytes; `None` is unlimited.
    pub body_limit: Option<u64>,
    pub timeouts: Timeouts,
    pub forwarded_prefix: Option<HeaderValue>,
    pub(crate) use_regex: bool,
    pub(crate) rewrite: Option<Rewrite>,
    pub(crate) default_backend: Option<Name>,
    pub(crate) ssl_redirect: bool,
    pub(crate) force_ssl_redirect: bool,
    pub(crate) preserve_trailing_slash: bool,
    pub(crate) rules: Rules,
    pub(crate) canary: Canary,
    /// The guard that cannot be honoured, and so closes the Ingress's routes.
    pub(crate) closed_by: Option<Name>,
    /// Likewise, for a guard that covers whole hosts.
    pub(crate) host_closed_by: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BackendProtocol {
    #[default]
    Http,
    Https,
    Grpc,
    Grpcs,
}

/// `read` and `send` bound the gaps between bytes, not the whole exchange.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub send: Duration,
}

impl Policy {
    pub(crate) fn is_guarded(&self) -> bool {
        self.closed_by.is_some()
    }

    pub(crate) fn has_same_guards(&self, other: &Self) -> bool {
        self.closed_by == other.closed_by
    }
}

impl BackendProtocol {
    pub fn is_secure(self) -> bool {
        matches!(self, Self::Https | Self::Grpcs)
    }

    pub fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs)
    }
}
