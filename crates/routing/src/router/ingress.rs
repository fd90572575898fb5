//! Compiles one Ingress, by itself, into the routes that it claims.

mod bans;
mod groups;
mod last_good;
mod tls;

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{self as objects, FieldPath, Ingress, Key, Kind, Name, ObjectRef};

use self::last_good::LastGood;
use super::{
    backends::{Backends, first_port},
    certificates::Certificates,
    store::Store,
};
use crate::{
    Backend, Member, Options, Policy, Route, Settings,
    annotations::{self, AcceptedValues, Closes, Resolver},
    pattern::Room,
    release::Release,
    report::Report,
    snippet,
    table::{HostTls, PathPattern},
};

pub(super) struct Compiled {
    pub object: Arc<Ingress>,
    pub policy: Arc<Policy>,
    /// Sorted by name.
    pub hosts: Vec<HostClaim>,
    /// The objects whose changes call for compiling it again.
    pub needs: Vec<ObjectRef>,
    memory: Memory,
}

/// What an Ingress asks of one host.
pub(super) struct HostClaim {
    pub name: Name,
    pub routes: Vec<(Arc<Route>, Place)>,
    /// Takes what no rule does, if this Ingress is the host's oldest.
    pub implicit: Option<Arc<Route>>,
    pub tls: HostTls,
}

/// The indexes of a rule and of a path in it.
#[derive(Clone, Copy)]
pub(super) struct Place(pub usize, pub usize);

/// What stays in force from earlier versions while this one is broken.
#[derive(Clone, Default)]
struct Memory {
    values: AcceptedValues,
    release: Option<Arc<LastGood>>,
}

pub(super) struct Compiler<'a> {
    pub options: &'a Options,
    pub settings: &'a Settings,
    pub store: &'a Store,
    pub backends: &'a mut Backends,
    pub certificates: &'a mut Certificates,
    pub report: Report,
    pub needs: Vec<ObjectRef>,
}

