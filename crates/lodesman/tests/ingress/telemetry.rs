//! Tests what the proxy reports about requests, in its access log and its metrics.

mod access_log;
mod alerts;
mod causes;
mod configuration;
mod log_level;
mod metrics;
mod page_size;
mod sessions;
mod traces;
