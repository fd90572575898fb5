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
    /// No try starts later than this after the first; zero is no limit.
    pub time_limit: Duration,
}

/// The kinds of failure that lead to another try.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub error: bool,
    pub timeout: bool,
    pub invalid_header: bool,
    pub statuses: [bool; STATUSES.len()],
    pub any_method: bool,
}

impl Retries {
    pub fn tries(&self, endpoints: usize) -> usize {
        if self.tries == 0 { endpoints } else { self.tries as usize }.min(MOST_TRIES)
    }

    /// Whether a request that is not idempotent may be sent twice.
    pub fn repeats_any_method(&self) -> bool {
        self.always_any_method || self.on.any_method
    }
}

impl Conditions {
    pub fn has_statuses(&self) -> bool {
        self.statuses.contains(&true)
    }

    pub fn has(&self, status: StatusCode) -> bool {
        STATUSES.iter().zip(self.statuses).any(|(each, is_on)| is_on && status == *each)
    }
}
