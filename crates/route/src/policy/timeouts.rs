//! How long the proxy waits for a backend, and for a request body.

use std::time::Duration;

/// `read`, `send` and `client_body` limit the pause between two reads or writes, not the whole
/// exchange.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub send: Duration,
    /// A snippet's `client_body_timeout`.
    pub client_body: Option<Duration>,
    /// Limits the whole exchange, with all its tries, up to the response's last byte. Zero is no
    /// limit.
    pub request: Option<Duration>,
    /// Like `request`, but for each try.
    pub backend_request: Option<Duration>,
}

/// How long a standard route's exchange or WebSocket may be silent, if the route sets no timeout.
/// It is only there to free what a vanished peer has left behind.
const STANDARD_IDLE: Duration = Duration::from_hours(1);
/// Stands for no limit, and is still small enough to be added to any instant.
const FOREVER: Duration = Duration::from_hours(365 * 24);

impl Timeouts {
    pub(super) const STANDARD: Self = Self {
        connect: Duration::from_secs(5),
        read: STANDARD_IDLE,
        send: STANDARD_IDLE,
        client_body: None,
        request: None,
        backend_request: None,
    };

    /// Whether the route says how long a whole exchange may take, if only that there is no limit.
    #[inline]
    pub fn has_totals(&self) -> bool {
        self.request.is_some() || self.backend_request.is_some()
    }

    /// These timeouts, with no pause limited to less than the route allows a whole exchange.
    pub fn with_room_for_totals(self) -> Self {
        let totals = [self.request, self.backend_request].into_iter().flatten();
        let longest = totals.map(|it| if it.is_zero() { FOREVER } else { it.min(FOREVER) }).max();
        let longest = longest.unwrap_or_default();
        Self { read: self.read.max(longest), send: self.send.max(longest), ..self }
    }
}

/// Sets one of the timeouts.
pub type SetTimeout = fn(&mut Timeouts, Duration);
