//! Keeps the classes, Gateways and ListenerSets up to date, with the servers of their listeners.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, FieldPath, Key, Kind, ObjectRef, gateway::Gateway};
use lodesman_route::{HostMap, Server, Source};

use super::{Environment, Gateways, Stale};
use crate::{
    gateway::{
        addresses::Network,
        admission::sharing,
        class,
        conflicts::Claims,
        credentials::Credentials,
        listener::{Judge, Judged},
        plan::{Parent, Planner},
        ports::{Candidate, Ports},
        roster::Roster,
        status::{Status, StatusBody},
        strays,
    },
    shared::{findings::Stage, report::Reporter},
};

/// A Gateway of ours.
pub(super) struct Planned {
    pub gateway: Arc<Gateway>,
    /// What it and its ListenerSets need.
    needs: Vec<ObjectRef>,
}

/// A Gateway or a ListenerSet, with the routes of each of its listeners.
pub(super) struct Site {
    pub parent: Parent,
    pub rosters: Vec<Roster>,
}

impl Gateways {
    pub(super) fn judge_class(&mut self, key: &Key, env: &mut Environment) {
        let (object, mut report) = (
            ObjectRef::new(Kind::GatewayClass, key.clone()),
            Reporter::new(Kind::GatewayClass, key),
        );
        let ours = env.store.gateway.classes.get(key).filter(|it| class::is_ours(it, env.options));
        let status = ours.map(|it| Status::of(&it.meta, class::judge(it, &mut report)));
        self.statuses.set(&object, status);
        env.findings.replace(Stage::Gateway(object), report.diagnostics);
    }

    pub(super) fn plan_gateways(&mut self, stale: &mut Stale, env: &mut Environment) {
        let stored = &env.store.gateway.gateways;
        let mut keys = Vec::from_iter(std::mem::take(&mut stale.gateways));
        keys.sort_unstable_by_key(|key| stored.get(key).map(|gateway| gateway.meta.seniority()));
        let mut shared = Claims::default();
        for key in keys {
            let object = ObjectRef::new(Kind::Gateway, key.clone());
            let earlier = self.planned.remove(&key).map(|it| it.needs).unwrap_or_default();
            let planned = self.plan_gateway(&object, &mut shared, stale, env);
            let needs = planned.as_ref().map_or(&[][..], |planned| &planned.needs);
            self.replace_needs(&object, (&earlier, needs), env);
            self.planned.extend(planned.map(|planned| (key, planned)));
        }
    }

    /// Returns `None` if the Gateway is gone, or not ours.
    fn plan_gateway(
        &mut self,
        object: &ObjectRef,
        shared: &mut Claims,
        stale: &mut Stale,
        env: &mut Environment,
    ) -> Option<Planned> {
        let Environment { options, store, own_listeners, global_guard, .. } = *env;
        let sets = self.sets_of.get(&object.key);
        let mut sets: Vec<_> =
            sets.filter_map(|key| Some(&**store.gateway.listener_sets.get(key)?)).collect();
        sets.sort_unstable_by_key(|set| set.meta.seniority());
        let stored = store.gateway.gateways.get(&object.key);
        let (gateway, class) = match stored.map(|it| (it, class::of(it, store, options))) {
            Some((gateway, Ok(class))) => (gateway, class),
            other => {
                // In a cluster it is normal for other controllers to have Gateways, so only files
                // get a warning.
                let mut report = Reporter::new(Kind::Gateway, &object.key);
                if let Some((_, Err(cause))) = other.filter(|_| options.from_files) {
                    let field = FieldPath::root("spec").field("gatewayClassName");
                    report.warn(field, format!("this Gateway is not served: {cause}"));
                }
                self.replace_site(object, None, report.diagnostics, stale, env);
                for set in sets {
                    let found = options.from_files.then(|| strays::listener_set(set, store));
                    let object = ObjectRef::new(Kind::ListenerSet, set.meta.key.clone());
                    self.replace_site(&object, None, found.unwrap_or_default(), stale, env);
                }
                return None;
            }
        };
        let (exposure, ingress_addresses) = (self.exposure_of(gateway), &self.ingress_addresses);
        let judge = Judge {
            network: Network { options, gateway, exposure, ingress_addresses, own_listeners },
            credentials: Credentials { store, certificates: env.certificates, needs: Vec::new() },
            client_checks: HashMap::default(),
        };
        let mut planner = Planner { judge, class, sets, shared, global_guard };
        let (parents, needs) = (planner.plan(), planner.judge.credentials.needs);
        for (parent, report) in parents {
            self.replace_site(&parent.object.clone(), Some(parent), report.diagnostics, stale, env);
        }
        Some(Planned { gateway: gateway.clone(), needs })
    }

