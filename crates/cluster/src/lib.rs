//! Everything that talks to the Kubernetes API server. It is the only crate that uses kube.
//!
//! [`ingress`] keeps the proxy's routes in step with the cluster, [`scheduler`] feeds the scheduler
//! and binds pods, [`release`] serves `lodesman release`, and [`canary`] is the release controller.
//! They share one client, one way to watch objects, and one leader election.

mod admission;
pub mod canary;
mod certificate;
mod client;
mod deployment;
pub mod ingress;
mod lease;
mod pods;
pub mod release;
pub mod scheduler;
mod watch;

pub use admission::WebhookError;
pub use client::{Cluster, ConnectError, Connection};
pub use deployment::gates::open_all_gates;
pub use lease::{Election, Elector};
