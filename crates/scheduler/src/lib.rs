//! A Kubernetes scheduler that does no I/O: changes to objects go in, and decisions come out.
//!
//! [`config`] reads a KubeSchedulerConfiguration into a [`plan::Plan`]. A [`Scheduler`] made from
//! that plan keeps a cache of the cluster and a queue of pending pods, and runs each pod through
//! the plugins of its profile. The caller watches the cluster, makes the writes, and tells the time.
//! So the same code schedules a live cluster, explains a decision, and simulates from files.

mod cache;
pub mod config;
mod config_file;
mod cycle;
mod devices;
pub mod extender;
mod framework;
pub mod plan;
mod plugins;
mod point;
mod preemption;
mod profile;
mod queue;
mod reservations;
mod scheduler;
mod undos;

pub use framework::{ChosenDevice, DeviceFindings, Undo, Verb, Write};
pub use preemption::Preemption;
pub use reservations::pre_bind_failure;
pub use scheduler::{
    Attempt, Explanation, FilterFailure, MisspeltScheduler, NodeResult, NodeUsage, Nomination,
    Outcome, Pending, Placed, PreBindResult, Scheduler, Simulation, Size, Unplaced,
};
pub use undos::UndoTask;
