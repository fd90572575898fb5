//! The flags and start-up of `lodesman ingress` in a cluster: the watches, the leader election,
//! status, the Gateways' Services and the validating webhook.

use std::{
    collections::BTreeMap, net::IpAddr, path::PathBuf, str::FromStr, thread, time::Duration,
};

use anyhow::{Context, bail};
use clap::Args;
use lodesman_cluster::{
    Election,
    ingress::{AddressSource, Controller, GatewayServices, Leader, Webhook},
};
use lodesman_ingress::{Refresh, Server};
use lodesman_objects::{Key, check_label_key};
use lodesman_proxy::Config;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    flags::{
        ListenAddress, RoutingFlags,
        compat::{self, CompatArg, Optional},
        variable,
    },
    runtime,
};

const DEFAULT_LEASE: &str = "ingress-controller-leader";
const SERVICE_TYPES: [&str; 3] = ["LoadBalancer", "NodePort", "ClusterIP"];

#[derive(Args)]
#[command(next_help_heading = "In a cluster")]
pub struct InClusterFlags {
    /// Write the controller's addresses into each Ingress's status
    #[arg(long, switch = true)]
    update_status: bool,

    /// The addresses to publish, separated by commas
    #[arg(long, optional = "ADDRESSES")]
    publish_status_address: Optional<String>,

    /// The Service whose addresses to publish [default: those of the replicas' nodes]
    #[arg(long, optional = "NAMESPACE/NAME")]
    publish_service: Optional<Key>,

    /// Publish the nodes' internal addresses even if they have external ones
    #[arg(long, switch = false)]
    report_node_internal_ip_address: bool,

    /// Prefer the endpoints that are meant for this replica's zone, for Services that ask for it
    #[arg(long, switch = false)]
    enable_topology_aware_routing: bool,

    /// The labels of the controller's pods, for each Gateway's Service [default: the selector of
    /// --publish-service]
    #[arg(long, optional = "KEY=VALUE,...")]
    gateway_service_selector: Optional<PodLabels>,

    /// The type of each Gateway's Service
    #[arg(long, value_name = "TYPE", default_value = SERVICE_TYPES[0], value_parser = SERVICE_TYPES)]
    gateway_service_type: String,

    /// The Lease whose holder writes status and Events
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LEASE)]
    election_id: String,

    /// How long the other replicas wait before they replace a leader that has stopped renewing
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = compat::duration)]
    election_ttl: Duration,

    /// Where the validating webhook listens, such as :8443
    #[arg(long, optional = "[IP]:PORT")]
    validating_webhook: Optional<ListenAddress>,

    /// The webhook's certificate, which is read again when it changes
    #[arg(long, optional = "PATH")]
    validating_webhook_certificate: Optional<PathBuf>,

    /// The webhook's private key
    #[arg(long, optional = "PATH")]
    validating_webhook_key: Optional<PathBuf>,
}

#[derive(Clone)]
struct PodLabels(BTreeMap<String, String>);

impl FromStr for PodLabels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let label = |pair: &str| {
            let (key, value) = pair.trim().split_once('=').ok_or("expected KEY=VALUE,...")?;
            check_label_key(key).map_err(|help| format!("{key:?} is not a label's key: {help}"))?;
            // A value has the same form as a key without a prefix.
            if !value.is_empty() && (value.contains('/') || check_label_key(value).is_err()) {
                return Err(format!("{value:?} is not a label's value"));
            }
            Ok((key.to_owned(), value.to_owned()))
        };
        text.split(',').map(label).collect::<Result<_, _>>().map(Self)
    }
}

/// This replica's candidacy in the leader election, which it resigns on shutdown.
pub struct Candidacy {
    stop: CancellationToken,
    leader: JoinHandle<()>,
}