impl Compiler<'_> {
    pub fn compile(&mut self, ingress: &Arc<Ingress>, earlier: Option<&Compiled>) -> Compiled {
        let _room = Room::open();
        // An Ingress that was deleted and made again starts afresh.
        let earlier = earlier.filter(|earlier| earlier.object.uid == ingress.uid);
        let mut memory = earlier.map(|earlier| earlier.memory.clone()).unwrap_or_default();
        let prefix = &self.options.annotations_prefix;
        let (mut policy, values) =
            annotations::read(ingress, prefix, self.settings, &memory.values, &mut self.report);
        policy.resolve(&mut self.resolver(&ingress.key));
        let paths = ingress.rules.iter().map(|rule| rule.paths.len() + 1).sum();
        snippet::bound_copies(&mut policy, paths, &mut self.resolver(&ingress.key));
        if let Some(rules) = policy.rules.held_against(ingress) {
            *policy.rules = rules;
        }
        let ban = self.ban(ingress, &policy);
        let is_banned = ban.is_some();
        let policy = Arc::new(ban.unwrap_or(policy));
        memory.values = values;
        self.check_canary(&policy);
        if ingress.rules.is_empty() || ingress.rules.iter().any(|rule| rule.host.is_empty()) {
            policy.external_auth.check_without_host(&mut self.resolver(&ingress.key));
        }

        let groups = self.groups(ingress, &policy);
        let releases = self.releases(ingress, &policy, &groups, &mut memory);
        let mut hosts = self.hosts(ingress, &policy);
        let positions: HashMap<Name, usize> =
            hosts.iter().enumerate().map(|(index, host)| (host.name.clone(), index)).collect();
        for (group, release) in groups.iter().zip(releases) {
            let route = Route {
                release: release.through_cluster_ips(policy.balancing.uses_cluster_ip),
                ..self.route(ingress, &policy, group.host, group.path, group.is_exact)
            };
            if let (Some(route), Some(&host)) =
                (self.with_pattern(route, group.place), positions.get(group.host))
            {
                hosts[host].routes.push((Arc::new(route), group.place));
            }
        }
        if is_banned {
            hosts.retain(|host| policy.closed_by.is_some() && !host.routes.is_empty());
            hosts.iter_mut().for_each(|host| host.implicit = None);
        }
        self.needs.sort_unstable();
        self.needs.dedup();
        Compiled { object: ingress.clone(), policy, hosts, needs: self.needs.to_vec(), memory }
    }

    fn resolver<'r>(&'r mut self, owner: &'r Key) -> Resolver<'r> {
        Resolver {
            owner,
            prefix: Some(&self.options.annotations_prefix),
            settings: self.settings,
            store: self.store,
            report: &mut self.report,
            needs: &mut self.needs,
        }
    }

    fn hosts(&mut self, ingress: &Ingress, policy: &Arc<Policy>) -> Vec<HostClaim> {
        let field = FieldPath::root("spec").field("defaultBackend");
        let own =
            ingress.default_backend.as_ref().map(|backend| self.backend(ingress, backend, field));
        let mut names: Vec<Name> = ingress.rules.iter().map(|rule| rule.host.clone()).collect();
        if names.is_empty() && own.is_some() {
            names.push("".into());
        }
        names.sort_unstable();
        names.dedup();
        let claim = |name: Name| {
            // Only an Ingress without rules gives its default backend to the whole cluster.
            let implicit = (!name.is_empty() || ingress.rules.is_empty()).then(|| {
                let mut route = self.route(ingress, policy, &name, &"/".into(), false);
                route.release =
                    Release::single(route.id, own.clone().or_else(|| self.default_backend()))
                        .through_cluster_ips(own.is_some() && policy.balancing.uses_cluster_ip);
                route.is_implicit = true;
                route.is_default_backend = own.is_none();
                Arc::new(route)
            });
            HostClaim { tls: self.tls(ingress, &name), name, routes: Vec::new(), implicit }
        };
        names.into_iter().map(claim).collect()
    }

    /// The route that serves when no Ingress claims the catch-all host.
    pub fn unclaimed_route(&mut self) -> Route {
        let mut policy = self.settings.policy.clone();
        policy.resolve(&mut self.resolver(&Key::new("", "")));
        let policy = self.settings.auth.policy_for("/", &Arc::new(policy));
        let route = Route::new(None, "".into(), "/".into(), false, policy);
        let release = Release::single(route.id, self.default_backend());
        Route { release, is_implicit: true, is_default_backend: true, ..route }
    }

    fn route(
        &mut self,
        ingress: &Ingress,
        policy: &Arc<Policy>,
        host: &Name,
        path: &Name,
        is_exact: bool,
    ) -> Route {
        let route = Route::new(
            Some(ingress.key.clone()),
            host.clone(),
            path.clone(),
            is_exact,
            self.settings.auth.policy_for(path, policy),
        );
        let fallback = policy.default_backend.clone().map(|name| {
            let service = ingress.key.sibling(name);
            let backend =
                objects::Backend { port: first_port(self.store, &service), service: service.name };
            let field = FieldPath::annotation(format!(
                "{}/default-backend",
                self.options.annotations_prefix
            ));
            Member::new(route.id, self.backend(ingress, &backend, field), true)
        });
        Route { fallback, ..route }
    }

    /// `None` drops a route whose path is a broken expression.
    fn with_pattern(&mut self, mut route: Route, place: Place) -> Option<Route> {
        if !route.policy.redirects.use_regex && route.rewrite().is_none() {
            return Some(route);
        }
        let field = place.field().field("path");
        match PathPattern::new(&route.path) {
            Ok(pattern) => {
                let highest = route.rewrite().and_then(|rewrite| rewrite.highest_capture());
                if let Some(group) = highest.filter(|group| *group > pattern.groups()) {
                    let message = format!(
                        "`rewrite-target` uses ${group}, which is always empty for this path"
                    );
                    self.report.warn(field, message);
                }
                route.pattern = Some(pattern);
            }
            Err(cause) => {
                let error = self
                    .report
                    .error(field, format!("this regular expression is invalid: {cause}"));
                if !route.policy.is_guarded() {
                    error.help = Some("the path is not served".into());
                    return None;
                }
                // Dropping it would hand guarded requests to a neighbour without the guard.
                error.help =
                    Some("the path is guarded, so all that it could match answers 503".into());
                Arc::make_mut(&mut route.policy).close(Closes::Route, "use-regex");
                route.pattern = Some(PathPattern::start_of(&route.path));
            }
        }
        Some(route)
    }

    fn backend(
        &mut self,
        ingress: &Ingress,
        backend: &objects::Backend,
        field: FieldPath,
    ) -> Arc<Backend> {
        let service = ingress.key.sibling(backend.service.clone());
        let backend = self.backends.get(self.store, &service, &backend.port);
        let fault = self.backends.fault(self.store, &backend);
        if let Some(fault) = fault {
            self.report.warn(field, fault).help = Some("no request is sent to it".into());
        }
        self.needs.push(ObjectRef::new(Kind::Service, service));
        backend
    }

    fn default_backend(&mut self) -> Option<Arc<Backend>> {
        let service = self.options.default_backend_service.as_ref()?;
        self.needs.push(ObjectRef::new(Kind::Service, service.clone()));
        Some(self.backends.get(self.store, service, &first_port(self.store, service)))
    }
}

impl Place {
    pub fn field(self) -> FieldPath {
        FieldPath::root("spec")
            .field("rules")
            .index(self.0)
            .field("http")
            .field("paths")
            .index(self.1)
    }
}

impl Compiled {
    /// Sorts the oldest first, and one that is not stored yet last. The tie-break is ingress-nginx's.
    pub fn seniority(&self) -> impl Ord + use<> {
        let object = &self.object;
        (object.created.is_none(), object.created, Reverse(object.key.to_string()))
    }

    pub fn claim(&self, host: &Name) -> Option<&HostClaim> {
        self.hosts.get(self.hosts.binary_search_by(|claim| claim.name.cmp(host)).ok()?)
    }
}
