//! Reports routes that affect each other in ingress-nginx, but not here.
//!
//! ingress-nginx keeps balancing, affinity and canaries per Service port, so they leak between
//! routes that share a port. In Lodesman they belong to the route.

use foldhash::HashMap;
use lodesman_route::{Backend, Port, QualifiedName, Route};

use super::{Auditor, example::Example};
use crate::{
    ingress::{
        annotations::ANNOTATIONS,
        declaration::{declared_name, find},
        snapshot::Snapshot,
    },
    shared::names::source_key,
};

const SEVERAL_CANARIES: &str =
    "all canaries of this path get traffic, where ingress-nginx uses one";

type ServicePort<'a> = (&'a QualifiedName, &'a Port);

pub(crate) struct Sharing<'a> {
    /// For each Service port, the different settings that routes use it with, each with one such
    /// route.
    uses: HashMap<ServicePort<'a>, Vec<(Use<'a>, &'a Route)>>,
    /// For each Service port that a canary Ingress names, one route that has this canary.
    canaries: HashMap<ServicePort<'a>, &'a Route>,
}

#[derive(PartialEq)]
struct Use<'a> {
    balancing: Vec<(&'a str, &'a str)>,
    canaries: Vec<ServicePort<'a>>,
}

impl<'a> Sharing<'a> {
    pub fn of(snapshot: &'a Snapshot<'a>) -> Self {
        let mut routes: Vec<_> = snapshot.table.routes().collect();
        routes.sort_by_key(|route| (&route.source, &route.host, &route.path));
        let mut ports: HashMap<_, Vec<_>> = HashMap::default();
        let mut canaries = HashMap::default();
        for route in routes {
            let Some((port, own)) = Use::of(snapshot, route) else { continue };
            for canary in &own.canaries {
                canaries.entry(*canary).or_insert(&**route);
            }
            let uses = ports.entry(port).or_default();
            if !uses.iter().any(|(each, _)| *each == own) {
                uses.push((own, &**route));
            }
        }
        Self { uses: ports, canaries }
    }

    /// In ingress-nginx a Service port is either a canary or a route's own backend, and the older
    /// Ingress decides which.
    fn canary_with_a_route(&self, canary: &ServicePort<'a>) -> Option<String> {
        let (_, route) = self.uses.get(canary)?.first()?;
        Some(format!(
            "ingress-nginx may ignore the canary {}, which is also the backend of {}",
            canary.0,
            describe(route)?
        ))
    }
}

impl<'a> Use<'a> {
    fn of(snapshot: &'a Snapshot<'a>, route: &'a Route) -> Option<(ServicePort<'a>, Self)> {
        // A Gateway's route may have the name of an Ingress.
        let source = route.source.as_ref().filter(|_| !route.policy.is_standard)?;
        let ingress = snapshot.served.get(&source_key(source))?;
        let (primary, others) = route.traffic.members.split_first()?;
        let balancing = ingress.object.annotations.iter().filter_map(|(name, value)| {
            let name = declared_name(name, &snapshot.options.annotations_prefix)?;
            find(ANNOTATIONS, name)?.leaks_upstream.then_some((name, value.trim()))
        });
        let canaries = others.iter().filter(|_| ingress.policy.rules.is_empty());
        let own = Self {
            balancing: balancing.collect(),
            canaries: canaries.map(|member| port_of(&member.backend)).collect(),
        };
        (!route.is_default_backend).then_some((port_of(&primary.backend), own))
    }
}

impl<'a> Auditor<'a> {
    pub(super) fn sharing(&mut self, sharing: &Sharing<'a>) {
        if self.ingress.policy.canary.enabled {
            return self.sharing_of_canary(sharing);
        }
        for (host, claimed, place) in self.routes() {
            // Canaries are attached during the merge, so look at the route in the table.
            let route = host.paths.routes().iter().find(|route| route.id == claimed.id);
            let Some((port, own)) = route.and_then(|route| Use::of(self.snapshot, route)) else {
                continue;
            };
            let uses = || sharing.uses.get(&port).into_iter().flatten();
            let by_balancing = uses()
                .find(|(other, _)| !other.balancing.is_empty() && other.balancing != own.balancing);
            let by_canary = uses()
                .find(|(other, _)| !other.canaries.is_empty() && other.canaries != own.canaries);
            let leaks = [("balancing and affinity", by_balancing), ("canary", by_canary)];
            let leaks = leaks.into_iter().filter_map(|(what, found)| {
                Some(format!(
                    "ingress-nginx may give this route the {what} of {}, which has the same \
                     Service port",
                    describe(found?.1)?
                ))
            });
            let several = (own.canaries.len() > 1).then(|| SEVERAL_CANARIES.into());
            let ignored = own.canaries.iter().filter_map(|it| sharing.canary_with_a_route(it));
            let unserved = sharing.canaries.get(&port).and_then(|route| {
                Some(format!(
                    "ingress-nginx may not serve this route, because its Service port is also \
                     the canary of {}",
                    describe(route)?
                ))
            });
            for message in leaks.chain(several).chain(ignored).chain(unserved) {
                self.differs(
                    place.field().field("backend"),
                    message,
                    Example::for_route(host, claimed),
                );
            }
        }
    }

    /// A canary Ingress differs if ingress-nginx may give it no traffic.
    fn sharing_of_canary(&mut self, sharing: &Sharing<'a>) {
        for (host, claimed, place) in self.routes() {
            let Some(member) = claimed.traffic.members.first() else { continue };
            let port = port_of(&member.backend);
            let primary = (host.paths.routes().iter())
                .filter(|it| (&it.path, it.is_exact) == (&claimed.path, claimed.is_exact))
                .filter_map(|route| Use::of(self.snapshot, route))
                .find(|(_, primary)| primary.canaries.contains(&port));
            let Some((_, primary)) = primary else { continue };
            let several = (primary.canaries.len() > 1).then(|| SEVERAL_CANARIES.into());
            for message in several.into_iter().chain(sharing.canary_with_a_route(&port)) {
                let request = Example::for_route(host, claimed);
                self.differs(place.field().field("backend"), message, request);
            }
        }
    }
}

fn port_of(backend: &Backend) -> ServicePort<'_> {
    (&backend.service, &backend.port)
}

fn describe(route: &Route) -> Option<String> {
    Some(format!("{}{} (Ingress {})", route.host, route.path, route.source.as_ref()?))
}
