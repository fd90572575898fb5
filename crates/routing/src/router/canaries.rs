//! Attaches `canary-*` Ingresses to the routes of their primaries.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{FieldPath, Severity};

use super::{
    host::{Claim, Merger},
    ingress::Compiled,
};
use crate::{
    Backend, Policy, Route,
    annotations::{Standing, declared_name},
    release::Release,
    report::AS_IN_INGRESS_NGINX,
};

/// The starts of the annotations that a canary brings, or that have a warning of their own.
const OWN: [&str; 6] =
    ["canary", "affinity-canary-", "load-balance", "upstream-hash-by", "service-", "lodesman/"];

impl Merger<'_> {
    pub(super) fn attach_canaries(
        &mut self,
        claims: &[Claim],
        primaries: &[Claim],
        routes: &mut [Arc<Route>],
    ) {
        let mut attached: HashMap<usize, Vec<(&Policy, Arc<Backend>)>> = HashMap::default();
        for (ingress, claim) in claims.iter().filter(|(each, _)| !each.policy.canary.is_withheld) {
            let rules = claim.routes.iter().map(|(route, place)| (route, place.field()));
            let catch_all = claim.implicit.as_ref().filter(|_| self.name.is_empty());
            let catch_all =
                catch_all.map(|route| (route, FieldPath::root("spec").field("defaultBackend")));
            let mut owners = BTreeSet::new();
            for (canary, field) in rules.chain(catch_all) {
                let Some(member) = canary.release.members.first() else { continue };
                match self.primary_of(canary, routes) {
                    Err(message) => {
                        self.report(Severity::Warning, ingress, field, message);
                    }
                    // Rollout tools copy all of the primary's paths, not only the released one.
                    Ok(index)
                        if routes[index]
                            .members()
                            .take(1)
                            .any(|each| each.backend.is_same_port(&member.backend)) => {}
                    Ok(index) => {
                        owners.extend(routes[index].ingress.as_ref());
                        attached
                            .entry(index)
                            .or_default()
                            .push((&ingress.policy, member.backend.clone()));
                    }
                }
            }
            for (primary, _) in primaries.iter().filter(|(it, _)| owners.contains(&it.object.key)) {
                self.warn_of_overruled(ingress, primary);
            }
        }
        for (index, canaries) in attached {
            let route = Arc::make_mut(&mut routes[index]);
            if let Some(primary) = route.release.members.first() {
                route.release =
                    Release::with_canaries(route.id, (&route.policy, primary), &canaries);
            }
        }
    }

    fn primary_of(&self, canary: &Route, routes: &[Arc<Route>]) -> Result<usize, String> {
        let found = routes.iter().enumerate().find_map(|(index, route)| {
            let fits = (&route.path, route.is_exact) == (&canary.path, canary.is_exact);
            Some((index, route.ingress.as_ref().filter(|_| fits && !route.is_default_backend)?))
        });
        let (index, primary) = found.ok_or(
            "this canary serves nothing: no other Ingress has the same host, path and path type",
        )?;
        let is_neighbour =
            canary.ingress.as_ref().is_some_and(|key| key.namespace == primary.namespace);
        if !is_neighbour && !self.settings.allow_cross_namespace_resources {
            return Err(format!(
                "this canary serves nothing: {primary} is in another namespace, and \
                 `allow-cross-namespace-resources` is off"
            ));
        }
        if routes[index].release.members.len() > 1 {
            return Err(format!(
                "this canary serves nothing: `service-match` and `service-weight` of {primary} decide"
            ));
        }
        Ok(index)
    }

    /// Rollout tools copy the primary's annotations, so only one that differs is news.
    fn warn_of_overruled(&mut self, canary: &Compiled, primary: &Compiled) {
        for (full_name, value) in &canary.object.annotations {
            let is_overruled = declared_name(full_name, self.prefix).is_some_and(|name| {
                Standing::of(name) == Standing::Supported
                    && !OWN.iter().any(|start| name.starts_with(start))
            });
            let in_force = primary.object.annotation(full_name).unwrap_or_default();
            if is_overruled && !["", in_force.trim()].contains(&value.trim()) {
                let field = FieldPath::annotation(full_name.clone());
                let message = format!("a canary has the settings of {}", primary.object.key);
                self.report(Severity::Warning, canary, field, message).help =
                    Some(AS_IN_INGRESS_NGINX.into());
            }
        }
    }
}
