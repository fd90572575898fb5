//! The proxy's start-up configuration, which the binary fills in from its flags. Settings that can
//! change while it runs come with the route table instead.

use std::{net::IpAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

use crate::{dns::DnsConfig, telemetry::MetricsConfig};

/// How long the client of a TCP port may take over its PROXY header.
pub(crate) const HEAD_TIMEOUT: Duration = Duration::from_secs(60);

/// All that is fixed when the proxy starts.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The address of every listener. `None` means all addresses, IPv4 and IPv6.
    pub bind_address: Option<IpAddr>,
    /// For each port, 0 picks a free one. The HTTP and HTTPS ports are bound at the start, and stay
    /// open for as long as the route table lists them.
    pub http_port: u16,
    pub https_port: u16,
    pub healthz_port: u16,
    /// The address of the healthz port, if it differs from `bind_address`.
    pub healthz_address: Option<IpAddr>,
    /// The number of worker threads. `None` leaves it to the route table's settings.
    pub workers: Option<NonZeroUsize>,
    /// The memory and the disk space that all requests may hold together, in bytes. `None` derives
    /// the budget from what the machine has.
    pub memory_budget: Option<usize>,
    pub spool_budget: Option<usize>,
    pub identity: Identity,
    pub disable_request_metrics: bool,
    pub metrics: MetricsConfig,
    /// Files of CA certificates to trust, in addition to the system's and the cluster's.
    pub trusted_ca_files: Vec<PathBuf>,
    pub dns: DnsConfig,
    pub send_timeout: SendTimeout,
}

/// The `controller_*` labels of every metric.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub class: String,
    pub namespace: String,
    pub pod: String,
}

/// When to give up on a client that has stopped reading its response.
#[derive(Clone, Copy, Debug)]
pub struct SendTimeout {
    /// How long the client may go without reading a byte.
    pub limit: Duration,
    /// How often a busy connection checks this limit and its other deadlines.
    pub check_interval: Duration,
}

impl Default for SendTimeout {
    fn default() -> Self {
        Self { limit: Duration::from_secs(60), check_interval: Duration::from_secs(5) }
    }
}