impl InClusterFlags {
    pub async fn start(
        &self,
        routing: &RoutingFlags,
        config: Config,
    ) -> anyhow::Result<(Server, Candidacy)> {
        let (cluster, mut controller) = routing.cluster().await?;
        let webhook = self.webhook(&controller, config.bind_address)?;
        let (server, updater) = Server::start(config)?;
        tracing::info!("reading the cluster at {}", cluster.server);
        if let Some(webhook) = webhook {
            tokio::spawn(webhook.serve());
        }

        let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| cluster.namespace.clone());
        match (self.enable_topology_aware_routing, variable("POD_NAME")) {
            (true, Some(pod)) => controller.prefer_zone_of(&cluster, Key::new(&*namespace, pod)),
            (true, None) => {
                tracing::warn!("--enable-topology-aware-routing has no effect without POD_NAME");
            }
            (false, _) => {}
        }
        let addresses = self.address_source(&namespace);
        controller.serve_gateways(self.gateway_services(&namespace, &server), addresses.clone());
        if self.update_status && addresses.is_none() {
            tracing::info!(
                "no status is written: there is no --publish-service, --publish-status-address or POD_NAME"
            );
        }
        let election = Election {
            lease: Key::new(namespace.as_str(), self.election_id.as_str()),
            duration: self.election_ttl,
            renew_deadline: self.election_ttl * 2 / 3,
            retry_period: self.election_ttl * 2 / 15,
        };
        let (proxy, lease) = (server.proxy.clone(), self.election_id.clone());
        let stop = CancellationToken::new();
        let leader = Leader {
            cluster,
            election,
            addresses: addresses.filter(|_| self.update_status),
            unwatched: proxy.unwatched_runs(),
        };
        let leading =
            leader.run(&controller, move |holds| proxy.set_leadership(&lease, holds), stop.clone());

        // A replica that cannot serve yet does not stand for election.
        let synced = CancellationToken::new();
        let (wait_for_sync, stopped) = (synced.clone().cancelled_owned(), stop.clone());
        let leader = tokio::spawn(async move {
            if stopped.run_until_cancelled(wait_for_sync).await.is_some() {
                leading.await;
            }
        });
        let following = async move {
            if let Ok(applied) = controller.sync(true).await {
                updater.open(Refresh::of_cluster(&controller, applied));
                synced.cancel();
                updater.follow_cluster(controller).await;
            }
            Ok(())
        };
        // Compiling blocks its thread, so it gets its own. Otherwise it would delay the probes, the
        // webhook and the renewal of the Lease.
        let thread = thread::Builder::new().name("controller".into());
        thread.spawn(move || runtime::block_on(following)).context("cannot start a thread")?;
        Ok((server, Candidacy { stop, leader }))
    }

    pub fn warn_if_given_with_files(&self) {
        let given = [
            ("publish-status-address", self.publish_status_address.get().is_some()),
            ("publish-service", self.publish_service.get().is_some()),
            ("report-node-internal-ip-address", self.report_node_internal_ip_address),
            ("enable-topology-aware-routing", self.enable_topology_aware_routing),
            ("gateway-service-selector", self.gateway_service_selector.get().is_some()),
            ("gateway-service-type", self.gateway_service_type != SERVICE_TYPES[0]),
            ("election-id", self.election_id != DEFAULT_LEASE),
            ("validating-webhook", self.validating_webhook.get().is_some()),
        ];
        for (flag, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            tracing::warn!("--{flag} has no effect with -f");
        }
    }

    fn webhook(
        &self,
        controller: &Controller,
        default: Option<IpAddr>,
    ) -> anyhow::Result<Option<Webhook>> {
        let Some(ListenAddress(address, port)) = self.validating_webhook.get() else {
            return Ok(None);
        };
        let (Some(chain), Some(key)) =
            (self.validating_webhook_certificate.get(), self.validating_webhook_key.get())
        else {
            bail!(
                "--validating-webhook needs --validating-webhook-certificate and --validating-webhook-key"
            );
        };
        let (listener, _) = lodesman_proxy::bind(address.or(default), port)
            .with_context(|| format!("cannot listen on port {port} (--validating-webhook)"))?;
        Ok(Some(Webhook::new(controller, listener, [chain, key])?))
    }

    fn gateway_services(&self, namespace: &str, server: &Server) -> GatewayServices {
        let own = server.proxy.addresses();
        let mut reserved_ports = vec![own.http.port(), own.https.port(), own.healthz.port()];
        reserved_ports.extend(self.validating_webhook.get().map(|address| address.1));
        GatewayServices {
            namespace: namespace.to_owned(),
            election_id: self.election_id.clone(),
            kind: self.gateway_service_type.clone(),
            selector: self.gateway_service_selector.get().map(|labels| labels.0),
            published: self.publish_service.get(),
            reserved_ports,
        }
    }

    fn address_source(&self, namespace: &str) -> Option<AddressSource> {
        let fixed = self.publish_status_address.get().map(|list| {
            AddressSource::Fixed(list.split(',').map(|address| address.trim().to_owned()).collect())
        });
        let nodes = variable("POD_NAME").map(|name| AddressSource::Nodes {
            pod: Key::new(namespace, name),
            prefers_internal: self.report_node_internal_ip_address,
        });
        fixed.or(self.publish_service.get().map(AddressSource::Service)).or(nodes)
    }
}

impl Candidacy {
    pub async fn resign(self) {
        self.stop.cancel();
        drop(self.leader.await);
    }
}
