//! Everything that speaks to the API server: watches, the Lease, status, Events, the webhook
//! and bindings.

mod certificate;
mod client;
pub mod ingress;
mod lease;
pub mod release;
pub mod scheduler;
mod watch;

pub use client::{Cluster, ConnectError, Connection};
pub use lease::{Election, Elector};
