//! Keeps what is compiled of Gateway API's objects, and brings it up to date after changes.
//!
//! The router marks what has changed, and then calls [`Gateways::update`]. The steps of an update are
//! in the submodules. Each does nothing to what comes out as it was, so marking too much costs time
//! but never changes the table or a status.

mod parents;
mod policies;
mod routes;
mod services;
mod sharing;
mod stale;
mod verdicts;

use std::collections::BTreeMap;

use foldhash::HashMap;
use lodesman_objects::{
    Key, Kind, Name, ObjectRef,
    gateway::{BackendTlsPolicy, Gateway, GatewayObject},
};
use lodesman_route::{AddressGuard, Listener};

use self::{
    parents::{Planned, Site},
    routes::KnownRoute,
    stale::Stale,
};
use super::{
    admission::IngressHosts,
    backend_tls::{self, ClientCertificate},
    class, credentials,
    exposure::Exposure,
    plan::parent_of,
    ports::{Port, Ports},
    rules,
    statuses::Statuses,
};
use crate::{
    options::Options,
    shared::{
        backends::Backends, certificates::Certificates, findings::Findings, index::Index,
        report::Reporter, store::Store,
    },
};

#[derive(Default)]
pub(crate) struct Gateways {
    pub statuses: Statuses,
    exposures: HashMap<Key, Exposure>,
    ingress_addresses: Vec<Name>,
    /// The Gateways that are ours.
    planned: HashMap<Key, Planned>,
    /// Those Gateways again, and their ListenerSets.
    sites: HashMap<ObjectRef, Site>,
    /// The Gateway that each ListenerSet names, and the other way round.
    gateway_of: HashMap<Key, Key>,
    sets_of: Index<Key>,
    /// All routes, also those that are not ours: their parent may become so.
    routes: HashMap<ObjectRef, KnownRoute>,
    by_parent: Index<ObjectRef, ObjectRef>,
    /// The routes by the names that they ask for on the Ingresses' address.
    by_shared_name: Index<Name, ObjectRef>,
    /// For each BackendTLSPolicy, how many routes of each Gateway it is relevant to.
    ancestors: HashMap<Key, BTreeMap<Key, usize>>,
    policy_needs: HashMap<Key, Vec<ObjectRef>>,
    /// The Gateways, routes and policies that use each Service, Secret or ConfigMap.
    by_need: Index<ObjectRef, ObjectRef>,
    ports: Ports,
    stale: Stale,
}

/// What the router lends for an update.
pub(crate) struct Environment<'a> {
    pub options: &'a Options,
    pub store: &'a Store,
    pub ingresses: &'a dyn IngressHosts,
    /// The listeners that are not any Gateway's.
    pub own_listeners: &'a [Listener],
    /// A key of the ConfigMap that guards all Ingresses.
    pub global_guard: Option<&'static str>,
    pub backends: &'a mut Backends,
    pub certificates: &'a mut Certificates,
    pub findings: &'a mut Findings,
    /// Gains the Secrets and ConfigMaps that have to be fetched.
    pub wanted: &'a mut Vec<ObjectRef>,
    /// Gains the objects that may no longer be needed.
    pub released: &'a mut Vec<ObjectRef>,
}

impl Gateways {
    /// Compiles what was marked, and returns whether [`Self::ports`] differ.
    pub fn update(&mut self, env: &mut Environment) -> bool {
        let mut stale = std::mem::take(&mut self.stale);
        self.spread(&mut stale, env);
        for key in &stale.classes {
            self.judge_class(key, env);
        }
        self.plan_gateways(&mut stale, env);
        stale.attachments.extend(stale.rules.iter().cloned());
        for route in &std::mem::take(&mut stale.attachments) {
            self.attach(route, &mut stale, env);
        }
        let ports_differ = self.settle_sites(&mut stale, env);
        for route in &std::mem::take(&mut stale.verdicts) {
            self.judge_route(route, &mut stale, env);
        }
        for key in &stale.policies {
            self.judge_policy(key, env);
        }
        ports_differ
    }

    pub fn ports(&self) -> &[Port] {
        &self.ports.all
    }

    pub fn needs(&self, object: &ObjectRef) -> bool {
        self.by_need.contains(object)
    }

    /// The objects that would be read if this one were stored.
    pub fn needs_of(
        &self,
        object: &GatewayObject,
        store: &Store,
        options: &Options,
        guard: AddressGuard,
    ) -> Vec<ObjectRef> {
        let (kind, key) = object.identity();
        let from = ObjectRef::new(kind, key.clone());
        let is_ours =
            |parent| parent_of(parent, key).is_some_and(|it| self.sites.contains_key(&it));
        let allows = |gateway: &Gateway| {
            let owner = &gateway.meta.key.namespace;
            store.gateway.admits(&gateway.allowed_listeners, owner, &key.namespace)
        };
        match object {
            GatewayObject::Gateway(gateway) if class::of(gateway, store, options).is_ok() => {
                credentials::needs(store, &from, &gateway.listeners, Some(gateway))
            }
            GatewayObject::ListenerSet(set)
                if self.planned.get(&set.parent.key(key)).is_some_and(|it| allows(&it.gateway)) =>
            {
                credentials::needs(store, &from, &set.listeners, None)
            }
            GatewayObject::BackendTlsPolicy(policy)
                if targets(policy).any(|service| self.needs(&service)) =>
            {
                backend_tls::needs(policy)
            }
            // A route needs a ConfigMap or a Secret only for the policy of a backend.
            GatewayObject::Route(route)
                if !store.gateway.tls_policies.is_empty()
                    && route.parents.iter().any(|parent| is_ours(&parent.target)) =>
            {
                let mut needs = Vec::new();
                let context = rules::Context {
                    options,
                    store,
                    backends: &mut Backends::new(guard, &options.cluster_domain),
                    report: &mut Reporter::new(kind, key),
                    needs: &mut needs,
                };
                rules::compile(route, &ClientCertificate::None, context);
                needs
            }
            _ => Vec::new(),
        }
    }

    /// Replaces what `user` needs.
    fn replace_needs(
        &mut self,
        user: &ObjectRef,
        (earlier, needs): (&[ObjectRef], &[ObjectRef]),
        env: &mut Environment,
    ) {
        if earlier == needs {
            return;
        }
        earlier.iter().for_each(|object| self.by_need.remove(object, user));
        needs.iter().for_each(|object| self.by_need.insert(object, user));
        env.released.extend_from_slice(earlier);
        if !env.options.from_files {
            env.wanted.extend(needs.iter().filter(|object| object.kind != Kind::Service).cloned());
        }
    }
}

/// The Services that a policy targets.
fn targets(policy: &BackendTlsPolicy) -> impl Iterator<Item = ObjectRef> {
    let services = policy.targets.iter().filter(|(target, _)| target.is("", "Service"));
    services.map(|(target, _)| ObjectRef::new(Kind::Service, target.key(&policy.meta.key)))
}
