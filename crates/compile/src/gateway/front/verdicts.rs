//! Gives a route its status and its diagnostics, once all routes have their places.

use lodesman_objects::{FieldPath, Key, Kind, Name, ObjectRef, gateway::ParentRef};

use super::{Environment, Gateways, KnownRoute, Site, Stale};
use crate::{
    gateway::{
        addresses::Sharing,
        admission::{Admission, parent_field, sharing},
        plan::parent_of,
        status::{Condition, Status, StatusBody},
        strays,
    },
    shared::{findings::Stage, report::Reporter},
};

/// What is found about one route. See [`KnownRoute`] for `shared` and `ancestry`.
struct Verdict {
    parents: Vec<(ParentRef, Vec<Condition>)>,
    shared: Vec<(Name, Option<Name>)>,
    ancestry: Vec<(Key, Key)>,
    report: Reporter,
}

impl Gateways {
    pub(super) fn judge_route(
        &mut self,
        route: &ObjectRef,
        stale: &mut Stale,
        env: &mut Environment,
    ) {
        let Some(mut known) = self.routes.remove(route) else { return };
        let report = Reporter::new(route.kind, &route.key);
        let mut verdict =
            Verdict { parents: Vec::new(), shared: Vec::new(), ancestry: Vec::new(), report };
        let exists = env.store.gateway.routes.contains_key(route);
        if exists {
            self.judge_parents((route, &known), &mut verdict, env);
        }
        let Verdict { mut parents, mut shared, mut ancestry, report } = verdict;
        parents.shrink_to_fit();
        let status = (!parents.is_empty())
            .then(|| Status::of(&known.object.meta, StatusBody::Route { parents }));
        self.statuses.set(route, status);
        env.findings.replace(Stage::Gateway(route.clone()), report.diagnostics);
        shared.sort_unstable();
        shared.dedup();
        known.shared.iter().for_each(|(name, _)| self.by_shared_name.remove(name, route));
        shared.iter().for_each(|(name, _)| self.by_shared_name.insert(name, route));
        ancestry.sort_unstable();
        ancestry.dedup();
        self.replace_ancestry(&known.ancestry, &ancestry, stale);
        if exists {
            (known.shared, known.ancestry) = (shared.into(), ancestry.into());
            self.routes.insert(route.clone(), known);
        }
    }

    fn judge_parents(
        &self,
        (route, known): (&ObjectRef, &KnownRoute),
        verdict: &mut Verdict,
        env: &Environment,
    ) {
        let (object, from_files) = (&known.object, env.options.from_files);
        for (index, reference) in object.parents.iter().enumerate() {
            let site = parent_of(&reference.target, &route.key).and_then(|it| self.sites.get(&it));
            let Some((site, rules)) =
                site.and_then(|it| Some((it, known.rules(&it.parent.client)?)))
            else {
                if from_files {
                    let reference = (&reference.target, parent_field(index));
                    strays::explain(&route.key, reference, env.store, &mut verdict.report);
                }
                continue;
            };
            let compiled = &rules.compiled;
            let admission = env.admitter(object).admit(index, &site.parent, &mut verdict.report);
            let refusal = (admission.refusal.clone())
                .or_else(|| compiled.refusal.clone())
                .or_else(|| site.loss(route, (index, &admission), &mut verdict.report));
            let is_accepted = refusal.is_none();
            for (name, listener) in admission.shared {
                let is_served = listener.is_some_and(|index| {
                    sharing(&site.parent.listeners[index]) == Some(Sharing::Asked)
                        && !site.rosters[index].has_lost(route)
                });
                let namespace = &site.parent.object.key.namespace;
                verdict.shared.push((name, (is_accepted && is_served).then(|| namespace.clone())));
            }
            let accepted = refusal.unwrap_or(Condition::met("Accepted", "the route is attached"));
            let mut conditions = vec![accepted, compiled.resolved_refs.clone()];
            if is_accepted {
                conditions.extend(compiled.partial.clone());
                let policies = compiled.policies.iter().cloned();
                verdict.ancestry.extend(policies.map(|it| (it, site.parent.gateway.clone())));
            }
            verdict.parents.push((reference.clone(), conditions));
        }
        let spec = || FieldPath::root("spec");
        if object.uses_default_gateways && (from_files || !verdict.parents.is_empty()) {
            let field = spec().field("useDefaultGateways");
            verdict.report.warn(field, "this experimental field is not honoured").help =
                Some("name each Gateway in `parentRefs`".into());
        } else if object.parents.is_empty() && from_files {
            verdict.report.warn(spec(), "this route is not served: it has no `parentRefs`");
        }
    }
}

impl Site {
    /// Reports what older routes take from this one. Returns Accepted, if they keep it off all of
    /// the listeners. The older route is not named, since it may be another namespace's.
    fn loss(
        &self,
        route: &ObjectRef,
        (index, admission): (usize, &Admission),
        report: &mut Reporter,
    ) -> Option<Condition> {
        let (mut refusal, mut is_accepted) = (None, false);
        for (position, names) in &admission.listeners {
            let roster = &self.rosters[*position];
            let listener = &roster.server.name;
            if roster.has_lost(route) {
                let is_grpc = route.kind == Kind::GRPCRoute;
                let rival = if is_grpc { Kind::HTTPRoute } else { Kind::GRPCRoute };
                let message =
                    format!("an older {rival} has one of its hostnames on the listener {listener}");
                report.error(parent_field(index), &message).help =
                    Some("HTTPRoutes and GRPCRoutes cannot share a hostname".into());
                refusal.get_or_insert(Condition::unmet("Accepted", "HostnameConflict", message));
                continue;
            }
            is_accepted = true;
            let is_stream = !matches!(route.kind, Kind::HTTPRoute | Kind::GRPCRoute);
            for name in names.iter().filter(|_| is_stream) {
                if roster.first(name).is_some_and(|first| first.meta.key != route.key) {
                    let of = if name.is_empty() { String::new() } else { format!(" for {name}") };
                    let kind = route.kind;
                    let message =
                        format!("an older {kind} gets all traffic{of} on the listener {listener}");
                    report.warn(parent_field(index), message).help =
                        Some("to split the traffic, give one route several `backendRefs`".into());
                }
            }
        }
        refusal.filter(|_| !is_accepted)
    }
}
