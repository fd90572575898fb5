//! Layer 4 proxying: the TCP and UDP services, and a Gateway's TLS, TCP and UDP routes. Their
//! traffic is relayed to a backend without being read.

pub(crate) mod record;
pub(crate) mod routes;
pub(crate) mod tcp;
pub(crate) mod udp;
