//! Finds what has to be done again after a batch of changes.

use foldhash::HashSet;
use lodesman_objects::{
    Key, Kind, Name, ObjectRef,
    gateway::{Filter, Namespaces, Route},
};

use super::{Environment, Gateways, targets};
use crate::gateway::{addresses::is_sharing, plan::parent_of};

/// The first fields say what has changed, and `spread` turns them into the later ones. Each step of
/// an update adds work only for the steps after it.
#[derive(Default)]
pub(super) struct Stale {
    all_gateways: bool,
    sets: HashSet<Key>,
    /// The namespaces whose ReferenceGrants have changed.
    grants: HashSet<Name>,
    /// The namespaces whose labels have changed.
    labels: HashSet<Name>,
    edited_policies: HashSet<Key>,

    pub classes: HashSet<Key>,
    pub gateways: HashSet<Key>,
    /// The routes whose rules must be compiled again.
    pub rules: HashSet<ObjectRef>,
    /// The routes that may attach differently.
    pub attachments: HashSet<ObjectRef>,
    /// The Gateways and ListenerSets whose servers and status may differ.
    pub sites: HashSet<ObjectRef>,
    /// The listeners must be grouped into ports anew.
    pub ports: bool,
    /// The routes whose status may differ.
    pub verdicts: HashSet<ObjectRef>,
    /// The BackendTLSPolicies whose status may differ.
    pub policies: HashSet<Key>,
}

impl Gateways {
    /// Notes that an object of any kind has changed.
    pub fn mark(&mut self, object: &ObjectRef) {
        let (stale, key) = (&mut self.stale, &object.key);
        match object.kind {
            Kind::GatewayClass => {
                stale.classes.insert(key.clone());
                stale.all_gateways = true;
            }
            Kind::Gateway => drop(stale.gateways.insert(key.clone())),
            Kind::ListenerSet => drop(stale.sets.insert(key.clone())),
            Kind::ReferenceGrant => drop(stale.grants.insert(key.namespace.clone())),
            Kind::BackendTLSPolicy => drop(stale.edited_policies.insert(key.clone())),
            Kind::Namespace => drop(stale.labels.insert(key.name.clone())),
            kind if Kind::GATEWAY.contains(&kind) => drop(stale.rules.insert(object.clone())),
            _ => {
                for user in self.by_need.get(object) {
                    match user.kind {
                        Kind::Gateway => stale.gateways.insert(user.key.clone()),
                        Kind::BackendTLSPolicy => stale.policies.insert(user.key.clone()),
                        _ => stale.rules.insert(user.clone()),
                    };
                }
            }
        }
    }

    /// Notes that something has changed which all Gateways depend on.
    pub fn mark_all(&mut self) {
        self.stale.all_gateways = true;
    }

    /// Whether the next update may take traffic off a backend.
    pub fn routes_change(&self) -> bool {
        !self.stale.rules.is_empty() || !self.stale.gateways.is_empty()
    }

    /// Finds the Gateways, routes and policies that the changes bear on.
    pub(super) fn spread(&mut self, stale: &mut Stale, env: &mut Environment) {
        for key in std::mem::take(&mut stale.sets) {
            self.move_set(key, stale, env);
        }
        if !stale.labels.is_empty() {
            self.spread_labels(stale);
        }
        if !stale.edited_policies.is_empty() {
            self.spread_policies(stale, env);
        }
        let store = &env.store.gateway;
        if !stale.grants.is_empty() {
            stale.all_gateways = true;
            let users = store.routes.iter().filter(|(_, it)| refers_into(it, &stale.grants));
            stale.rules.extend(users.map(|(route, _)| route.clone()));
        }
        // From files, the hint for a misspelt parent depends on all the parents that there are.
        if env.options.from_files && (stale.all_gateways || !stale.gateways.is_empty()) {
            stale.all_gateways = true;
            stale.gateways.extend(self.sets_of.entries().cloned());
            stale.attachments.extend(self.routes.keys().cloned());
        }
        // The Gateways on the Ingresses' address compete for its hostnames.
        let shares = |key: &Key| {
            let earlier = self.planned.get(key).map(|planned| &planned.gateway);
            earlier.into_iter().chain(store.gateways.get(key)).any(|it| is_sharing(it))
        };
        if stale.all_gateways {
            stale.gateways.extend(store.gateways.keys().cloned());
        } else if stale.gateways.iter().any(shares) {
            stale.gateways.extend(store.gateways.keys().filter(|key| shares(key)).cloned());
        }
    }

