//! What the proxy, the webhook and the other servers of the workspace have in common: an accept
//! loop that survives errors, and a throttle for log messages.

mod accept;
mod throttle;

pub use accept::{AcceptHandler, CONNECTION_LIMIT, accept, serve};
pub use throttle::LogThrottle;
