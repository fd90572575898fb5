//! Layer 4 proxying: the TCP and UDP services, whose traffic is relayed to one backend without
//! being read.

pub(crate) mod tcp;
pub(crate) mod udp;
