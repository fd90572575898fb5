//! TCP and UDP services: listeners whose traffic is relayed to one backend without being read.

pub(crate) mod tcp;
pub(crate) mod udp;
