//! What every server of the workspace needs: an accept loop and a log throttle.

mod accept;
mod throttle;

pub use accept::{CONNECTION_LIMIT, Gate, accept, serve};
pub use throttle::LogThrottle;
