//! Describes why an attempt failed, and decides from that whether the request may be retried.

use std::{
    io,
    time::{Duration, Instant},
};

use http::StatusCode;
use lodesman_http::Malformed;
use lodesman_route::policy::retries::Conditions;
use lodesman_serving::LogThrottle;

use crate::request::RequestContext;

/// An outage must not flood the error log.
const LOG_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Failure {
    pub(super) cause: Cause,
    /// The backend may have seen some of the request.
    pub(super) was_sent: bool,
    /// A pooled connection broke before the first byte of an answer.
    pub(super) was_stale: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    ClientIo(#[from] io::Error),
    #[error("the backend closed the connection too early")]
    Closed,
    #[error("timed out while {0}")]
    Timeout(&'static str),
    #[error("the response is malformed: {0}")]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Http2(#[from] h2::Error),
    /// The fault is the client's.
    #[error("the request's body failed with {0}")]
    Client(StatusCode),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Retry {
    No,
    NextEndpoint,
    /// The route's `retry` asks for another attempt, and has one left.
    ByRule,
    /// A pooled connection had been closed. The endpoint is not to blame, so this does not count as
    /// an attempt.
    FreshConnection,
}

impl Failure {
    pub(super) fn before_send(cause: Cause) -> Self {
        Self { cause, was_sent: false, was_stale: false }
    }

    pub(super) fn after_send(cause: Cause) -> Self {
        Self { cause, was_sent: true, was_stale: false }
    }

    pub fn status(&self) -> StatusCode {
        match self.cause {
            Cause::Timeout(_) => StatusCode::GATEWAY_TIMEOUT,
            Cause::Client(status) => status,
            _ => StatusCode::BAD_GATEWAY,
        }
    }

    pub(super) fn is_backend_fault(&self) -> bool {
        !matches!(self.cause, Cause::Client(_))
    }

    /// Marks the request's last attempt as failed and logs why, unless the client is at fault.
    pub(super) fn end_attempt(&self, context: &mut RequestContext) {
        if self.is_backend_fault() {
            context.answered(self.status(), Instant::now());
            context.attempts.last_mut().into_iter().for_each(|attempt| attempt.has_failed = true);
            self.log(context);
        }
    }

    /// Notes and logs that the backend broke off in the middle of its response.
    pub fn cut_off_response(&self, context: &mut RequestContext) {
        context.was_cut_off = self.is_backend_fault() && context.replaced().is_none();
        if context.was_cut_off {
            self.log(context);
        }
    }

    fn log(&self, context: &RequestContext) {
        if may_log_failure()
            && let Some((member, attempt)) = context.chosen().zip(context.attempts.last())
        {
            tracing::warn!("Service {} at {}: {self}", member.backend.service, attempt.endpoint);
        }
    }

    /// Decides on a retry. `may_repeat` says that the request may be sent again even if the backend
    /// has acted on it.
    pub(super) fn retry(&self, on: &Conditions, may_repeat: bool) -> Retry {
        let is_asked_for = match self.cause {
            Cause::Client(_) => false,
            _ if self.was_sent && !may_repeat => false,
            Cause::Malformed(_) => on.invalid_header,
            Cause::Timeout(_) => on.timeout || on.connect_timeout && !self.was_sent,
            _ if self.was_stale && (on.error || !self.was_sent) => return Retry::FreshConnection,
            _ => on.error,
        };
        if is_asked_for { Retry::NextEndpoint } else { Retry::No }
    }
}

/// Whether a backend's failure may be logged now. All backends share one throttle.
pub(crate) fn may_log_failure() -> bool {
    static WARNINGS: LogThrottle = LogThrottle::new(LOG_INTERVAL);
    WARNINGS.allows()
}
