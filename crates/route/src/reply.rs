//! A response that the proxy gives by itself, such as a redirect or a refusal.

mod cause;

use std::borrow::Cow;

use http::{HeaderValue, StatusCode};

pub use self::cause::Cause;
use crate::budget::StepLimit;

/// A response that needs no backend.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub status: StatusCode,
    pub location: Option<String>,
    /// A type and a body, in place of the status's own page.
    pub text: Option<Box<(HeaderValue, Vec<u8>)>>,
    pub cause: Cause,
    /// For operators; it is never sent to the client.
    pub reason: Cow<'static, str>,
    /// Set when the request is refused because a backend could read its path in another way.
    pub ambiguity: Option<Ambiguity>,
    /// The index of the route's member, if the reply stands in for that member's own.
    pub member: Option<u16>,
}

/// How a path could get past a guard, if it were let through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ambiguity {
    /// The path leads to different guards before and after it is normalised, as `/admin/../x` does.
    TwoReadings,
    /// It is another spelling of a path that refuses the request, such as `/ADMIN` for `/admin`.
    Lookalike,
}

impl Reply {
    /// A reply with the usual cause of its status. [`Self::because`] gives it another.
    pub fn new(status: StatusCode, reason: impl Into<Cow<'static, str>>) -> Self {
        let (cause, reason) = (Cause::usual_for(status), reason.into());
        Self { status, location: None, text: None, cause, reason, ambiguity: None, member: None }
    }

    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// Its reason, or else the meaning of its cause.
    pub fn explanation(&self) -> &str {
        if self.reason.is_empty() { self.cause.meaning() } else { &self.reason }
    }

    pub(crate) fn two_readings() -> Self {
        let reason = "the raw and the normalised path have different guards";
        Self {
            ambiguity: Some(Ambiguity::TwoReadings),
            cause: Cause::AmbiguousPath,
            ..Self::new(StatusCode::BAD_REQUEST, reason)
        }
    }

    pub(crate) fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no rule matches, and there is no default backend")
    }
}

impl From<StatusCode> for Reply {
    fn from(status: StatusCode) -> Self {
        Self::new(status, "")
    }
}

impl From<StepLimit> for Reply {
    fn from(_: StepLimit) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the route's rules hit their step limit")
            .because(Cause::RuleLimit)
    }
}
