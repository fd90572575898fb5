//! ingress-nginx keeps balancing, affinity and canaries per Service port, so they leak between
//! the routes that share one. Here they belong to the route.

use foldhash::HashMap;
use lodesman_objects::{Key, PortRef};

use super::{Auditor, Example, Router};
use crate::{Route, annotations::declared_name};

/// For each Service port, one route for each way in which it is used.
pub(super) struct Sharing<'a>(HashMap<(&'a Key, &'a PortRef), Vec<(Use<'a>, &'a Route)>>);

#[derive(PartialEq)]
struct Use<'a> {
    balancing: Vec<(&'a str, &'a str)>,
    canaries: Vec<&'a str>,
}

impl<'a> Sharing<'a> {
    pub fn of(router: &'a Router) -> Self {
        let mut routes: Vec<_> = router.table.routes().collect();
        routes.sort_by_key(|route| (&route.ingress, &route.host, &route.path));
        let mut ports: HashMap<_, Vec<_>> = HashMap::default();
        for route in routes {
            let Some((port, own)) = Use::of(router, route) else { continue };
            let uses = ports.entry(port).or_default();
            if !uses.iter().any(|(each, _)| *each == own) {
                uses.push((own, &**route));
            }
        }
        Self(ports)
    }
}

impl<'a> Use<'a> {
    fn of(router: &'a Router, route: &'a Route) -> Option<((&'a Key, &'a PortRef), Self)> {
        let ingress = router.served.get(route.ingress.as_ref()?)?;
        let (primary, others) = route.release.members.split_first()?;
        let balancing = ingress.object.annotations.iter().filter_map(|(name, value)| {
            let name = declared_name(name, &router.options.annotations_prefix)?;
            let leaks = ["affinity", "load-balance", "upstream-hash-by", "service-upstream"];
            leaks.iter().any(|start| name.starts_with(start)).then_some((name, value.trim()))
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
            // Only the route in the table has its canaries.
            let route = host.paths.routes().iter().find(|route| route.id == claimed.id);
            let Some((port, own)) = route.and_then(|route| Use::of(self.router, route)) else {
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
                    route.ingress.as_ref()?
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
