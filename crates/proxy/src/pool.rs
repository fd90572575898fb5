//! Keeps connections to backends open for reuse. Each worker has its own pools, so they need no
//! locks. `upstream` takes connections from them and puts them back.

pub(crate) mod grpc;
mod http1;
mod signed_in;

use lodesman_route::Endpoint;

pub(crate) use self::{
    grpc::GrpcPool,
    http1::{BackendConnection, Pool},
    signed_in::SignedIn,
};

/// Says which requests a connection can carry: its endpoint, and the id of its TLS settings.
pub(crate) type PoolKey = (Endpoint, Option<u64>);
