//! The instant by which a try, or a whole request, has to be over. Only routes with Gateway API's
//! `timeouts` have one.
//!
//! A deadline needs no timer of its own. It shortens the limit of whichever wait is under way.

use std::time::{Duration, Instant};

use http::StatusCode;

use super::failure::Cause;

#[derive(Clone, Copy, Default)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    /// The earlier of this deadline and `limit` after `start`. A limit of zero is none.
    #[inline]
    pub fn or_after(self, limit: Option<Duration>, start: impl FnOnce() -> Instant) -> Self {
        let Some(limit) = limit.filter(|limit| !limit.is_zero()) else { return self };
        Self(self.0.into_iter().chain(start().checked_add(limit)).min())
    }

    /// `wait`, or what is left until the deadline if that is less.
    #[inline]
    pub fn cap(self, wait: Duration) -> Duration {
        self.0.map_or(wait, |end| wait.min(end.saturating_duration_since(Instant::now())))
    }

    #[inline]
    pub fn has_passed(self) -> bool {
        self.0.is_some_and(|end| end <= Instant::now())
    }

    /// Fails once the deadline has passed. A client that is slow to send its body must not make the
    /// backend look unhealthy, so the failure is then the client's.
    #[inline]
    pub fn check(self, waits_for_client: bool) -> Result<(), Cause> {
        match self.has_passed() {
            false => Ok(()),
            true if waits_for_client => Err(Cause::Client(StatusCode::GATEWAY_TIMEOUT)),
            true => Err(Cause::Timeout("waiting for the whole response")),
        }
    }
}
