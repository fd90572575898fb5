//! Objects in, decisions out, with no socket in between.

// Helpers outside `#[test]` functions fail the test in the same way.
#![allow(clippy::unwrap_used)]

mod canaries;
mod deployments;
mod faults;
mod gateway;
mod incremental;
mod ownership;
mod paths;
mod reference;
mod releases;
mod responses;
mod typos;
mod world;
