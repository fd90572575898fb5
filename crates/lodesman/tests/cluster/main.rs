//! Lodesman on a real control plane, which `lodesman_testkit::cluster` describes.
//!
//! Each test starts a cluster of its own, which takes a few seconds.

// clippy.toml allows these inside `#[test]` functions only, not in their helpers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod busy_server;
mod canaries;
mod capacity;
mod cases;
mod chart;
mod commands;
mod conformance;
mod differential;
mod foreign_secrets;
mod gateway;
mod harness;
mod leadership;
mod lifecycle;
mod operating;
mod outage;
mod releases;
mod scheduler;
mod secrets;
mod selection;
mod status;
mod streams;
mod support;
mod tutorial;
mod webhook;
mod zones;
