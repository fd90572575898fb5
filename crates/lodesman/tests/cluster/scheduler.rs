//! `lodesman scheduler`, binding real pods.

mod crashes;
mod devices;
mod extenders;
mod flags;
mod outage;
mod placing;
mod reloading;
pub mod rights;
mod rollouts;
mod setbacks;
pub mod support;
pub mod volumes;
mod whole_path;
