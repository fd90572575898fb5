//! Configuration, profiles, plugins, cache and queue: events in, actions out.

pub mod config;
pub mod plan;
mod cache;
mod cycle;
mod framework;
mod plugins;
mod profile;
mod queue;
mod scheduler;

pub use scheduler::{Attempt, Explanation, Finding, NodeUsage, NodeVerdict, Nomination, Outcome, Pending, Placed, Preemption, Scheduler, Simulation, Size, Stray, Unplaced};
