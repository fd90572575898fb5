//! `lodesman ingress`

use std::{env, net::IpAddr, num::NonZeroUsize, process::ExitCode};

use clap::Args;
use lodesman_proxy::{Config, Identity};
use tracing::Level;

use crate::{
    output,
    routes::RoutingFlags,
    server::{self, Event, Server},
};

const EXAMPLES: &str = "\
Examples:
  lodesman ingress -f app.yaml --http-port 8080 --https-port 8443
  lodesman ingress -f manifests/ --configmap default/settings --bind-address 127.0.0.1

The access log goes to stdout. SIGTERM or SIGINT drains; a second signal exits at once.";

/// Serve traffic, following the manifests as they are edited
#[derive(Args)]
#[command(after_help = EXAMPLES)]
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

    /// The port for /healthz, /readyz and /metrics
    #[arg(long, value_name = "PORT", default_value_t = 10254)]
    healthz_port: u16,

    /// How many threads serve requests [default: the CPUs that the process may use]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    #[command(flatten)]
    routing: RoutingFlags,
}

impl Ingress {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        output::start_logging(Level::INFO);
        let Self { bind_address, http_port, https_port, healthz_port, workers, routing } = self;
        let identity = Identity {
            class: routing.controller_class.clone(),
            namespace: env::var("POD_NAMESPACE").unwrap_or_default(),
            pod: env::var("POD_NAME").unwrap_or_default(),
        };
        let config =
            Config { bind_address, http_port, https_port, healthz_port, workers, identity };
        server::block_on(async {
            let mut server = Server::start(routing.open(), config)?;
            let addresses = server.proxy.addresses();
            tracing::info!(
                http = %addresses.http, https = %addresses.https, healthz = %addresses.healthz,
                "ready"
            );
            while server.next_event().await? != Event::Stop {}
            server.drain().await;
            Ok(ExitCode::SUCCESS)
        })
    }
}
