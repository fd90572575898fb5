//! Describes why an attempt failed, and decides from that whether the request may be retried.

use std::{io, time::Instant};

use http::StatusCode;
use lodesman_http::Malformed;
use lodesman_route::{self as route, Reply, policy::retries::Conditions};

use crate::request::RequestContext;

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
    /// The request cannot be put into the backend's protocol, and gets this answer.
    #[error("{}", .0.explanation())]
    Unsendable(Box<Reply>),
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
            Cause::Unsendable(ref reply) => reply.status,
            _ => StatusCode::BAD_GATEWAY,
        }
    }

    pub(super) fn is_backend_fault(&self) -> bool {
        !matches!(self.cause, Cause::Client(_) | Cause::Unsendable(_))
    }

    /// Marks the request's last attempt as failed, unless the client is at fault.
    pub(super) fn end_attempt(&self, context: &mut RequestContext) {
        if self.is_backend_fault() {
            context.answered(self.status(), Instant::now());
            context.attempts.last_mut().into_iter().for_each(|attempt| attempt.has_failed = true);
        }
    }

    /// Notes and logs that the backend broke off in the middle of its response.
    pub fn cut_off_response(&self, context: &mut RequestContext) {
        context.was_cut_off = self.is_backend_fault() && context.replaced().is_none();
        if context.was_cut_off {
            self.log(context, "the response is cut off");
        }
    }

    /// The answer to a request whose last attempt has ended in this failure.
    #[cold]
    pub(super) fn reply(&self, context: &RequestContext) -> Reply {
        match self.cause {
            // The route's timeout has passed while the client was still sending.
            Cause::Client(StatusCode::GATEWAY_TIMEOUT) => {
                Reply::from(self.status()).because(route::Cause::ClientTimeout)
            }
            Cause::Client(status) => status.into(),
            Cause::Unsendable(ref reply) => Reply::clone(reply),
            _ => Reply::new(self.status(), self.describe(context)).because(self.label()),
        }
    }

    /// Logs a failure that does not end in an answer of the proxy's. `sequel` says what follows.
    #[cold]
    pub(super) fn log(&self, context: &RequestContext, sequel: &str) {
        context.note_failure(self.label(), &format_args!("{}; {sequel}", self.describe(context)));
    }

    fn describe(&self, context: &RequestContext) -> String {
        match context.chosen().zip(context.attempts.last()) {
            Some((to, it)) => format!("Service {} at {}: {self}", to.backend.service, it.endpoint),
            None => self.to_string(),
        }
    }

    fn label(&self) -> route::Cause {
        match self.cause {
            Cause::Timeout(_) => route::Cause::BackendTimeout,
            _ if !self.was_sent => route::Cause::BackendUnreachable,
            _ => route::Cause::BackendFailed,
        }
    }

    /// Decides on a retry. `may_repeat` says that the request may be sent again even if the backend
    /// has acted on it.
    pub(super) fn retry(&self, on: &Conditions, may_repeat: bool) -> Retry {
        let is_asked_for = match self.cause {
            Cause::Client(_) | Cause::Unsendable(_) => false,
            _ if self.was_sent && !may_repeat => false,
            Cause::Malformed(_) => on.invalid_header,
            Cause::Timeout(_) => on.timeout || on.connect_timeout && !self.was_sent,
            _ if self.was_stale && (on.error || !self.was_sent) => return Retry::FreshConnection,
            _ => on.error,
        };
        if is_asked_for { Retry::NextEndpoint } else { Retry::No }
    }
}
