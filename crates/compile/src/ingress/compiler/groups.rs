//! Groups the backends that share a path, and builds the traffic split of each group.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{FieldPath, Ingress, Name, PathType};
use lodesman_route::{Backend, Route, TrafficSplit};

use super::{Compiler, Memory, Place, ingress_source, last_good::LastGood};
use crate::{
    ingress::{
        policy::IngressPolicy,
        split::{names::Services, rules::Rules},
    },
    shared::{names::service_key, report::DiagnosticExt},
};

/// The backends of one host, path and path type.
pub(crate) struct PathGroup<'i> {
    pub host: &'i Name,
    pub path: &'i Name,
    pub is_exact: bool,
    pub place: Place,
    pub backends: Vec<Arc<Backend>>,
}

impl Compiler<'_> {
    pub(super) fn check_canary(&mut self, policy: &IngressPolicy) {
        let field =
            |name| FieldPath::annotation(format!("{}/{name}", self.options.annotations_prefix));
        let canary = &policy.canary;
        if !canary.enabled && canary.has_selectors() {
            self.report
                .warn(
                    field("canary"),
                    "`canary-*` annotations have no effect without `canary: \"true\"`",
                )
                .ignored_upstream_too();
        }
        if canary.enabled && (!policy.rules.is_empty() || policy.sticky_by.is_some()) {
            self.report.warn(
                field("canary"),
                "`service-match`, `service-weight` and `lodesman/sticky-by` have no effect on a canary Ingress",
            );
        }
    }

    pub(super) fn groups<'i>(
        &mut self,
        ingress: &'i Ingress,
        policy: &IngressPolicy,
    ) -> Vec<PathGroup<'i>> {
        let mut groups: Vec<PathGroup> = Vec::new();
        let mut positions = HashMap::default();
        for (rule_index, rule) in ingress.rules.iter().enumerate() {
            for (path_index, path) in rule.paths.iter().enumerate() {
                let place = Place(rule_index, path_index);
                let field = place.field().field("backend");
                let Some(backend) = &path.backend else {
                    self.report
                        .warn(field, "only a Service can be a backend, so this path is skipped");
                    continue;
                };
                let backend = self.backend(ingress, backend, field.clone());
                let service = self.store.services.get(&service_key(&backend));
                if policy.balancing.uses_cluster_ip
                    && backend.cluster_ip().is_none()
                    && service.is_some_and(|service| service.external_name.is_none())
                {
                    let message =
                        "`service-upstream` finds no usable cluster IP, so the pods are used";
                    self.report.warn(field, message);
                }
                let (host, is_exact, path) =
                    (&rule.host, path.path_type == PathType::Exact, &path.path);
                let position = *positions.entry((host, path, is_exact)).or_insert_with(|| {
                    groups.push(PathGroup { host, path, is_exact, place, backends: Vec::new() });
                    groups.len() - 1
                });
                let members = &mut groups[position].backends;
                if members.iter().any(|member| Arc::ptr_eq(member, &backend)) {
                    self.report.warn(place.field(), "this repeats an earlier path and its backend");
                    continue;
                }
                if !members.is_empty() && policy.rules.is_empty() {
                    self.report
                        .warn(place.field(), "this repeats an earlier path, which wins")
                        .help =
                        Some("to share a path, add `service-weight` or `service-match`".into());
                }
                members.push(backend);
            }
        }
        groups
    }

    pub(super) fn splits(
        &mut self,
        ingress: &Ingress,
        policy: &Arc<IngressPolicy>,
        groups: &[PathGroup],
        memory: &mut Memory,
    ) -> Vec<TrafficSplit> {
        let (rules, prefix) = (&policy.rules, &self.options.annotations_prefix);
        let last_good = memory.last_good.clone().filter(|_| rules.is_broken());
        if !rules.is_empty() {
            let effect = match last_good {
                Some(_) => "the last good rules stay in force",
                None => "until it is fixed, this entry sends no traffic to its Service",
            };
            rules.report(prefix, &Services::of(ingress), effect, &mut self.report);
        }

        let source = ingress_source(&ingress.key);
        let id =
            |group: &PathGroup| Route::id(Some(&source), group.host, group.path, group.is_exact);
        let earlier = last_good.as_ref().map(|good| (&good.policy.rules, good.earlier_groups()));
        let traffic = |group: &PathGroup| {
            let id = id(group);
            let apply = |rules: &Rules, backends: &[Arc<Backend>]| match rules.is_empty() {
                true => TrafficSplit::single(id, backends.first().cloned()),
                false => rules.split(id, backends),
            };
            let kept = (earlier.as_ref())
                .and_then(|(good, groups)| Some(apply(good, &groups.keep(id, &group.backends)?)));
            kept.unwrap_or_else(|| apply(rules, &group.backends))
        };
        let splits: Vec<_> = groups.iter().map(traffic).collect();
        if !rules.is_broken() {
            for traffic in &splits {
                rules.report_overruled_weights(prefix, traffic, &mut self.report);
            }
            let names = |group: &PathGroup| {
                group.backends.iter().map(|it| it.service.name.clone()).collect()
            };
            let groups = groups.iter().map(|group| (id(group), names(group))).collect();
            memory.last_good = Some(Arc::new(LastGood { policy: policy.clone(), groups }));
        }
        splits
    }
}
