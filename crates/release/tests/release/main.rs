//! Plans, verdicts and runs, with no cluster.

// clippy.toml allows these inside `#[test]` functions only, not in their helpers.
#![allow(clippy::panic, clippy::unwrap_used)]

mod canaries;
mod plans;
mod routes;
mod runs;
mod scripted;
mod simulation;
mod stepping;
mod world;
