//! The router's part in Gateway API: it runs that front end, puts the Gateways' ports into the
//! table, and passes on what the cluster must know.

use std::sync::Arc;

use lodesman_objects::{Key, Kind, Name, ObjectRef};
use lodesman_route::{Listener, ListenerId};

use super::{Router, Stale};
use crate::{
    gateway::{
        exposure::{Exposure, WantedService},
        front::Environment,
        status::Status,
    },
    ingress::snapshot::Snapshot,
};

/// The ConfigMap's keys that guard every Ingress, but no route of a Gateway.
const GLOBAL_GUARDS: [&str; 5] = [
    "bind-address",
    "global-auth-url",
    "allowlist-source-range",
    "whitelist-source-range",
    "denylist-source-range",
];

impl Router {
    /// Says what a Gateway's Service has now. It takes effect at the next [`Self::apply`].
    pub fn set_exposure(&mut self, gateway: &Key, exposure: Option<Exposure>) {
        self.gateways.set_exposure(gateway, exposure);
    }

    /// Says where the Ingresses are reached, which is also where the Gateways that share their
    /// address are. It takes effect at the next [`Self::apply`].
    pub fn set_ingress_addresses(&mut self, addresses: Vec<Name>) {
        self.gateways.set_ingress_addresses(addresses);
    }

    /// One Service for each Gateway of ours that does not share the Ingresses' address, sorted by
    /// the Gateway's key. A Gateway with a fault is listed too, so that it keeps its address.
    pub fn wanted_services(&self) -> Vec<WantedService> {
        self.gateways.wanted_services(&self.store)
    }

    /// `None` for an object that is not ours.
    pub fn status(&self, object: &ObjectRef) -> Option<Arc<Status>> {
        self.gateways.statuses.get(object)
    }

    /// All stored objects of Gateway API that can have a status, whether they are ours or not.
    pub fn gateway_objects(&self) -> Vec<ObjectRef> {
        let store = &self.store.gateway;
        let keys = (store.classes.keys().map(|key| (Kind::GatewayClass, key)))
            .chain(store.gateways.keys().map(|key| (Kind::Gateway, key)))
            .chain(store.listener_sets.keys().map(|key| (Kind::ListenerSet, key)))
            .chain(store.tls_policies.keys().map(|key| (Kind::BackendTLSPolicy, key)));
        let others = keys.map(|(kind, key)| ObjectRef::new(kind, key.clone()));
        others.chain(store.routes.keys().cloned()).collect()
    }

    /// The statuses that have changed since the last call, sorted by object. An object that is no
    /// longer ours has `None`.
    pub fn take_statuses(&mut self) -> Vec<(ObjectRef, Option<Arc<Status>>)> {
        self.gateways.statuses.take_changed()
    }

    /// This runs after the Ingresses, since their hosts decide what a sharing Gateway serves.
    pub(super) fn compile_gateways(&mut self, stale: &mut Stale) {
        if stale.listeners {
            self.gateways.mark_all();
        }
        self.gateways.mark_ingress_names(stale.hosts.iter().chain(&stale.aliases));
        let Self {
            ref options, ref settings, ref store, ref served, ref by_host, ref table, ..
        } = *self;
        let map = options.configmap.as_ref().and_then(|key| store.config_maps.get(key));
        let value = |key: &str| map?.data.get(key);
        let snippets = &settings.snippets;
        let snippets =
            [("server-snippet", &snippets.server), ("location-snippet", &snippets.location)];
        let is_set = |key: &&str| value(key).is_some_and(|it| !it.trim().is_empty());
        // A snippet that could not be compiled may have been a guard too.
        let guarding =
            snippets.into_iter().filter(|(_, it)| it.as_ref().is_none_or(|it| it.is_guard()));
        let global_guard =
            GLOBAL_GUARDS.into_iter().chain(guarding.map(|(key, _)| key)).find(is_set);
        let http_guards = settings.snippets.http.as_ref().is_some_and(|it| it.is_guarded())
            || settings.policy.closed_by.as_deref() == Some("http-snippet");
        let global_guard = global_guard.or(http_guards.then_some("http-snippet"));
        let ports_differ = self.gateways.update(&mut Environment {
            options,
            store,
            ingresses: &Snapshot { options, settings, store, served, by_host, table },
            own_listeners: &self.own_listeners,
            global_guard,
            backends: &mut self.backends,
            certificates: &mut self.certificates,
            findings: &mut self.findings,
            wanted: &mut self.wanted,
            released: &mut stale.released,
        });
        if ports_differ || stale.listeners {
            self.publish_listeners();
        }
    }

    fn publish_listeners(&mut self) {
        let (mut listeners, mut unbound) = (self.own_listeners.clone(), Vec::new());
        for port in self.gateways.ports() {
            let Some(number) = port.bound else {
                unbound.push((port.protocol, port.servers.clone()));
                continue;
            };
            let id = ListenerId { protocol: port.protocol, port: number };
            let servers = Some(port.servers.clone());
            match self.own_listeners.iter().position(|own| own.id == id) {
                Some(shared) => listeners[shared].servers = servers,
                None => listeners.push(Listener { id, service: None, servers }),
            }
        }
        let table = Arc::make_mut(&mut self.table);
        table.set_listeners(listeners);
        table.unbound = unbound;
    }
}
