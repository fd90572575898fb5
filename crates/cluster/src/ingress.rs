//! The ingress controller's work in a cluster.
//!
//! Every replica runs a [`Controller`], which watches objects and compiles them to routes, and may
//! serve the validating [`Webhook`]. The replica that holds the Lease also acts as the [`Leader`],
//! and writes status and Events. `gateway` adds Gateway API to both.

mod addresses;
mod backlog;
mod controller;
mod deployments;
mod events;
mod gateway;
mod leader;
mod live;
mod on_demand;
mod scope;
mod shares;
mod snapshot;
mod webhook;
mod zone;

pub use addresses::AddressSource;
pub use controller::{Applied, Controller};
pub(crate) use events::event_on;
pub use gateway::GatewayServices;
pub use leader::Leader;
pub use scope::Scope;
pub use webhook::Webhook;
