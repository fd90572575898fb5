//! How the proxy speaks to a backend: the protocol, and what its TLS handshake verifies.
//!
//! Each [`Member`](crate::Member) of a route has its own, so one route can mix backends.

use std::{hash::Hash, sync::Arc};

use crate::{
    name::Name,
    tls::{client::TlsClient, profile::TlsProfile},
};

/// The TLS settings of one backend of a route.
#[derive(Debug, Default)]
pub struct BackendTls {
    /// The client for pods. `None` verifies nothing, and shows no certificate.
    pub client: Option<Arc<TlsClient>>,
    /// How a server outside the cluster is verified. With `None` it is treated like a pod.
    pub outside: Option<TlsProfile>,
    /// Nobody has turned verification on or off, so only servers outside the cluster are verified.
    pub is_default: bool,
    /// Every server is verified by this profile and under this name, in place of the above. It is
    /// for settings that need the controller's authorities, which only the proxy has.
    pub named: Option<(TlsProfile, Name)>,
}

/// The protocol that the proxy speaks to a backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BackendProtocol {
    #[default]
    Http,
    Https,
    Grpc,
    Grpcs,
    /// Any HTTP over HTTP/2, without TLS.
    H2c,
    /// Any HTTP over HTTP/2, with TLS.
    H2,
    /// HTTPS for a client that came over TLS, else HTTP.
    Auto,
    /// FastCGI, as php-fpm speaks it.
    Fcgi,
}

impl BackendProtocol {
    pub fn is_secure(self) -> bool {
        matches!(self, Self::Https | Self::Grpcs | Self::H2 | Self::Auto)
    }

    /// The protocol to use for one request. The result is never `Auto`.
    pub(crate) fn for_client(self, is_secure: bool) -> Self {
        match self {
            Self::Auto if is_secure => Self::Https,
            Self::Auto => Self::Http,
            fixed => fixed,
        }
    }

    pub fn is_http2(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs | Self::H2c | Self::H2)
    }

    pub fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs)
    }
}
