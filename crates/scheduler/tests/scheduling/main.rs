//! Changes in, attempts out, on a clock that the test holds.

// Helpers outside `#[test]` functions fail the test in the same way.
#![allow(clippy::unwrap_used)]

mod cluster;
mod config;
mod devices;
mod histories;
mod preemption;
mod queue;
mod reconfigure;
mod volumes;
