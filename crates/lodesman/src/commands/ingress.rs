//! `lodesman ingress`: turns its flags into the proxy's configuration, and runs the ingress
//! controller until a signal stops it.

mod cluster;

use std::{net::IpAddr, num::NonZeroUsize, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::Args;
use lodesman_ingress::{Event, Server};
use lodesman_proxy::{Config, DnsConfig, Identity};
use tracing::Level;

use self::cluster::InClusterFlags;
use crate::{
    flags::{
        LogFlags, MetricsFlags, NginxFlags, RoutingFlags,
        compat::{CompatArg, Optional},
        variable,
    },
    runtime,
};

const EXAMPLES: &str = "\
Examples:
  lodesman ingress --publish-service ingress/lodesman --configmap ingress/lodesman
  lodesman ingress -f app.yaml --http-port 8080 --https-port 8443
  lodesman ingress -f manifests/ --configmap default/settings --bind-address 127.0.0.1

The access log goes to stdout. SIGTERM or SIGINT drains; a second signal exits at once.
The other flags of ingress-nginx are accepted, with a warning for those that Lodesman lacks.";

/// Run the ingress controller: serve traffic, and follow changes in the cluster or in files
#[derive(Args)]
#[command(after_help = EXAMPLES, version)]
pub struct Ingress {
    /// The address of every listener [default: all addresses, IPv4 and IPv6]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,

    /// The port for HTTP; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 80)]
    http_port: u16,

    /// The port for HTTPS
    #[arg(long, value_name = "PORT", default_value_t = 443)]
    https_port: u16,

    /// The port for /healthz, /livez, /readyz and /metrics
    #[arg(long, value_name = "PORT", default_value_t = 10254)]
    healthz_port: u16,

    /// The address of the healthz port [default: --bind-address]
    #[arg(long, optional = "IP")]
    healthz_host: Optional<IpAddr>,

    /// How many threads serve requests [default: the ConfigMap's worker-processes, or else the CPUs
    /// that the process may use]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// The total memory that requests may use [default: half of the process's limit]
    #[arg(long, value_name = "MIB")]
    memory_budget: Option<NonZeroUsize>,

    /// The total disk space for buffered uploads [default: half of what is free, at least 1024]
    #[arg(long, value_name = "MIB")]
    spool_budget: Option<NonZeroUsize>,

    /// Count requests in /metrics
    #[arg(long, switch = true)]
    enable_metrics: bool,

    /// How long to keep serving after SIGTERM, while /readyz already fails
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    shutdown_grace_period: u32,

    /// A PEM file of extra CAs to trust for auth servers, mirrors and ExternalNames; may be
    /// repeated
    #[arg(long, value_name = "FILE")]
    trusted_ca_file: Vec<PathBuf>,

    /// The resolv.conf to use for looking up host names [default: /etc/resolv.conf]
    #[arg(long, value_name = "FILE")]
    resolv_conf: Option<PathBuf>,

    /// The port of the name servers [default: 53]
    #[arg(long, value_name = "PORT")]
    resolver_port: Option<u16>,

    #[command(flatten)]
    log: LogFlags,

    #[command(flatten)]
    metrics: MetricsFlags,

    #[command(flatten)]
    routing: RoutingFlags,

    #[command(flatten)]
    cluster: InClusterFlags,

    #[command(flatten)]
    other: NginxFlags,
}

impl Ingress {
    /// The flags that `check` needs, to judge the controller that these flags would start.
    pub fn for_check(mut self) -> anyhow::Result<(RoutingFlags, NginxFlags)> {
        // No verdict depends on these, but a bad one would keep the controller from starting.
        self.metrics.config()?;
        (self.routing.http_port, self.routing.https_port) = (self.http_port, self.https_port);
        Ok((self.routing, self.other))
    }

    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        self.log.apply();
        lodesman_logging::start_non_blocking(Level::INFO).context("cannot start a thread")?;
        self.routing.http_port = self.http_port;
        self.routing.https_port = self.https_port;
        for (message, help) in self.other.warnings() {
            tracing::warn!("{message} ({help})");
        }
        let Self { bind_address, http_port, https_port, healthz_port, workers, .. } = self;
        let identity = Identity {
            class: self.routing.controller_class.clone(),
            namespace: variable("POD_NAMESPACE").unwrap_or_default(),
            pod: variable("POD_NAME").unwrap_or_default(),
        };
        let disable_request_metrics = !self.enable_metrics;
        let bytes = |mebibytes: NonZeroUsize| mebibytes.get().saturating_mul(1 << 20);
        let config = Config {
            bind_address,
            http_port,
            https_port,
            healthz_port,
            healthz_address: self.healthz_host.get(),
            workers,
            memory_budget: self.memory_budget.map(bytes),
            spool_budget: self.spool_budget.map(bytes),
            identity,
            disable_request_metrics,
            metrics: self.metrics.config()?,
            trusted_ca_files: self.trusted_ca_file,
            dns: DnsConfig { resolv_conf: self.resolv_conf, port: self.resolver_port },
            ..Config::default()
        };
        let grace = Duration::from_secs(self.shutdown_grace_period.into());
        runtime::block_on(async {
            let (mut server, candidacy) = match self.routing.files()? {
                Some(routes) => {
                    self.cluster.warn_if_given_with_files();
                    (Server::from_files(routes, config)?, None)
                }
                None => self
                    .cluster
                    .start(&self.routing, config)
                    .await
                    .map(|(server, candidacy)| (server, Some(candidacy)))?,
            };
            while server.next_event().await? != Event::Stop {}
            let resigning = async {
                if let Some(candidacy) = candidacy {
                    candidacy.resign().await;
                }
            };
            tokio::join!(server.drain(grace), resigning);
            Ok(ExitCode::SUCCESS)
        })
    }
}