    /// The routes stay where they are if the new parent would attach them as the old one did.
    pub(super) fn replace_site(
        &mut self,
        object: &ObjectRef,
        parent: Option<Parent>,
        diagnostics: Vec<Diagnostic>,
        stale: &mut Stale,
        env: &mut Environment,
    ) {
        env.findings.replace(Stage::Gateway(object.clone()), diagnostics);
        let site = match (self.sites.remove(object), parent) {
            (None, None) => return,
            (Some(site), Some(parent)) if site.has_terms_of(&parent) => Some(site.renew(parent)),
            (_, parent) => {
                stale.attachments.extend(self.by_parent.get(object).cloned());
                parent.map(Site::new)
            }
        };
        self.sites.extend(site.map(|site| (object.clone(), site)));
        stale.sites.insert(object.clone());
        stale.ports = true;
    }

    /// Builds the servers and the status of the parents that have changed, and returns whether the
    /// ports differ.
    pub(super) fn settle_sites(&mut self, stale: &mut Stale, env: &mut Environment) -> bool {
        let mut differs = false;
        for object in &stale.sites {
            let status = self.sites.get_mut(object).map(|site| {
                for (index, roster) in site.rosters.iter_mut().enumerate() {
                    roster.settle(&mut stale.verdicts);
                    differs |= !stale.ports
                        && self.ports.refresh(&(object.clone(), index), &roster.server);
                }
                site.status()
            });
            self.statuses.set(object, status);
        }
        if stale.ports {
            let ports = self.group_ports(env);
            differs = !ports.is_same(&self.ports);
            self.ports = ports;
        }
        differs
    }

    fn group_ports(&self, env: &mut Environment) -> Ports {
        let mut gateways: Vec<_> = self.planned.values().map(|it| &it.gateway).collect();
        gateways.sort_unstable_by_key(|gateway| gateway.meta.seniority());
        let (mut ports, mut diagnostics) = (Ports::new(env.own_listeners), Vec::new());
        for gateway in gateways {
            let listeners = self.sites_of(&gateway.meta.key).flat_map(|site| {
                let listeners = site.parent.listeners.iter().zip(&site.rosters).enumerate();
                listeners.map(|(index, (listener, roster))| Candidate {
                    reference: (site.parent.object.clone(), index),
                    listener,
                    server: &roster.server,
                })
            });
            ports.add(gateway, listeners, env.options, &mut diagnostics);
        }
        env.findings.replace(Stage::Ports, diagnostics);
        ports
    }

    fn sites_of(&self, gateway: &Key) -> impl Iterator<Item = &Site> {
        let sets =
            self.sets_of.get(gateway).map(|it| ObjectRef::new(Kind::ListenerSet, it.clone()));
        let objects = [ObjectRef::new(Kind::Gateway, gateway.clone())].into_iter().chain(sets);
        objects.filter_map(|object| self.sites.get(&object))
    }
}

impl Site {
    fn new(parent: Parent) -> Self {
        let Key { namespace, name } = parent.gateway.clone();
        let gateway = Source { kind: Kind::Gateway.name(), namespace, name };
        let roster = |listener: &Judged| {
            Roster::new(Server {
                gateway: gateway.clone(),
                name: listener.terms.name.clone(),
                hostname: listener.terms.hostname.clone(),
                tls: listener.tls.clone(),
                hosts: HostMap::default(),
                streams: HostMap::default(),
            })
        };
        Self { rosters: parent.listeners.iter().map(roster).collect(), parent }
    }

    fn has_terms_of(&self, other: &Parent) -> bool {
        let [one, two] = [&self.parent, other]
            .map(|parent| parent.listeners.iter().map(|it| (&it.terms, sharing(it))));
        self.parent.gateway == other.gateway && self.parent.client == other.client && one.eq(two)
    }

    fn renew(mut self, parent: Parent) -> Self {
        let pairs = self.parent.listeners.iter().zip(&parent.listeners);
        for ((earlier, listener), roster) in pairs.zip(&mut self.rosters) {
            if !earlier.has_same_tls(listener) {
                Arc::make_mut(&mut roster.server).tls = listener.tls.clone();
            }
        }
        Self { parent, ..self }
    }

    fn status(&self) -> Status {
        let mut status = self.parent.status.clone();
        if let StatusBody::Gateway { listeners, .. } | StatusBody::ListenerSet { listeners, .. } =
            &mut status.body
        {
            for (listener, roster) in listeners.iter_mut().zip(&self.rosters) {
                listener.attached_routes = roster.count();
            }
        }
        status
    }
}
