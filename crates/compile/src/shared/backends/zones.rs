//! Narrows a backend to the endpoints that Kubernetes' hints assign to this replica's zone.

use std::net::IpAddr;

use foldhash::HashSet;
use lodesman_objects::Service;
use lodesman_route::{Endpoint, Endpoints};

use super::endpoint_sets;
use crate::shared::store::Store;

/// Removes the endpoints that are meant only for other zones, unless that would leave none.
pub(super) fn keep_near(endpoints: &mut Endpoints, store: &Store, service: &Service) {
    let Some(zone) = store.zone.as_ref().filter(|_| service.prefers_same_zone) else { return };
    let hints = endpoint_sets(store, service).flat_map(|set| &set.zone_hints);
    let mut far: HashSet<IpAddr> = hints.clone().map(|(address, _)| *address).collect();
    for (address, _) in hints.filter(|(_, hinted)| hinted == zone) {
        far.remove(address);
    }
    let is_near = |endpoint: &Endpoint| match endpoint {
        Endpoint::Address(address) => !far.contains(&address.ip()),
        Endpoint::Name(..) => true,
    };
    if endpoints.iter().any(is_near) {
        endpoints.retain(is_near);
    }
}
