//! Finds the pods that shares name among a backend's endpoints, and gives each Deployment's new
//! pods a backend of their own.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use lodesman_objects::{Key, Name, PortRef, Protocol};
use lodesman_route::{AddressGuard, CanaryPods, Endpoint, Endpoints};

use super::{endpoint_ports, service_port};
use crate::{
    share::Share,
    shared::{
        names::new_backend,
        store::{ParsedShare, Store},
    },
};

/// The endpoints of one share's pods, sorted, each with whether Kubernetes counts it as serving.
type Found<'s> = (&'s ParsedShare, BTreeMap<Endpoint, bool>);

/// Moves the new pods out of the ordinary list and into `endpoints.canaries`. A revision that is in
/// `earlier` keeps its backend, and with it the knowledge of which pods are failing.
pub(super) fn set_apart(
    endpoints: &mut Endpoints,
    earlier: &[CanaryPods],
    store: &Store,
    (service, port): (&Key, &PortRef),
    guard: AddressGuard,
) {
    let mut found = find(store, service, port, guard).unwrap_or_default();
    if found.is_empty() {
        return;
    }
    let is_among =
        |found: &[Found], it: &Endpoint| found.iter().any(|(_, pods)| pods.contains_key(it));
    // A pod whose gate is open is an ordinary pod. A promotion keeps it apart so that it can have
    // all the traffic, but only while there are old pods to take that from.
    let has_others = !endpoints.is_terminating && endpoints.iter().any(|it| !is_among(&found, it));
    found.retain_mut(|(parsed, pods)| {
        pods.retain(|_, is_serving| !*is_serving || parsed.share.is_promoted && has_others);
        !pods.is_empty()
    });
    endpoints.retain(|it| !is_among(&found, it));
    let others = if endpoints.is_terminating { 0 } else { endpoints.len() };
    for (ParsedShare { share, testers }, pods) in found {
        let name = |hash: &Name| Name::from(format!("{}-{hash}", share.deployment));
        let (revision, percent) =
            (name(&share.revision), share.percent.min(Share::cap(pods.len(), others)));
        let mut own = Endpoints::from(pods.into_keys().collect::<Vec<_>>());
        // With the same salt, an affinity cookie still names its pod after the gate has opened.
        own.salt.clone_from(&endpoints.salt);
        let backend = match earlier.iter().find(|canary| canary.revision == revision) {
            Some(canary) => {
                canary.backend.set_endpoints(own);
                canary.backend.clone()
            }
            None => Arc::new(new_backend(service, port, own)),
        };
        endpoints.canaries.push(CanaryPods {
            deployment: share.deployment.clone(),
            revision,
            stable: name(&share.stable),
            backend,
            millionths: percent.millionths(),
            testers: testers.clone(),
            stamp: share.stamp.clone(),
        });
    }
}

/// The result is sorted by Deployment, so that every replica hashes a client to the same one.
fn find<'s>(
    store: &'s Store,
    key: &Key,
    port: &PortRef,
    guard: AddressGuard,
) -> Option<Vec<Found<'s>>> {
    let service = store
        .services
        .get(key)
        .filter(|it| !store.shares.is_empty() && it.external_name.is_none())?;
    let mut found = BTreeMap::<&Name, Found>::new();
    for (set, _, number) in
        endpoint_ports(store, service, service_port(service, port, Protocol::Tcp)?)
    {
        for pod in set.pods.iter().filter(|pod| guard.refusal(pod.address).is_none()) {
            if let Some(parsed) = store.shares_by_pod.get(&key.sibling(pod.name.clone())) {
                let (_, pods) =
                    found.entry(&parsed.share.deployment).or_insert((parsed, BTreeMap::new()));
                pods.insert(
                    Endpoint::Address(SocketAddr::new(pod.address, number)),
                    pod.is_serving,
                );
            }
        }
    }
    Some(found.into_values().collect())
}
