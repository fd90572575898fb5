//! Keeps namespaces from taking each other's hosts on the address that Ingresses and Gateways share.
//!
//! An Ingress wins against a route, so the webhook refuses a new Ingress that would take a host
//! from another namespace's route. Routes pass no webhook. So a route is simply not given a name
//! that another namespace's Ingress covers with a wildcard.

use std::collections::BTreeSet;

use lodesman_objects::{Key, Name, gateway::Route};
use lodesman_route::table::alias_pattern;

use super::Router;
use crate::{
    gateway::{admission::IngressHosts, hostnames},
    ingress::{
        compiler::Compiled,
        ownership::{ClaimKind, NameClaim},
        snapshot::Snapshot,
    },
    shared::{SHARING_ANNOTATION, report::Reporter},
};

impl IngressHosts for Snapshot<'_> {
    fn taker(&self, name: &str) -> Option<&Key> {
        self.taker_of(name)
    }

    fn objection(&self, name: &Name, namespace: &Name) -> Option<(String, String)> {
        self.objection_to(name, namespace)
    }
}

impl Router {
    /// Reports each new claim of the Ingress that would take requests from another namespace's route.
    pub(super) fn refuse_claims_on_routes(&self, ingress: &Compiled, report: &mut Reporter) {
        let (snapshot, guest) = (self.snapshot(), &ingress.object.key.namespace);
        for claim in snapshot.new_claims(ingress) {
            if claim.kind == ClaimKind::Certificate
                || snapshot.taker_of(&claim.name).is_some()
                || snapshot.is_listed_as_shared(&claim.name)
            {
                continue;
            }
            let names = self.names_taken_by(&claim).into_iter();
            let mut rivals =
                names.filter_map(|name| Some((self.rival(&name, &claim, ingress)?, name)));
            let Some((owner, name)) = rivals.next() else { continue };
            let Key { namespace, .. } = &owner.meta.key;
            let message = match &*name {
                "" => format!("the namespace {namespace} owns the routes without a hostname"),
                name => format!("the namespace {namespace} owns the host {name}"),
            };
            let guests = Vec::from_iter(invited_by(owner).chain([&**guest])).join(", ");
            report.error(claim.field, format!("{message}, through a Gateway")).help = Some(
                format!(
                    "to share it, annotate the {} {} with `{SHARING_ANNOTATION}: \"{guests}\"`, or list it in the ConfigMap's `shared-hosts`",
                    owner.kind, owner.meta.key
                ),
            );
        }
    }

    /// The routes' hostnames that would lose requests to the claim.
    fn names_taken_by(&self, claim: &NameClaim) -> BTreeSet<Name> {
        let wanted = &*claim.name;
        if !wanted.contains(['*', '~']) {
            // A Gateway's wildcard has only the names that no Ingress's wildcard has.
            let has_wildcard = self.snapshot().wildcard_over(wanted).is_some();
            let wider = hostnames::parents(wanted).filter(|_| !has_wildcard);
            let wider = wider.map(|parent| Name::from(format!("*{parent}")));
            let mut names = [claim.name.clone()].into_iter().chain(wider);
            return names
                .find(|name| !self.gateways.holders(name).is_empty())
                .into_iter()
                .collect();
        }
        let expression = wanted.strip_prefix('~').map(alias_pattern);
        let is_taken = |name: &&Name| match (&expression, wanted.strip_suffix('*')) {
            _ if name.is_empty() => false,
            // There is no telling which names a wildcard has in common with these two.
            (Some(_), _) | (_, Some(_)) if name.starts_with('*') => true,
            (Some(pattern), _) => {
                pattern.as_ref().is_ok_and(|it| it.is_match(name.as_bytes()) != Ok(false))
            }
            (_, Some(start)) => name.starts_with(start),
            _ if hostnames::covers(name, wanted) => true,
            _ if claim.kind == ClaimKind::Alias => hostnames::covers(wanted, name),
            // The wildcard of an Ingress's rule stands for one label.
            _ => hostnames::parents(name).next() == wanted.get(1..),
        };
        self.gateways.shared_names().filter(is_taken).cloned().collect()
    }

    /// The oldest route on `name`, unless the Ingress may have its claim.
    fn rival(&self, name: &Name, claim: &NameClaim, ingress: &Compiled) -> Option<&Route> {
        let (holders, guest) = (self.gateways.holders(name), &ingress.object.key.namespace);
        let routes = || holders.iter().map(|(route, _)| *route);
        let owner = routes().min_by_key(|route| (route.meta.seniority(), route.kind))?;
        // The listener's namespace decides who has its hosts anyway, and the Ingress that answers
        // the challenges for its certificate is made there.
        let is_present = holders.iter().any(|(route, listeners_namespace)| {
            route.meta.key.namespace == *guest || *listeners_namespace == guest
        });
        let of_owner = routes().filter(|it| it.meta.key.namespace == owner.meta.key.namespace);
        let is_invited = of_owner.flat_map(invited_by).any(|it| it == "*" || *it == **guest);
        // A wildcard leaves an exact name to the routes of the namespaces that it invites.
        let invited = &ingress.policy.aliases.shared_with;
        let is_left_alone = *name != claim.name
            && !name.starts_with('*')
            && routes().all(|route| {
                invited.iter().any(|it| &**it == "*" || *it == route.meta.key.namespace)
            });
        (!is_present && !is_invited && !is_left_alone).then_some(owner)
    }
}

/// The namespaces whose Ingresses may take the route's hosts.
fn invited_by(route: &Route) -> impl Iterator<Item = &str> {
    let values = route.annotations.iter().filter(|(name, _)| **name == *SHARING_ANNOTATION);
    values.flat_map(|(_, names)| names.split(',')).map(str::trim).filter(|name| !name.is_empty())
}
