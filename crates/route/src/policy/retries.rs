//! Says when a failed request is sent again, and how often.

use std::time::Duration;

use http::StatusCode;

/// A mistyped number must not turn one request into a flood.
const MOST_TRIES: usize = 100;
/// The statuses that can lead to another try.
pub const STATUSES: [u16; 7] = [403, 404, 429, 500, 502, 503, 504];

#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    pub on: Conditions,
    /// Requests that are not idempotent are retried too, whatever `on` says.
    pub always_any_method: bool,
    /// The number of tries in all. 0 means one for each endpoint.
    pub tries: u32,
    /// There are no more tries than endpoints.
    pub tries_each_once: bool,
    /// No try starts later than this after the first; zero is no limit.
    pub time_limit: Duration,
}

/// The kinds of failure that lead to another try.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conditions {
    pub error: bool,
    pub timeout: bool,
    /// A timeout before anything was sent. `timeout` includes it.
    pub connect_timeout: bool,
    pub invalid_header: bool,
    pub statuses: [bool; STATUSES.len()],
    pub any_method: bool,
}

/// A Gateway API rule's `retry`. Besides these statuses, every failure of a connection and every
/// timeout of a try leads to another try.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub codes: Box<[u16]>,
    /// The number of tries after the first.
    pub attempts: u32,
    /// The least wait before each of those.
    pub backoff: Duration,
}

impl Retry {
    /// The number of tries in all.
    pub fn tries(&self) -> usize {
        (self.attempts as usize).saturating_add(1).min(MOST_TRIES)
    }
}

impl Retries {
    /// Up to three tries while connections fail. A request that the backend may have seen is sent
    /// again only if it is idempotent.
    pub(super) fn standard() -> Self {
        let on = Conditions { error: true, connect_timeout: true, ..Conditions::default() };
        Self { on, tries: 3, tries_each_once: true, ..Self::default() }
    }

    pub fn tries(&self, endpoints: usize) -> usize {
        match self.tries as usize {
            0 => endpoints,
            tries if self.tries_each_once => tries.min(endpoints),
            tries => tries,
        }
        .min(MOST_TRIES)
    }

    /// Whether a request that is not idempotent may be sent twice.
    pub fn repeats_any_method(&self) -> bool {
        self.always_any_method || self.on.any_method
    }
}

impl Conditions {
    /// The conditions of both. If either is `off`, which has none, so is the result.
    pub fn together_with(self, other: Self) -> Self {
        if [self, other].contains(&Self::default()) {
            return Self::default();
        }
        Self {
            error: self.error || other.error,
            timeout: self.timeout || other.timeout,
            connect_timeout: self.connect_timeout || other.connect_timeout,
            invalid_header: self.invalid_header || other.invalid_header,
            statuses: std::array::from_fn(|index| self.statuses[index] || other.statuses[index]),
            any_method: self.any_method || other.any_method,
        }
    }

    pub fn has_statuses(&self) -> bool {
        self.statuses.contains(&true)
    }

    pub fn has(&self, status: StatusCode) -> bool {
        STATUSES.iter().zip(self.statuses).any(|(each, is_on)| is_on && status == *each)
    }
}
