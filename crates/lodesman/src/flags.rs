//! The groups of flags that several commands share, and what each group opens or loads.

pub mod compat;
mod pod;
mod routing;
pub mod scheduler_config;
mod source;

pub use self::{
    pod::{ListenAddress, variable},
    routing::RoutingFlags,
    scheduler_config::ConfigFlags,
    source::{ClusterFlags, SourceFlags},
};
