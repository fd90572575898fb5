//! The groups of flags that several commands share, and what each group opens or loads.

pub mod compat;
mod logging;
mod metrics;
mod nginx;
pub mod pasted;
mod pod;
mod routing;
pub mod scheduler_config;
mod source;

pub use self::{
    logging::LogFlags,
    metrics::MetricsFlags,
    nginx::NginxFlags,
    pod::{ListenAddress, variable},
    routing::RoutingFlags,
    scheduler_config::ConfigFlags,
    source::{ClusterFlags, SourceFlags},
};
