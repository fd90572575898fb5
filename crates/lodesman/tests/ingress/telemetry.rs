//! Tests what the proxy reports about requests, in its access log and its metrics.

mod access_log;
mod metrics;
