//! Compiles one Ingress into the routes that it claims.
//!
//! It looks at no other Ingress, so a broken one harms only itself. `merge` later settles the
//! claims of several Ingresses on the same host.

mod bans;
mod groups;
mod last_good;
mod tls;

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{self as objects, FieldPath, Ingress, Key, Kind, Name, ObjectRef};
use lodesman_route::{
    Backend, BackendTls, Member, Route, Source, TrafficSplit,
    pattern::Room,
    table::{HostTls, PathPattern},
};

use self::last_good::LastGood;
use super::{
    annotations::{
        ANNOTATIONS,
        external_auth::check_without_host,
        read::{AcceptedValues, read_annotations},
        snippets::bound_copies,
    },
    declaration::resolve_all,
    policy::{Closes, IngressPolicy},
    resolver::Resolver,
    settings::IngressSettings,
};
use crate::{
    options::Options,
    shared::{
        backends::{Backends, first_port},
        certificates::Certificates,
        report::Reporter,
        store::Store,
    },
};

/// One Ingress with the routes that it claims, before any merge.
pub(crate) struct Compiled {
    pub object: Arc<Ingress>,
    /// Names the Ingress in its routes.
    pub source: Source,
    pub policy: Arc<IngressPolicy>,
    /// Sorted by name.
    pub hosts: Vec<HostClaim>,
    /// The objects that it uses. It is compiled again when one of them changes.
    pub needs: Vec<ObjectRef>,
    memory: Memory,
}

/// What an Ingress asks of one host.
pub(crate) struct HostClaim {
    pub name: Name,
    pub routes: Vec<(Arc<Route>, Place)>,
    /// The route for paths that no rule matches. It is used if this Ingress is the host's oldest.
    pub implicit: Option<Arc<Route>>,
    pub tls: HostTls,
}

/// The route for requests that no Ingress claims, and the policy that it was made from.
pub(crate) struct Unclaimed {
    pub route: Arc<Route>,
    pub policy: IngressPolicy,
}

/// The position of a path in the Ingress: `spec.rules[i].http.paths[j]`.
#[derive(Clone, Copy)]
pub(crate) struct Place(pub usize, pub usize);

/// The good values from earlier versions of the Ingress, which stay in force while an edit is
/// broken.
#[derive(Clone, Default)]
struct Memory {
    values: AcceptedValues,
    last_good: Option<Arc<LastGood>>,
}

/// Compiles one Ingress, and collects its diagnostics and the objects that it needs.
pub(crate) struct Compiler<'a> {
    pub options: &'a Options,
    pub settings: &'a IngressSettings,
    pub store: &'a Store,
    pub backends: &'a mut Backends,
    pub certificates: &'a mut Certificates,
    pub report: Reporter,
    pub needs: Vec<ObjectRef>,
}

impl Compiled {
    /// The values of its annotations, with the last good ones in place of those that are bad.
    pub fn values_in_force(&self) -> AcceptedValues {
        self.memory.values.clone()
    }
}

