//! Tests what keeps a request from its backend: address lists, authentication and rate limits.

mod addresses;
mod auth;
mod fail_closed;
mod lookalikes;
mod rate_limits;
