//! Finds the endpoints of each Service port, and keeps them up to date.
//!
//! All routes to one port share one [`Backend`], called a cell here. Its endpoints are replaced in
//! place, so that pods can come and go without any route being compiled again.

mod canaries;
mod zones;

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, Weak},
};

use foldhash::HashMap;
use lodesman_objects::{
    EndpointPort, EndpointSet, Key, Kind, PortRef, Protocol, Service, ServicePort,
};
use lodesman_route::{AddressGuard, Backend, BackendTls, CanaryPods, Endpoint, Endpoints};

use super::{
    names::{new_backend, port_ref, service_key},
    store::Store,
};

pub(crate) struct Backends {
    guard: AddressGuard,
    cluster_domain: String,
    /// By Service. A cell lives as long as a route holds it.
    cells: HashMap<Key, Vec<(Protocol, Weak<Backend>)>>,
    /// TLS settings by their id, so that routes with equal ones hold the authorities only once.
    tls: HashMap<u64, Weak<BackendTls>>,
}

impl Backends {
    pub fn new(guard: AddressGuard, cluster_domain: &str) -> Self {
        let cluster_domain = cluster_domain.trim_matches('.').to_ascii_lowercase();
        Self { guard, cluster_domain, cells: HashMap::default(), tls: HashMap::default() }
    }

    pub fn get(&mut self, store: &Store, service: &Key, port: &PortRef) -> Arc<Backend> {
        self.get_for(Protocol::Tcp, store, service, port)
    }

    pub fn get_for(
        &mut self,
        protocol: Protocol,
        store: &Store,
        service: &Key,
        port: &PortRef,
    ) -> Arc<Backend> {
        let cells = self.cells.entry(service.clone()).or_insert_with(|| Vec::with_capacity(1));
        cells.retain(|(_, cell)| cell.strong_count() > 0);
        let of_protocol = cells.iter().filter(|(each, _)| *each == protocol);
        let mut known = of_protocol.filter_map(|(_, cell)| cell.upgrade());
        known.find(|cell| port_ref(cell) == *port).unwrap_or_else(|| {
            let endpoints =
                endpoints(store, (service, port, protocol), &[], self.guard, &self.cluster_domain);
            let cell = Arc::new(new_backend(service, port, endpoints));
            cells.push((protocol, Arc::downgrade(&cell)));
            cell
        })
    }

    /// The TLS settings with this id that a route already holds, or else new ones.
    pub fn share_tls(&mut self, id: u64, make: impl FnOnce() -> BackendTls) -> Arc<BackendTls> {
        self.tls.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let made = Arc::new(make());
            self.tls.retain(|_, each| each.strong_count() > 0);
            self.tls.insert(id, Arc::downgrade(&made));
            made
        })
    }

    /// Why the backend cannot have any endpoint, such as a missing Service or port.
    pub fn fault(&self, store: &Store, backend: &Backend) -> Option<String> {
        self.fault_for(Protocol::Tcp, store, backend)
    }

    pub fn fault_for(
        &self,
        protocol: Protocol,
        store: &Store,
        backend: &Backend,
    ) -> Option<String> {
        resolve_for(protocol, store, &service_key(backend), &port_ref(backend), self.guard).err()
    }

    /// Brings the endpoints of a Service's cells up to date.
    ///
    /// If routes change in the same batch, a cell that would become empty keeps its endpoints for
    /// the table that is still serving. The result is then `true`, and the routes must be compiled
    /// again. This way, one edit can move traffic off a Service and delete it without failing a
    /// request.
    pub fn refresh(&mut self, store: &Store, service: &Key, routes_change: bool) -> bool {
        let Some(cells) = self.cells.get_mut(service) else { return false };
        let mut is_replaced = false;
        cells.retain(|(protocol, cell)| {
            let Some(cell) = cell.upgrade() else { return false };
            let (port, earlier) = (port_ref(&cell), cell.endpoints());
            let target = (service, &port, *protocol);
            let endpoints =
                endpoints(store, target, &earlier.canaries, self.guard, &self.cluster_domain);
            let turns_empty = endpoints.is_empty() && cell.is_ready()
                || endpoints.cluster_ip.is_none() && cell.cluster_ip().is_some();
            if routes_change && turns_empty {
                is_replaced = true;
                return false;
            }
            cell.set_endpoints(endpoints);
            true
        });
        is_replaced
    }

    pub fn forget(&mut self, service: &Key) {
        self.cells.remove(service);
    }
}

/// The port that a reference to a whole Service stands for.
pub(crate) fn first_port(store: &Store, service: &Key) -> PortRef {
    let first = store.services.get(service).and_then(|service| service.ports.first());
    PortRef::Number(first.map_or(80, |port| port.port))
}

/// `earlier` holds the canaries that the cell had before.
fn endpoints(
    store: &Store,
    (key, port, protocol): (&Key, &PortRef, Protocol),
    earlier: &[CanaryPods],
    guard: AddressGuard,
    cluster_domain: &str,
) -> Endpoints {
    let mut endpoints = resolve_for(protocol, store, key, port, guard).unwrap_or_default();
    if let Some(service) = store.services.get(key) {
        let address = service.cluster_ip.filter(|address| guard.refusal(*address).is_none());
        endpoints.cluster_ip =
            address.zip(service_port(service, port, protocol)).map(|(address, port)| {
                Arc::new(vec![Endpoint::Address(SocketAddr::new(address, port.port))].into())
            });
        endpoints.salt.clone_from(&service.uid);
        endpoints.outside_name =
            service.external_name.clone().filter(|name| !is_in_cluster(name, cluster_domain));
    }
    if protocol == Protocol::Tcp {
        canaries::set_apart(&mut endpoints, earlier, store, (key, port), guard);
    }
    // This comes last, so that a canary's share is measured against the pods of all zones.
    if let Some(service) = store.services.get(key) {
        zones::keep_near(&mut endpoints, store, service);
    }
    endpoints
}

