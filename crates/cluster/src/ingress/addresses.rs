//! Finds the addresses that the leader publishes in each Ingress's `status.loadBalancer`. They come
//! from a flag, from the controller's Service, or from the nodes that its replicas run on.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use k8s_openapi::api::{
    core::v1::{Node, Pod, Service},
    networking::v1::{
        Ingress, IngressLoadBalancerIngress, IngressLoadBalancerStatus, IngressStatus,
    },
};
use kube::api::ListParams;
use lodesman_objects::Key;

use crate::Cluster;

/// IP addresses and host names, sorted.
pub(super) type Addresses = Arc<[String]>;

/// Labels that differ between the replicas of one controller.
const REPLICA_LABELS: [&str; 5] = [
    "pod-template-hash",
    "controller-revision-hash",
    "pod-template-generation",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

#[derive(Clone, Debug)]
pub enum AddressSource {
    Fixed(Vec<String>),
    Service(Key),
    /// The nodes of the ready pods that are labelled as this one is.
    Nodes {
        pod: Key,
        prefers_internal: bool,
    },
}

impl AddressSource {
    pub(super) async fn read(&self, cluster: &Cluster) -> kube::Result<Addresses> {
        Ok(sorted(match self {
            Self::Fixed(addresses) => addresses.clone(),
            Self::Service(key) => {
                of_service(cluster.api(Some(&key.namespace)).get(&key.name).await?)
            }
            Self::Nodes { pod, prefers_internal } => {
                of_nodes(cluster, pod, *prefers_internal).await?
            }
        }))
    }
}

pub(super) fn published_on(ingress: &Ingress) -> Addresses {
    let entries = ingress
        .status
        .iter()
        .flat_map(|status| &status.load_balancer)
        .flat_map(|balancer| &balancer.ingress);
    sorted(
        entries.flatten().filter_map(|entry| entry.ip.clone().or_else(|| entry.hostname.clone())),
    )
}

pub(super) fn status_showing(addresses: &[String]) -> IngressStatus {
    let entries = addresses.iter().cloned().map(|address| match address.parse::<IpAddr>() {
        Ok(_) => IngressLoadBalancerIngress { ip: Some(address), ..Default::default() },
        Err(_) => IngressLoadBalancerIngress { hostname: Some(address), ..Default::default() },
    });
    let balancer = IngressLoadBalancerStatus { ingress: Some(entries.collect()) };
    IngressStatus { load_balancer: Some(balancer) }
}

fn sorted(addresses: impl IntoIterator<Item = String>) -> Addresses {
    let addresses: BTreeSet<_> =
        addresses.into_iter().filter(|address| !address.is_empty() && address != "None").collect();
    if addresses.is_empty() { Arc::default() } else { addresses.into_iter().collect() }
}

pub(super) fn of_service(service: Service) -> Vec<String> {
    let spec = service.spec.unwrap_or_default();
    let external = spec.external_ips.unwrap_or_default();
    match spec.type_.as_deref() {
        Some("ExternalName") => spec.external_name.into_iter().collect(),
        Some("LoadBalancer") => {
            let entries =
                service.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
            entries
                .into_iter()
                .filter_map(|entry| entry.ip.or(entry.hostname))
                .chain(external)
                .collect()
        }
        Some("NodePort") if !external.is_empty() => external,
        _ => spec.cluster_ip.into_iter().collect(),
    }
}

async fn of_nodes(
    cluster: &Cluster,
    own: &Key,
    prefers_internal: bool,
) -> kube::Result<Vec<String>> {
    let pods = cluster.api::<Pod>(Some(&own.namespace));
    let labels = pods.get(&own.name).await?.metadata.labels.unwrap_or_default();
    let shared = labels.iter().filter(|(name, _)| !REPLICA_LABELS.contains(&name.as_str()));
    let selector: Vec<_> = shared.map(|(name, value)| format!("{name}={value}")).collect();
    let replicas = match selector.is_empty() {
        true => ListParams::default().fields(&format!("metadata.name={}", own.name)),
        false => ListParams::default().labels(&selector.join(",")),
    };
    let ready = pods.list(&replicas).await?.into_iter().filter(|pod| {
        let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    });
    let mut addresses = Vec::new();
    for name in ready.filter_map(|pod| pod.spec?.node_name).collect::<BTreeSet<_>>() {
        let node = cluster.global::<Node>().get_opt(&name).await?;
        let all = node.and_then(|node| node.status?.addresses).unwrap_or_default();
        let has_external = !prefers_internal && all.iter().any(|each| each.type_ == "ExternalIP");
        let wanted = if has_external { "ExternalIP" } else { "InternalIP" };
        addresses
            .extend(all.into_iter().filter(|each| each.type_ == wanted).map(|each| each.address));
    }
    Ok(addresses)
}
