//! What the proxy, the webhook and the other servers of the workspace have in common: an accept
//! loop that survives errors, a throttle for log messages, and the signals that stop a server.

mod accept;
mod signals;
mod throttle;

pub use accept::{AcceptHandler, CONNECTION_LIMIT, accept, serve};
pub use signals::Signals;
pub use throttle::LogThrottle;
