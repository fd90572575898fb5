//! Configuration, profiles, plugins, cache and queue: events in, actions out.

mod cache;
pub mod config;
mod cycle;
pub mod extender;
mod framework;
pub mod plan;
mod plugins;
mod profile;
mod queue;
mod scheduler;

pub use scheduler::{
    Attempt, Explanation, Finding, NodeUsage, NodeVerdict, Nomination, Outcome, Pending, Placed,
    Preemption, Prepared, Scheduler, Simulation, Size, Stray, Unplaced, VolumeWrite,
};
