//! `lodesman release controller`, which judges the rollouts of annotated Deployments, and `release
//! open-gates`, which undoes its holds before it is uninstalled.

use std::{path::PathBuf, process::ExitCode, sync::Arc, thread, time::Duration};

use anyhow::{Context, anyhow};
use clap::Args;
use lodesman_cluster::{
    Cluster,
    canary::{self, Settings, Webhook},
    release::Replicas,
};
use lodesman_objects::{count, parse_namespace};
use lodesman_serving::Signals;
use tokio::sync::oneshot;
use tracing::Level;

use super::{connect, parse_address};
use crate::{
    flags::{ClusterFlags, ListenAddress, LogFlags, compat::CompatArg, variable},
    output, runtime,
};

/// The API server goes on calling a replica until it has seen that the replica is not ready.
const DRAIN: Duration = Duration::from_secs(5);

/// Hold, judge and release the new pods of Deployments that have `lodesman/canary`
#[derive(Args)]
#[command(after_help = "\
Examples:
  lodesman release controller --webhook :8443 \\
      --webhook-certificate tls.crt --webhook-key tls.key

The chart runs it when releases.enabled is true. Its namespace is POD_NAMESPACE,
or else the kubeconfig's. The proxies must run in the same one.")]
pub struct Controller {
    /// Where the webhook (/pods), the probes and /metrics listen
    #[arg(long, value_name = "[IP]:PORT", requires_all = ["webhook_certificate", "webhook_key"])]
    webhook: Option<ListenAddress>,

    /// The webhook's certificate, which is read again when it changes
    #[arg(long, value_name = "PATH", requires = "webhook")]
    webhook_certificate: Option<PathBuf>,

    /// The webhook's private key
    #[arg(long, value_name = "PATH", requires = "webhook")]
    webhook_key: Option<PathBuf>,

    /// Act only while holding the Lease; turn this off only for a single replica
    #[arg(long, switch = true)]
    leader_elect: bool,

    /// A proxy replica's healthz address; may be repeated [default: the pods with the chart's
    /// labels]
    #[arg(long = "replica", value_name = "HOST:PORT", value_parser = parse_address)]
    replicas: Vec<String>,

    #[command(flatten)]
    log: LogFlags,

    #[command(flatten)]
    scope: ScopeFlags,
}

/// Let every held pod become ready, as the chart does before it is uninstalled
#[derive(Args)]
#[command(after_help = "\
Examples:
  POD_NAMESPACE=lodesman lodesman release open-gates

It opens the gates that were shut by the controller in POD_NAMESPACE, or else in
the kubeconfig's namespace. Versions that have failed then roll out too.")]
pub struct OpenGates {
    /// Delete this MutatingWebhookConfiguration first, so that no further pod is held
    #[arg(long, value_name = "NAME")]
    delete_webhook: Option<String>,

    #[command(flatten)]
    scope: ScopeFlags,
}

#[derive(Args)]
struct ScopeFlags {
    /// Attend only to this namespace [default: all]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    watch_namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Controller {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.log.apply();
        lodesman_logging::start_non_blocking(Level::INFO).context("cannot start a thread")?;
        let mut signals = Signals::listen()?;
        let (cluster, namespace) = self.scope.open().await?;
        let controller = canary::Controller::new(Settings {
            replicas: match self.replicas.is_empty() {
                true => Replicas::Labelled(Some(namespace.clone())),
                false => Replicas::Named(self.replicas.clone()),
            },
            namespace,
            scope: self.scope.watch_namespace.clone(),
            elects_leader: self.leader_elect,
        })?;
        self.start_webhook(controller.clone()).await?;
        tracing::info!("reading the cluster at {}", cluster.server);
        let serving = async {
            controller.run(&cluster).await;
            if self.webhook.is_some() {
                tokio::time::sleep(DRAIN).await;
            }
        };
        let second_signal = async {
            signals.next().await;
            tracing::info!("stopping");
            controller.stop.cancel();
            signals.next().await;
        };
        tokio::select! {
            () = controller.watch(&cluster) => {}
            () = serving => {}
            () = second_signal => {}
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The webhook has its own thread and its own connections, so that no pod's creation waits for
    /// the judging of other releases.
    async fn start_webhook(&self, controller: Arc<canary::Controller>) -> anyhow::Result<()> {
        let (Some(ListenAddress(address, port)), Some(chain), Some(key)) =
            (self.webhook.clone(), self.webhook_certificate.clone(), self.webhook_key.clone())
        else {
            tracing::warn!("there is no --webhook, so this replica holds no pod");
            return Ok(());
        };
        let (listener, _) = lodesman_proxy::bind(address, port)
            .with_context(|| format!("cannot listen on port {port} (--webhook)"))?;
        let (connection, (report, started)) = (self.scope.cluster.connection(), oneshot::channel());
        let serve = async move {
            let webhook =
                Webhook::new(controller, connection.open().await?, listener, [chain, key])?;
            _ = report.send(());
            webhook.serve().await;
            Ok(())
        };
        let thread = thread::Builder::new().name("webhook".into());
        let thread = thread.spawn(|| runtime::block_on(serve)).context("cannot start a thread")?;
        match started.await {
            Ok(()) => Ok(()),
            Err(_) => thread.join().map_err(|_| anyhow!("the webhook could not start"))?,
        }
    }
}

impl OpenGates {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, namespace) = self.scope.open().await?;
        let (scope, webhook) =
            (self.scope.watch_namespace.as_deref(), self.delete_webhook.as_deref());
        let opened = lodesman_cluster::open_all_gates(&cluster, &namespace, scope, webhook).await;
        let opened = count(opened.map_err(anyhow::Error::msg)?, "gate");
        output::print(&format!("Opened {opened}. The controller in {namespace} holds no pod.\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl ScopeFlags {
    /// Also returns the controller's own namespace.
    async fn open(&self) -> anyhow::Result<(Cluster, String)> {
        let cluster = connect(&self.cluster).await?;
        let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| cluster.namespace.clone());
        Ok((cluster, namespace))
    }
}
