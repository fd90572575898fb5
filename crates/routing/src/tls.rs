//! What TLS needs besides a socket: whom to trust, what to offer, and what a handshake showed.

pub(crate) mod names;
pub(crate) mod offer;
mod revocation;
mod session;
pub(crate) mod trust;
pub(crate) mod variable;

pub use offer::Offer;
pub use session::{Session, check_possession};