impl Compiler<'_> {
    pub fn compile(&mut self, ingress: &Arc<Ingress>, earlier: Option<&Compiled>) -> Compiled {
        let _room = Room::open();
        // An Ingress that was deleted and made again starts afresh.
        let earlier = earlier.filter(|earlier| earlier.object.uid == ingress.uid);
        let mut memory = earlier.map(|earlier| earlier.memory.clone()).unwrap_or_default();
        let prefix = &self.options.annotations_prefix;
        let (mut policy, values) =
            read_annotations(ingress, prefix, self.settings, &memory.values, &mut self.report);
        resolve_all(ANNOTATIONS, &mut policy, &mut self.resolver(&ingress.key));
        let paths = ingress.rules.iter().map(|rule| rule.paths.len() + 1).sum();
        bound_copies(&mut policy, paths, &mut self.resolver(&ingress.key));
        if let Some(rules) = policy.rules.held_against(ingress) {
            *policy.rules = rules;
        }
        let ban = self.ban(ingress, &policy);
        let is_banned = ban.is_some();
        let policy = Arc::new(ban.unwrap_or(policy));
        memory.values = values;
        self.check_canary(&policy);
        if ingress.rules.is_empty() || ingress.rules.iter().any(|rule| rule.host.is_empty()) {
            check_without_host(&policy.external_auth, &mut self.resolver(&ingress.key));
        }

        let groups = self.groups(ingress, &policy);
        let splits = self.splits(ingress, &policy, &groups, &mut memory);
        let tls = policy.protocol.is_secure().then(|| policy.backend_tls.for_backend());
        let mut hosts = self.hosts(ingress, &policy, tls.as_ref());
        let positions: HashMap<Name, usize> =
            hosts.iter().enumerate().map(|(index, host)| (host.name.clone(), index)).collect();
        for (group, traffic) in groups.iter().zip(splits) {
            let route = Route {
                traffic: with_backend_options(traffic, &policy, tls.as_ref()),
                ..self.route(ingress, &policy, group.host, group.path, group.is_exact)
            };
            if let (Some(route), Some(&host)) =
                (self.with_pattern(route, &policy, group.place), positions.get(group.host))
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
        Compiled {
            object: ingress.clone(),
            source: ingress_source(&ingress.key),
            policy,
            hosts,
            needs: self.needs.to_vec(),
            memory,
        }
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

    fn hosts(
        &mut self,
        ingress: &Ingress,
        policy: &IngressPolicy,
        tls: Option<&Arc<BackendTls>>,
    ) -> Vec<HostClaim> {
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
                route.traffic = match &own {
                    Some(own) => with_backend_options(
                        TrafficSplit::single(route.id, Some(own.clone())),
                        policy,
                        tls,
                    ),
                    None => TrafficSplit::single(route.id, self.default_backend()),
                };
                route.is_implicit = true;
                route.is_default_backend = own.is_none();
                // `default-backend` stands in for the Ingress's own Services, and so gets none of
                // the paths that the Ingress does not have.
                route.fallback = route.fallback.filter(|_| own.is_some());
                Arc::new(route)
            });
            HostClaim { tls: self.tls(ingress, &name), name, routes: Vec::new(), implicit }
        };
        names.into_iter().map(claim).collect()
    }

    /// The route that serves when no Ingress claims the catch-all host.
    pub fn unclaimed(&mut self) -> Unclaimed {
        let mut policy = self.settings.policy.clone();
        resolve_all(ANNOTATIONS, &mut policy, &mut self.resolver(&Key::new("", "")));
        let runtime = self.settings.auth.policy_for("/", &policy);
        let route = Route::new(None, "".into(), "/".into(), false, runtime);
        let traffic = TrafficSplit::single(route.id, self.default_backend());
        let route = Route { traffic, is_implicit: true, is_default_backend: true, ..route };
        Unclaimed { route: Arc::new(route), policy }
    }

    fn route(
        &mut self,
        ingress: &Ingress,
        policy: &IngressPolicy,
        host: &Name,
        path: &Name,
        is_exact: bool,
    ) -> Route {
        let route = Route::new(
            Some(ingress_source(&ingress.key)),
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

    /// Compiles the route's path if it is a regular expression. `None` means that it is invalid,
    /// and that the route is dropped.
    fn with_pattern(
        &mut self,
        mut route: Route,
        policy: &IngressPolicy,
        place: Place,
    ) -> Option<Route> {
        if !policy.use_regex && route.rewrite().is_none() {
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
                // If the route were dropped, its requests could reach another route that has no
                // guard.
                error.help =
                    Some("the path is guarded, so all that it could match answers 503".into());
                Closes::Route.apply(Arc::make_mut(&mut route.policy), "use-regex");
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

/// Gives each member of the split what the Ingress says of its backends.
fn with_backend_options(
    mut split: TrafficSplit,
    policy: &IngressPolicy,
    tls: Option<&Arc<BackendTls>>,
) -> TrafficSplit {
    for member in &mut split.members {
        member.uses_cluster_ip = policy.balancing.uses_cluster_ip;
        (member.protocol, member.tls) = (policy.protocol, tls.cloned());
    }
    split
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
    /// A sort key that puts the oldest Ingress first, and one that is not stored yet last. Ties are
    /// broken as in ingress-nginx.
    pub fn seniority(&self) -> impl Ord + use<> {
        let object = &self.object;
        (object.created.is_none(), object.created, Reverse(object.key.to_string()))
    }

    pub fn claim(&self, host: &Name) -> Option<&HostClaim> {
        self.hosts.get(self.hosts.binary_search_by(|claim| claim.name.cmp(host)).ok()?)
    }
}

fn ingress_source(key: &Key) -> Source {
    Source { kind: "Ingress", namespace: key.namespace.clone(), name: key.name.clone() }
}
