//! Attaches `canary-*` Ingresses to the routes of their primaries.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{FieldPath, Severity};
use lodesman_route::Route;

use super::{Claim, Merger};
use crate::{
    ingress::{
        annotations::ANNOTATIONS,
        compiler::Compiled,
        declaration::{declared_name, find},
        split::canary::split_with_canaries,
    },
    shared::report::DiagnosticExt,
};

impl Merger<'_> {
    pub(super) fn attach_canaries(
        &mut self,
        claims: &[Claim],
        primaries: &[Claim],
        routes: &mut [Arc<Route>],
    ) {
        let mut attached: HashMap<usize, Vec<_>> = HashMap::default();
        for (ingress, claim) in claims.iter().filter(|(each, _)| !each.policy.canary.is_withheld) {
            let rules = claim.routes.iter().map(|(route, place)| (route, place.field()));
            let catch_all = claim.implicit.as_ref().filter(|_| self.name.is_empty());
            let catch_all =
                catch_all.map(|route| (route, FieldPath::root("spec").field("defaultBackend")));
            let mut owners = BTreeSet::new();
            for (canary, field) in rules.chain(catch_all) {
                let Some(member) = canary.traffic.members.first() else { continue };
                match self.primary_of(canary, routes) {
                    Err(message) => {
                        self.report(Severity::Warning, ingress, field, message);
                    }
                    // Rollout tools copy all of the primary's paths into the canary. A path with
                    // the primary's own backend is skipped.
                    Ok(index)
                        if routes[index]
                            .members()
                            .take(1)
                            .any(|each| each.backend.is_same_port(&member.backend)) => {}
                    Ok(index) => {
                        owners.extend(routes[index].source.as_ref());
                        attached.entry(index).or_default().push((
                            &*ingress.policy.runtime,
                            &*ingress.policy.canary,
                            member.backend.clone(),
                        ));
                    }
                }
            }
            for (primary, _) in primaries.iter().filter(|(it, _)| owners.contains(&it.source)) {
                self.warn_of_overruled(ingress, primary);
            }
        }
        for (index, canaries) in attached {
            let route = Arc::make_mut(&mut routes[index]);
            if let Some(primary) = route.traffic.members.first() {
                route.traffic = split_with_canaries(route.id, (&route.policy, primary), &canaries);
            }
        }
    }

    fn primary_of(&self, canary: &Route, routes: &[Arc<Route>]) -> Result<usize, String> {
        let found = routes.iter().enumerate().find_map(|(index, route)| {
            let fits = (&route.path, route.is_exact) == (&canary.path, canary.is_exact);
            Some((index, route.source.as_ref().filter(|_| fits && !route.is_default_backend)?))
        });
        let (index, primary) = found.ok_or(
            "this canary serves nothing: no other Ingress has the same host, path and path type",
        )?;
        let is_neighbour =
            canary.source.as_ref().is_some_and(|key| key.namespace == primary.namespace);
        if !is_neighbour && !self.settings.allow_cross_namespace_resources {
            return Err(format!(
                "this canary serves nothing: {primary} is in another namespace, and \
                 `allow-cross-namespace-resources` is off"
            ));
        }
        if routes[index].traffic.members.len() > 1 {
            return Err(format!(
                "this canary serves nothing: `service-match` and `service-weight` of {primary} decide"
            ));
        }
        Ok(index)
    }

    /// Warns of annotations that are ignored on a canary. Rollout tools copy the primary's
    /// annotations, so only a value that differs is reported.
    fn warn_of_overruled(&mut self, canary: &Compiled, primary: &Compiled) {
        for (full_name, value) in &canary.object.annotations {
            let declared =
                declared_name(full_name, self.prefix).and_then(|name| find(ANNOTATIONS, name));
            // The warning says that ingress-nginx does the same, which does not fit an extension.
            let is_overruled = declared
                .is_some_and(|it| !it.is_inert && !it.is_brought_by_canary && !it.is_extension());
            let in_force = primary.object.annotation(full_name).unwrap_or_default();
            if is_overruled && !["", in_force.trim()].contains(&value.trim()) {
                let field = FieldPath::annotation(full_name.clone());
                let message = format!("a canary has the settings of {}", primary.object.key);
                self.report(Severity::Warning, canary, field, message).ignored_upstream_too();
            }
        }
    }
}
