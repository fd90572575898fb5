//! Why a try failed, and whether another is safe.

use std::io;

use http::StatusCode;
use lodesman_routing::policy::retries::Conditions;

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
    Io(#[from] io::Error),
    #[error("the backend closed the connection too early")]
    Closed,
    #[error("timed out while {0}")]
    Timeout(&'static str),
    #[error("the response is malformed: {0}")]
    Malformed(&'static str),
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
    /// The endpoint is not to blame, so this does not count as a try.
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

    pub fn is_backend_fault(&self) -> bool {
        !matches!(self.cause, Cause::Client(_))
    }

    pub fn into_error(self) -> io::Error {
        io::Error::other(self.to_string())
    }

    /// `may_repeat` allows sending again what the backend may have acted on.
    pub(super) fn retry(&self, on: &Conditions, may_repeat: bool) -> Retry {
        let is_asked_for = match self.cause {
            Cause::Client(_) => false,
            _ if self.was_sent && !may_repeat => false,
            Cause::Malformed(_) => on.invalid_header,
            Cause::Timeout(_) => on.timeout,
            _ if self.was_stale && (on.error || !self.was_sent) => return Retry::FreshConnection,
            _ => on.error,
        };
        if is_asked_for { Retry::NextEndpoint } else { Retry::No }
    }
}
