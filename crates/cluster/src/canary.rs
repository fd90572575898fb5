//! `lodesman release controller` in a cluster: canaries of annotated Deployments, and the runs that
//! `lodesman release run` hands over.
//!
//! Every replica keeps a `cache` and answers the [`Webhook`], which holds the pods of a new
//! revision. The replica with the Lease starts an `attendant` for each Deployment that needs one.
//! The decisions themselves are made in `lodesman_release::canary`.

mod attendant;
mod cache;
mod controller;
mod leader;
mod metrics;
mod routing;
mod runs;
mod scene;
mod webhook;

pub use controller::{Controller, Settings};
pub use webhook::Webhook;