    /// Files a ListenerSet under the Gateway that it names now.
    fn move_set(&mut self, key: Key, stale: &mut Stale, env: &mut Environment) {
        let gateway = env.store.gateway.listener_sets.get(&key).map(|set| {
            let parent = parent_of(&set.parent, &key).filter(|it| it.kind == Kind::Gateway);
            // No Gateway is without a namespace, so a parent of another kind is never found.
            parent.map_or_else(|| Key::new("", set.parent.name.clone()), |parent| parent.key)
        });
        if let Some(earlier) = self.gateway_of.remove(&key) {
            self.sets_of.remove(&earlier, &key);
            if gateway.as_ref() != Some(&earlier) {
                let object = ObjectRef::new(Kind::ListenerSet, key.clone());
                self.replace_site(&object, None, Vec::new(), stale, env);
            }
            stale.gateways.insert(earlier);
        }
        if let Some(gateway) = gateway {
            self.sets_of.insert(&gateway, &key);
            self.gateway_of.insert(key, gateway.clone());
            stale.gateways.insert(gateway);
        }
    }

    /// Labels matter only to a parent that has a selector, and only for what names that parent.
    fn spread_labels(&self, stale: &mut Stale) {
        let is_selector = |allowed: &Namespaces| matches!(allowed, Namespaces::Selected(_));
        let is_relabelled = |key: &Key| stale.labels.contains(&key.namespace);
        for (key, planned) in &self.planned {
            if is_selector(&planned.gateway.allowed_listeners)
                && self.sets_of.get(key).any(is_relabelled)
            {
                stale.gateways.insert(key.clone());
            }
        }
        for (object, site) in &self.sites {
            if site.parent.listeners.iter().any(|it| is_selector(&it.terms.namespaces)) {
                let routes = self.by_parent.get(object).filter(|it| is_relabelled(&it.key));
                stale.attachments.extend(routes.cloned());
            }
        }
    }

    /// A policy competes with the others of its namespace, so they are all judged again.
    fn spread_policies(&self, stale: &mut Stale, env: &Environment) {
        let stored = &env.store.gateway.tls_policies;
        let edited = std::mem::take(&mut stale.edited_policies);
        let namespaces: HashSet<_> = edited.iter().map(|key| key.namespace.clone()).collect();
        let is_near = |key: &Key| namespaces.contains(&key.namespace);
        for service in edited.iter().filter_map(|key| stored.get(key)).flat_map(|it| targets(it)) {
            let users = self.by_need.get(&service).filter(|user| self.routes.contains_key(user));
            stale.rules.extend(users.cloned());
        }
        let users = self.routes.iter().filter(|(_, route)| route.policies().any(is_near));
        stale.rules.extend(users.map(|(route, _)| route.clone()));
        stale.policies.extend(stored.keys().filter(|key| is_near(key)).cloned().chain(edited));
    }
}

/// Whether the route has a backend or a mirror in one of these namespaces, other than its own.
fn refers_into(route: &Route, namespaces: &HashSet<Name>) -> bool {
    let backends = || route.rules.iter().flat_map(|rule| &rule.backends);
    let filters = route.rules.iter().flat_map(|rule| &rule.filters);
    let mirrors = filters.chain(backends().flat_map(|it| &it.filters)).filter_map(|it| match it {
        Filter::Mirror { target, .. } => Some(target),
        _ => None,
    });
    let targets = backends().map(|backend| &backend.target).chain(mirrors);
    targets
        .filter_map(|target| target.namespace.as_ref())
        .any(|namespace| *namespace != route.meta.key.namespace && namespaces.contains(namespace))
}
