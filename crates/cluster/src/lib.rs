//! Everything that talks to the Kubernetes API server. It is the only crate that uses kube.
//!
//! [`ingress`] keeps the proxy's routes in step with the cluster, [`scheduler`] feeds the scheduler
//! and binds pods, and [`release`] serves `lodesman release`. They share one client, one way to
//! watch objects, and one leader election.

mod certificate;
mod client;
pub mod ingress;
mod lease;
pub mod release;
pub mod scheduler;
mod watch;

pub use client::{Cluster, ConnectError, Connection};
pub use lease::{Election, Elector};
