//! An endpoint is one address, or one DNS name, that a request can be sent to.

use std::{fmt, hash::Hash, net::SocketAddr};

use crate::name::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Endpoint {
    Address(SocketAddr),
    /// An ExternalName, which the proxy resolves.
    Name(Name, u16),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(host, port) => write!(f, "{host}:{port}"),
        }
    }
}
