//! `lodesman scheduler`, binding real pods.

mod crashes;
mod flags;
mod outage;
mod placing;
mod setbacks;
pub mod support;
mod whole_path;
