//! Reports routes that affect each other in ingress-nginx, but not here.
//!
//! ingress-nginx keeps balancing, affinity and canaries per Service port, so they leak between
//! routes that share a port. In Lodesman they belong to the route.

use foldhash::HashMap;
use lodesman_route::{Port, QualifiedName, Route};

use super::{Auditor, example::Example};
use crate::{
    ingress::{
        annotations::ANNOTATIONS,
        declaration::{declared_name, find},
        snapshot::Snapshot,
    },
    shared::names::source_key,
};

/// For each Service port, the different settings that routes use it with, each with one such route.
pub(crate) struct Sharing<'a>(HashMap<(&'a QualifiedName, &'a Port), Vec<(Use<'a>, &'a Route)>>);

#[derive(PartialEq)]
struct Use<'a> {
    balancing: Vec<(&'a str, &'a str)>,
    canaries: Vec<&'a str>,
}

impl<'a> Sharing<'a> {
    pub fn of(snapshot: &'a Snapshot<'a>) -> Self {
        let mut routes: Vec<_> = snapshot.table.routes().collect();
        routes.sort_by_key(|route| (&route.source, &route.host, &route.path));
        let mut ports: HashMap<_, Vec<_>> = HashMap::default();
        for route in routes {
            let Some((port, own)) = Use::of(snapshot, route) else { continue };
            let uses = ports.entry(port).or_default();
            if !uses.iter().any(|(each, _)| *each == own) {
                uses.push((own, &**route));
            }
        }
        Self(ports)
    }
}

impl<'a> Use<'a> {
    fn of(
        snapshot: &'a Snapshot<'a>,
        route: &'a Route,
    ) -> Option<((&'a QualifiedName, &'a Port), Self)> {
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
            canaries: canaries.map(|member| &*member.backend.name).collect(),
        };
        (!route.is_default_backend)
            .then_some(((&primary.backend.service, &primary.backend.port), own))
    }
}

impl<'a> Auditor<'a> {
    pub(super) fn sharing(&mut self, sharing: &Sharing<'a>) {
        for (host, claimed, place) in self.routes() {
            // Canaries are attached during the merge, so look at the route in the table.
            let route = host.paths.routes().iter().find(|route| route.id == claimed.id);
            let Some((port, own)) = route.and_then(|route| Use::of(self.snapshot, route)) else {
                continue;
            };
            let uses = || sharing.0.get(&port).into_iter().flatten();
            let by_balancing = uses()
                .find(|(other, _)| !other.balancing.is_empty() && other.balancing != own.balancing);
            let by_canary = uses()
                .find(|(other, _)| !other.canaries.is_empty() && other.canaries != own.canaries);
            let leaks = [("balancing and affinity", by_balancing), ("canary", by_canary)];
            let leaks = leaks.into_iter().filter_map(|(what, found)| {
                let route = found?.1;
                Some(format!(
                    "ingress-nginx may give this route the {what} of {}{} (Ingress {}), \
                     which has the same Service port",
                    route.host,
                    route.path,
                    route.source.as_ref()?
                ))
            });
            let several = (own.canaries.len() > 1)
                .then(|| "all of its canaries get traffic, where ingress-nginx uses one".into());
            for message in leaks.chain(several) {
                self.differs(
                    place.field().field("backend"),
                    message,
                    Example::for_route(host, claimed),
                );
            }
        }
    }
}
