//! What the metrics say of a table: the objects that it was compiled from, the routes that cannot
//! serve, and a hash by which replicas are compared.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::{Arc, LazyLock},
};

use super::{RouteTable, route::Route};
use crate::{
    name::{Name, Source},
    split::Member,
};

/// What only the compiler knows of a table's objects. It changes without the table, as when a
/// Service gains a pod, so all tables of one compiler share a cell for it.
#[derive(Debug)]
pub struct Inventory {
    /// The objects that have an error.
    pub invalid: Vec<Source>,
    /// The Ingresses that name a Service which does not exist.
    pub lacking_a_service: BTreeSet<Source>,
    /// A hash of all objects that are in use. It takes long, so it waits until a scrape asks for it.
    pub hash: LazyLock<u64, Box<dyn FnOnce() -> u64 + Send>>,
}

impl Default for Inventory {
    fn default() -> Self {
        Self {
            invalid: Vec::new(),
            lacking_a_service: BTreeSet::new(),
            hash: LazyLock::new(Box::new(|| 0)),
        }
    }
}

impl RouteTable {
    pub fn inventory(&self) -> Arc<Inventory> {
        self.inventory.load_full()
    }

    pub fn set_inventory(&self, inventory: Inventory) {
        self.inventory.store(Arc::new(inventory));
    }

    /// The routes that refuse every request, because a guard or a filter cannot be honoured.
    pub fn closed_routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        let of_closed_hosts = self.hosts().filter(|host| host.closed_by.is_some());
        let is_closed = |it: &Route| it.policy.closed_by.is_some() || it.policy.fault.is_some();
        let by_host = of_closed_hosts.flat_map(|host| host.routes());
        (by_host.filter(move |route| !is_closed(route)))
            .chain(self.routes().filter(move |route| is_closed(route)))
            .filter(|route| !route.is_snippet)
    }

    /// A hash of all that the table serves by, which is the same on every replica of one version.
    ///
    /// Equal objects do not make equal tables, since a replica keeps the last good rules, ports and
    /// certificates while an edit is broken. So those are hashed as they are in force.
    pub fn config_hash(&self) -> u64 {
        let routes = self.routes().map(|route| {
            let split = route.split();
            let members: Vec<_> = route.members().map(canaries_of).collect();
            let place = (&route.source, &route.host, &route.path, route.is_exact, &route.rule);
            same_everywhere((place, split.rules, split.unmatched, members))
        });
        let certificates = self.certificates().map(|(host, certificate)| {
            let chain: Vec<&[u8]> = certificate.key.cert.iter().map(|it| it.as_ref()).collect();
            same_everywhere((host, chain))
        });
        // The HTTP and HTTPS ports are left out, since flags may give each replica its own.
        let ports = self.listeners.iter().map(|listener| {
            let service = listener.service.as_ref().map(|it| {
                (listener.id, &it.backend.name, it.expects_proxy_header, it.sends_proxy_header)
            });
            let servers = listener.servers.as_ref().filter(|set| !set.is_shared);
            same_everywhere((service, servers.map(|set| (listener.id, set.public_port))))
        });
        routes.chain(certificates).chain(ports).fold(*self.inventory().hash, u64::wrapping_add)
    }
}

impl Route {
    /// The members that should get some of the route's traffic, but have no pod to take it.
    pub fn members_without_endpoints(&self) -> impl Iterator<Item = &Member> {
        let is_forwarded = !self.is_default_backend && self.policy.redirects.fixed().is_none();
        let members = self.versions().iter().enumerate().filter(move |(index, member)| {
            let has_share = self.traffic.draws().any(|it| it.weights.get(*index) > Some(&0));
            is_forwarded && has_share && !member.is_ready() && !member.has_any_pod()
        });
        members.map(|(_, member)| member)
    }
}

/// A member's backend, with what the new pods of each Deployment behind it get.
fn canaries_of(member: &Member) -> (&Name, Vec<u64>) {
    let endpoints = member.backend.endpoints();
    let canaries = endpoints.canaries.iter().map(|canary| {
        let testers: Vec<_> = canary.testers.iter().map(ToString::to_string).collect();
        let pods = canary.backend.endpoints();
        same_everywhere((&canary.revision, canary.millionths, testers, &pods[..]))
    });
    (&member.backend.name, canaries.collect())
}

fn same_everywhere(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
