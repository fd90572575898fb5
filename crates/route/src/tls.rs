//! What TLS needs besides a socket: whom to trust, what to offer, and what a handshake showed.

pub mod certificate;
pub mod client;
mod names;
pub mod offer;
pub mod pem;
pub mod profile;
mod revocation;
pub(crate) mod session;
pub mod trust;
pub(crate) mod variable;
pub(crate) mod x509;
