//! How long the proxy waits for a backend, and for a request body.

use std::time::Duration;

/// Except for `connect`, each limits the pause between two reads or writes, not the whole exchange.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub send: Duration,
    /// A snippet's `client_body_timeout`.
    pub client_body: Option<Duration>,
}

/// Sets one of the timeouts.
pub type SetTimeout = fn(&mut Timeouts, Duration);
