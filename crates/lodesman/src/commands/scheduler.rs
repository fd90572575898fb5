//! `lodesman scheduler`: loads the configuration, connects to the cluster, and runs one scheduler
//! replica until a signal stops it.

mod election;
mod reload;
mod webhook;

use std::{net::IpAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use lodesman_cluster::scheduler::{Metrics, Probes, Rate, Replica, Setup};
use lodesman_scheduler::config::Client;
use lodesman_serving::Signals;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use self::{election::ElectionFlags, reload::ConfigWatcher, webhook::WebhookFlags};
use crate::{
    flags::{
        ClusterFlags, ConfigFlags, LogFlags,
        compat::{CompatArg, IgnoredFlags, Optional, ignored_flags},
    },
    runtime,
};

/// The flags of kube-scheduler that Lodesman has no use for, or does not support.
const OTHER_FLAGS: IgnoredFlags = IgnoredFlags {
    switches: "authentication-skip-lookup authentication-tolerate-lookup-failure
        contention-profiling disable-http2-serving log-json-split-stream log-text-split-stream
        permit-address-sharing permit-port-sharing profiling",
    options: "allow-metric-labels allow-metric-labels-manifest authentication-kubeconfig
        authentication-token-webhook-cache-ttl authorization-always-allow-paths
        authorization-kubeconfig authorization-webhook-cache-authorized-ttl
        authorization-webhook-cache-unauthorized-ttl cert-dir client-ca-file disabled-metrics
        emulated-version feature-gates http2-max-streams-per-connection kube-api-content-type
        log-flush-frequency log-json-info-buffer-size log-text-info-buffer-size
        pod-max-in-unschedulable-pods-duration requestheader-allowed-names
        requestheader-client-ca-file requestheader-extra-headers-prefix requestheader-group-headers
        requestheader-uid-headers requestheader-username-headers show-hidden-metrics-for-version
        tls-cipher-suites tls-min-version tls-sni-cert-key",
};
ignored_flags!(OtherFlags, OTHER_FLAGS);

/// The API server goes on calling a replica's webhook until it has seen that the replica is leaving.
const WEBHOOK_DRAIN: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "\
Examples:
  lodesman scheduler --config scheduler.yaml
  lodesman scheduler --kubeconfig admin.conf --leader-elect=false --secure-port=0

The file of --config is read again when it changes; an invalid one is logged and not applied.
SIGTERM or SIGINT lets binds finish and gives up the Lease; a second signal exits at once.
Other flags of kube-scheduler are accepted with a warning.";

/// Run the scheduler: place the cluster's pending pods on nodes
#[derive(Args)]
#[command(after_help = EXAMPLES, version, display_name = "lodesman")]
pub struct Scheduler {
    /// The address of the secure port [default: all addresses, IPv4 and IPv6]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,

    /// The HTTPS port for /healthz, /livez, /readyz and /metrics; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 10259)]
    secure_port: u16,

    /// The secure port's certificate, which is read again when it changes [default: a self-signed
    /// one]
    #[arg(long, optional = "PATH")]
    tls_cert_file: Optional<PathBuf>,

    /// The certificate's private key
    #[arg(long, optional = "PATH")]
    tls_private_key_file: Optional<PathBuf>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// The API server's URL, which overrides the kubeconfig's
    #[arg(long, optional = "URL")]
    master: Optional<http::Uri>,

    /// The limit on API writes per second, or negative for none; ignored with --config [default:
    /// 50]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    kube_api_qps: Option<f64>,

    /// How many API writes may be sent in a burst; ignored with --config [default: 100]
    #[arg(long, value_name = "N")]
    kube_api_burst: Option<u32>,

    #[arg(long, optional = "PATH", hide = true)]
    write_config_to: Optional<PathBuf>,

    #[command(flatten)]
    config: ConfigFlags,

    #[command(flatten)]
    election: ElectionFlags,

    #[command(flatten)]
    webhook: WebhookFlags,

    #[command(flatten)]
    log: LogFlags,

    #[command(flatten)]
    other: OtherFlags,
}

impl Scheduler {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.log.apply();
        lodesman_logging::start(Level::INFO);
        self.other.warn();
        // kube-scheduler writes the file and exits. Ignoring the flag would start a scheduler that
        // the user doesn't expect.
        ensure!(
            self.write_config_to.get().is_none(),
            "--write-config-to is not supported: use `lodesman profiles -o yaml`"
        );
        let watcher =
            self.config.config.as_deref().map(ConfigWatcher::watch).transpose()?.flatten();
        let config = self.config.load()?;
        let (election, rate) =
            (self.election.over(config.leader_election.clone())?, self.rate(&config.client));
        let mut connection = self.cluster.connection();
        connection.kubeconfig = connection.kubeconfig.or_else(|| config.client.kubeconfig.clone());
        runtime::block_on(async {
            let mut signals = Signals::listen().context("cannot listen for signals")?;
            let setup = Setup::new(config.plan.clone()).map_err(|cause| anyhow!(cause))?;
            let cluster = connection.open_at(self.master.get()).await?;
            let metrics = Arc::new(Metrics::new()?);
            if let Some(probes) = self.probes()? {
                tokio::spawn(probes.serve(metrics.clone()));
            }
            let profiles: Vec<_> =
                config.plan.profiles.iter().map(|profile| &profile.name).collect();
            tracing::info!("scheduling for {profiles:?} in the cluster at {}", cluster.server);

            let (reloaded, setups) = watch::channel(setup);
            let has_webhook = self.webhook.start(setups.clone()).await?;
            let replica = Replica { cluster, setups, rate, election, metrics };
            let reloading = async {
                if let Some(watcher) = watcher {
                    watcher.follow(&self, &config, &reloaded).await;
                }
                std::future::pending().await
            };
            let stop = CancellationToken::new();
            let interruptions = async {
                signals.next().await;
                stop.cancel();
                signals.next().await;
            };
            let serving = async {
                replica.run(&stop).await;
                if has_webhook {
                    tokio::time::sleep(WEBHOOK_DRAIN).await;
                }
            };
            tokio::select! {
                () = serving => tracing::info!("stopped"),
                () = reloading => {}
                () = interruptions => tracing::warn!("exiting without waiting for binds"),
            }
            Ok(ExitCode::SUCCESS)
        })
    }

    fn rate(&self, client: &Client) -> Rate {
        let (mut qps, mut burst) = (self.kube_api_qps, self.kube_api_burst);
        if self.config.config.is_some() {
            let given = [("qps", qps.take().is_some()), ("burst", burst.take().is_some())];
            for (name, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
                tracing::warn!(
                    "--kube-api-{name} has no effect with --config: set clientConnection.{name}"
                );
            }
        }
        Rate {
            per_second: qps.filter(|qps| *qps != 0.0).unwrap_or(client.qps),
            burst: burst.filter(|burst| *burst != 0).unwrap_or(client.burst),
        }
    }

    fn probes(&self) -> anyhow::Result<Option<Probes>> {
        let port = self.secure_port;
        let files = match (self.tls_cert_file.get(), self.tls_private_key_file.get()) {
            _ if port == 0 => return Ok(None),
            (Some(chain), Some(key)) => Some([chain, key]),
            (None, None) => None,
            _ => bail!("give both --tls-cert-file and --tls-private-key-file, or neither"),
        };
        let (listener, _) = lodesman_proxy::bind(self.bind_address, port)
            .with_context(|| format!("cannot listen on port {port} (--secure-port)"))?;
        Ok(Some(Probes::new(listener, files)?))
    }
}
