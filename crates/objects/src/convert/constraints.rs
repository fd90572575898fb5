//! Converts a pod's rules about other pods: affinity, anti-affinity and topology spread.

use k8s_openapi::api::core::v1 as api;

use super::{FieldRef, Findings};
use crate::{Labels, Name, Operator, PodTerm, Requirement, Selector, SpreadConstraint, TermRole};

/// A pod's valid rules. Invalid ones are reported and left out.
#[derive(Default)]
pub(super) struct Constraints {
    pub spread: Vec<SpreadConstraint>,
    pub terms: Vec<PodTerm>,
    /// A required rule was left out. We can't tell which nodes satisfy it, so the pod must fit
    /// none.
    pub is_incomplete: bool,
}

impl Findings {
    pub(super) fn constraints(
        &mut self,
        spec: &api::PodSpec,
        namespace: &Name,
        labels: &Labels,
        at: FieldRef,
    ) -> Constraints {
        let mut all = Constraints::default();
        let list = &spec.topology_spread_constraints;
        for (found, at) in at.field("topologySpreadConstraints").items(list) {
            match self.spread_constraint(found, labels, at) {
                Some(constraint) => all.spread.push(constraint),
                None => all.is_incomplete |= found.when_unsatisfiable != "ScheduleAnyway",
            }
        }

        let Some(affinity) = &spec.affinity else { return all };
        let near = affinity.pod_affinity.as_ref().map(|rules| {
            let required = &rules.required_during_scheduling_ignored_during_execution;
            let preferred = &rules.preferred_during_scheduling_ignored_during_execution;
            ("podAffinity", TermRole::RequiredAffinity, 1, required, preferred)
        });
        let apart = affinity.pod_anti_affinity.as_ref().map(|rules| {
            let required = &rules.required_during_scheduling_ignored_during_execution;
            let preferred = &rules.preferred_during_scheduling_ignored_during_execution;
            ("podAntiAffinity", TermRole::RequiredAntiAffinity, -1, required, preferred)
        });
        let at = at.field("affinity");
        for (name, role, sign, required, preferred) in near.into_iter().chain(apart) {
            let at = at.field(name);
            let list = at.field("requiredDuringSchedulingIgnoredDuringExecution");
            for (found, at) in list.items(required) {
                let term = self.pod_term(found, role, namespace, at);
                all.is_incomplete |= term.is_none();
                all.terms.extend(term);
            }
            let list = at.field("preferredDuringSchedulingIgnoredDuringExecution");
            for (found, at) in list.items(preferred) {
                self.weight(found.weight, at);
                let role = TermRole::Preferred(sign * i64::from(found.weight));
                let at = at.field("podAffinityTerm");
                all.terms.extend(self.pod_term(&found.pod_affinity_term, role, namespace, at));
            }
        }
        all
    }

    pub(super) fn weight(&mut self, weight: i32, term: FieldRef) {
        if !(1..=100).contains(&weight) {
            self.error(term.field("weight"), "a weight from 1 to 100 is required");
        }
    }

    /// Converts one constraint. Older API servers don't merge `matchLabelKeys` into the selector,
    /// so this does.
    pub(super) fn spread_constraint(
        &mut self,
        found: &api::TopologySpreadConstraint,
        labels: &Labels,
        at: FieldRef,
    ) -> Option<SpreadConstraint> {
        let before = self.errors();
        let min_domains = found.min_domains.unwrap_or(1);
        for (name, number) in [("maxSkew", found.max_skew), ("minDomains", min_domains)] {
            if number < 1 {
                self.error(at.field(name), format!("{name} must be at least 1"));
            }
        }
        let action = &found.when_unsatisfiable;
        self.one_of(at.field("whenUnsatisfiable"), action, &["DoNotSchedule", "ScheduleAnyway"]);
        let selector = self.selector(found.label_selector.as_ref(), at.field("labelSelector"));
        let selector = selector.map(|selector| {
            let mut requirements = selector.0.into_vec();
            for key in found.match_label_keys.iter().flatten() {
                let Some(value) = labels.get(key) else { continue };
                let operator = Operator::In([value.clone()].into());
                let requirement = Requirement { key: key.as_str().into(), operator };
                if !requirements.contains(&requirement) {
                    requirements.push(requirement);
                }
            }
            Selector(requirements.into())
        });
        let (honor, ignore) = (("Honor", true), ("Ignore", false));
        let (affinity, taints) = (&found.node_affinity_policy, &found.node_taints_policy);
        let constraint = SpreadConstraint {
            topology_key: self.topology_key(&found.topology_key, at),
            max_skew: found.max_skew.into(),
            is_hard: action == "DoNotSchedule",
            selector,
            min_domains: min_domains.try_into().unwrap_or(1),
            honours_node_affinity: self.choose(
                at.field("nodeAffinityPolicy"),
                affinity.as_deref(),
                [honor, ignore],
            ),
            honours_taints: self.choose(
                at.field("nodeTaintsPolicy"),
                taints.as_deref(),
                [ignore, honor],
            ),
        };
        (self.errors() == before).then_some(constraint)
    }

    /// Converts one affinity term. It ignores `matchLabelKeys`, because the API server has already
    /// merged them into the selector.
    fn pod_term(
        &mut self,
        found: &api::PodAffinityTerm,
        role: TermRole,
        namespace: &Name,
        at: FieldRef,
    ) -> Option<PodTerm> {
        let before = self.errors();
        let namespaces = match (found.namespaces.as_deref(), &found.namespace_selector) {
            (None | Some([]), None) => [namespace.clone()].into(),
            (listed, _) => listed.into_iter().flatten().map(|name| name.as_str().into()).collect(),
        };
        let term = PodTerm {
            role,
            topology_key: self.topology_key(&found.topology_key, at),
            selector: self.selector(found.label_selector.as_ref(), at.field("labelSelector")),
            namespaces,
            namespace_selector: self
                .selector(found.namespace_selector.as_ref(), at.field("namespaceSelector")),
        };
        (self.errors() == before).then_some(term)
    }

    fn topology_key(&mut self, key: &str, rule: FieldRef) -> Name {
        if key.is_empty() {
            self.error(rule.field("topologyKey"), "a topologyKey is required");
        }
        key.into()
    }
}
