//! Compiles a route's rules, and puts them on the listeners that take the route.

use std::sync::Arc;

use lodesman_objects::{Key, Name, ObjectRef, gateway::Route};

use super::{Environment, Gateways, Stale};
use crate::{
    gateway::{
        admission::Admitter,
        backend_tls::ClientCertificate,
        plan::parent_of,
        roster::{Attachment, Rules},
        rules, strays,
    },
    shared::{findings::Stage, report::Reporter},
};

/// What is kept of a route between updates.
pub(super) struct KnownRoute {
    pub object: Arc<Route>,
    /// One for each client certificate that its Gateways have. It has none if it is not ours.
    variants: Box<[Arc<Rules>]>,
    needs: Box<[ObjectRef]>,
    /// The names that it asks for on the Ingresses' address. One that it serves there has the
    /// namespace of its listener.
    pub shared: Box<[(Name, Option<Name>)]>,
    /// Each BackendTLSPolicy of its backends, with each Gateway that accepts the route.
    pub ancestry: Box<[(Key, Key)]>,
}

impl Gateways {
    pub(super) fn attach(&mut self, route: &ObjectRef, stale: &mut Stale, env: &mut Environment) {
        let stored = env.store.gateway.routes.get(route);
        let earlier = self.routes.remove(route);
        let Some(object) = stored.or(earlier.as_ref().map(|it| &it.object)).cloned() else {
            return;
        };
        let mut known = earlier.unwrap_or_else(|| KnownRoute::new(object.clone()));
        let mut parents = Vec::from_iter(parents_of(&known.object));
        parents.iter().for_each(|parent| self.by_parent.remove(parent, route));
        known.object = object;
        for parent in stored.into_iter().flat_map(|it| parents_of(it)) {
            self.by_parent.insert(&parent, route);
            parents.push(parent);
        }
        parents.sort_unstable();
        parents.dedup();
        let clients = stored.map(|it| self.clients_of(it, env)).unwrap_or_default();
        if stale.rules.contains(route) || !known.variants.iter().map(|it| &it.client).eq(&clients) {
            self.compile_rules(route, &mut known, clients, env);
        }
        for parent in parents {
            self.attach_to(&parent, (route, &known), stale, env);
        }
        // A deleted route is kept until its verdict has been withdrawn.
        self.routes.insert(route.clone(), known);
        stale.verdicts.insert(route.clone());
    }

    /// The distinct client certificates of the route's Gateways.
    fn clients_of(&self, route: &Route, env: &Environment) -> Vec<ClientCertificate> {
        let mut clients = Vec::new();
        for site in parents_of(route).filter_map(|parent| self.sites.get(&parent)) {
            if !clients.contains(&site.parent.client) {
                clients.push(site.parent.client.clone());
            }
        }
        // Files often hold a route without its Gateway, and its rules are still worth checking.
        if clients.is_empty()
            && env.options.from_files
            && !parents_of(route).any(|parent| strays::exists(&parent, env.store))
        {
            clients.push(ClientCertificate::None);
        }
        clients
    }

    fn compile_rules(
        &mut self,
        route: &ObjectRef,
        known: &mut KnownRoute,
        clients: Vec<ClientCertificate>,
        env: &mut Environment,
    ) {
        let (mut report, mut needs) = (Reporter::new(route.kind, &route.key), Vec::new());
        let compile = |client| {
            let context = rules::Context {
                options: env.options,
                store: env.store,
                backends: env.backends,
                report: &mut report,
                needs: &mut needs,
            };
            let mut compiled = rules::compile(&known.object, &client, context);
            compiled.matches.shrink_to_fit();
            Arc::new(Rules { route: known.object.clone(), client, compiled })
        };
        known.variants = clients.into_iter().map(compile).collect();
        needs.sort_unstable();
        needs.dedup();
        self.replace_needs(route, (&known.needs, &needs), env);
        known.needs = needs.into();
        env.findings.replace(Stage::Rules(route.clone()), report.diagnostics);
    }

    /// Tells each listener of a parent what the route brings to it now, which may be nothing.
    fn attach_to(
        &mut self,
        parent: &ObjectRef,
        (route, known): (&ObjectRef, &KnownRoute),
        stale: &mut Stale,
        env: &Environment,
    ) {
        let Some(site) = self.sites.get_mut(parent) else { return };
        let mut attachments = vec![None; site.rosters.len()];
        let rules = known.rules(&site.parent.client);
        for (index, reference) in known.object.parents.iter().enumerate() {
            if let Some(rules) = rules
                && parent_of(&reference.target, &route.key).as_ref() == Some(parent)
            {
                // The diagnostics come with the verdict, once all routes have their places.
                let unused = &mut Reporter::new(route.kind, &route.key);
                let admission = env.admitter(&known.object).admit(index, &site.parent, unused);
                for (listener, names) in admission.listeners {
                    attachments[listener] = Some(Attachment { rules: rules.clone(), names });
                }
            }
        }
        for (roster, attachment) in site.rosters.iter_mut().zip(attachments) {
            if roster.set(route, attachment, &mut stale.verdicts) {
                stale.sites.insert(parent.clone());
            }
        }
    }
}

impl Environment<'_> {
    pub(super) fn admitter<'a>(&'a self, route: &'a Route) -> Admitter<'a> {
        let from_files = self.options.from_files;
        Admitter { route, store: self.store, ingresses: self.ingresses, from_files }
    }
}

impl KnownRoute {
    fn new(object: Arc<Route>) -> Self {
        Self {
            object,
            variants: [].into(),
            needs: [].into(),
            shared: [].into(),
            ancestry: [].into(),
        }
    }

    pub fn rules(&self, client: &ClientCertificate) -> Option<&Arc<Rules>> {
        self.variants.iter().find(|rules| rules.client == *client)
    }

    pub fn policies(&self) -> impl Iterator<Item = &Key> {
        self.variants.iter().flat_map(|rules| &rules.compiled.policies)
    }
}

fn parents_of(route: &Route) -> impl Iterator<Item = ObjectRef> {
    route.parents.iter().filter_map(|parent| parent_of(&parent.target, &route.meta.key))
}
