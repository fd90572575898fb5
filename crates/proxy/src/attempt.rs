//! One attempt to get a response from one endpoint. A request has several if it is retried.
//! `upstream` fills them in, and the access log and the metrics read them.

use std::time::{Duration, Instant};

use http::StatusCode;
use lodesman_route::{Endpoint, Turn};

pub(crate) struct Attempt {
    pub endpoint: Endpoint,
    /// Why the backend's rotation chose this endpoint.
    pub turn: Turn,
    pub started: Instant,
    pub connect_time: Duration,
    /// The time until the response's head arrived, or until the attempt failed.
    pub header_time: Option<Duration>,
    pub status: Option<StatusCode>,
    /// The attempt failed, so `status` is the proxy's own, such as 502, and not the backend's.
    pub has_failed: bool,
}
