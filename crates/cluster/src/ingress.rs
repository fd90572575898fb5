//! The ingress controller's side of the cluster.

mod addresses;
mod backlog;
mod controller;
mod events;
mod leader;
mod live;
mod on_demand;
mod scope;
mod webhook;

pub use addresses::AddressSource;
pub use controller::{Applied, Controller};
pub(crate) use events::event_on;
pub use leader::Leader;
pub use scope::Scope;
pub use webhook::{Webhook, WebhookError};