fn is_in_cluster(name: &str, cluster_domain: &str) -> bool {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    let is_under = |domain| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
    is_under("svc") || is_under(cluster_domain)
}

pub(crate) fn resolve_for(
    protocol: Protocol,
    store: &Store,
    key: &Key,
    port: &PortRef,
    guard: AddressGuard,
) -> Result<Endpoints, String> {
    let service = store.services.get(key).ok_or_else(|| format!("there is no Service {key}"))?;
    let declared = service_port(service, port, protocol);
    let kind = if protocol == Protocol::Udp { "UDP" } else { "TCP" };
    let no_port = || format!("the Service {key} has no {kind} port {port}");
    if store.refuses_external_names && service.external_name.is_some() {
        return Err(format!("--disable-svc-external-name forbids the Service {key}"));
    }
    if let Some(host) = &service.external_name {
        let number = match (declared, port) {
            (Some(ServicePort { target: PortRef::Number(number), .. }), _)
            | (Some(ServicePort { port: number, .. }), _)
            | (None, PortRef::Number(number)) => *number,
            (None, PortRef::Name(_)) => return Err(no_port()),
        };
        return external(host, number, guard)
            .map(|endpoint| vec![endpoint].into())
            .map_err(|cause| format!("the Service {key} points to {host}, but {cause}"));
    }

    let declared = declared.ok_or_else(no_port)?;
    let ports = endpoint_ports(store, service, declared);
    let is_terminating = ports.clone().all(|(_, port, _)| port.ready.is_empty());
    let (allowed, refused): (Vec<_>, Vec<_>) = ports
        .flat_map(|(_, port, number)| {
            let addresses = if is_terminating { &port.terminating } else { &port.ready };
            addresses.iter().map(move |&address| SocketAddr::new(address, number))
        })
        .partition(|address| guard.refusal(address.ip()).is_none());
    if let (None, Some(address)) = (allowed.first(), refused.first()) {
        let cause = guard.refusal(address.ip()).unwrap_or_default();
        return Err(format!("the Service {key} has the endpoint {address}, but {cause}"));
    }
    let mut endpoints: Vec<_> = allowed.into_iter().map(Endpoint::Address).collect();
    endpoints.sort_unstable();
    endpoints.dedup();
    let mut endpoints = Endpoints::from(endpoints);
    endpoints.is_terminating = is_terminating;
    Ok(endpoints)
}

fn endpoint_sets<'s>(
    store: &'s Store,
    service: &Service,
) -> impl Iterator<Item = &'s EndpointSet> + Clone + use<'s> {
    let sets = store.endpoints.get(&service.key).map_or(&[][..], Vec::as_slice);
    // A dump of a cluster has both Endpoints and EndpointSlices. Only the slices are always
    // complete.
    let has_slices = sets.iter().any(|(kind, _)| *kind == Kind::EndpointSlice);
    let usable = sets.iter().filter(move |(kind, _)| !has_slices || *kind == Kind::EndpointSlice);
    usable.map(|(_, set)| &**set)
}

/// The ports in a Service's endpoints that stand for its port `declared`, each with the number to
/// connect to.
///
/// They are matched by name. If a slice has no port of that name, ingress-nginx uses its addresses
/// with the Service's `targetPort`, provided that is a number. So do we.
fn endpoint_ports<'s>(
    store: &'s Store,
    service: &'s Service,
    declared: &'s ServicePort,
) -> impl Iterator<Item = (&'s EndpointSet, &'s EndpointPort, u16)> + Clone {
    let named = move |port: &EndpointPort| {
        let is_only =
            service.ports.len() == 1 && (port.name.is_empty() || declared.name.is_empty());
        port.port.filter(|_| port.name == declared.name || is_only)
    };
    endpoint_sets(store, service).flat_map(move |set| {
        let ports = set
            .ports
            .iter()
            .filter(move |it| it.protocol == declared.protocol || it.port.is_none());
        let fallback = match declared.target {
            PortRef::Number(target) if ports.clone().all(|it| named(it).is_none()) => Some(target),
            _ => None,
        };
        ports.filter_map(move |port| Some((set, port, named(port).or(fallback)?)))
    })
}

/// Like ingress-nginx, this also finds a port by its target.
fn service_port<'s>(
    service: &'s Service,
    wanted: &PortRef,
    protocol: Protocol,
) -> Option<&'s ServicePort> {
    let mut ports = service.ports.iter().filter(|port| port.protocol == protocol);
    let by_own_name = ports.clone().find(|port| match wanted {
        PortRef::Number(number) => port.port == *number,
        PortRef::Name(name) => port.name == *name,
    });
    by_own_name.or_else(|| ports.find(|port| port.target == *wanted))
}

fn external(host: &str, port: u16, guard: AddressGuard) -> Result<Endpoint, &'static str> {
    let address = host.parse::<IpAddr>().ok();
    let is_localhost = host.trim_end_matches('.').eq_ignore_ascii_case("localhost");
    let known = address.or(is_localhost.then_some([127, 0, 0, 1].into()));
    if let Some(cause) = known.and_then(|address| guard.refusal(address)) {
        return Err(cause);
    }
    Ok(match address {
        Some(address) => Endpoint::Address(SocketAddr::new(address, port)),
        None => Endpoint::Name(host.into(), port),
    })
}
