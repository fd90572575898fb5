//! The arguments of affinity, topology spread and preemption.

use k8s_openapi::api::core::v1 as api;
use lodesman_objects::{FieldPath, SpreadConstraint, parse_node_affinity, parse_spread_constraint};

use super::{Args, Context, Settled, args, check_key};
use crate::{
    config::{
        At,
        catalog::DEFAULT_SPREAD,
        version::{
            Dated,
            Version::{V1, V1Beta1},
        },
        written::ONLY_V1,
    },
    plan::Point,
};

args!(InterPodAffinity {
    hard_pod_affinity_weight: i32,
    ignore_preferred_terms_of_existing_pods: bool,
});
args!(NodeAffinity { added_affinity: api::NodeAffinity });
args!(Spread { defaulting_type: String, default_constraints: Vec<api::TopologySpreadConstraint> });
args!(Preemption { min_candidate_nodes_percentage: i32, min_candidate_nodes_absolute: i32 });

impl Args for InterPodAffinity {
    const DATED: &[Dated] = &[("ignorePreferredTermsOfExistingPods", V1, V1, ONLY_V1)];

    fn settle(&mut self, at: &At, context: &Context, settled: &mut Settled) {
        let mut at = at.field("hardPodAffinityWeight");
        if let Some(weight) = context.file.hard_pod_affinity_symmetric_weight {
            if self.hard_pod_affinity_weight.replace(weight).is_some() {
                at.error("hardPodAffinitySymmetricWeight sets this weight too");
            }
            at = context.root.field("hardPodAffinitySymmetricWeight");
        }
        let weight = *self.hard_pod_affinity_weight.get_or_insert(1);
        settled.plan.hard_pod_affinity_weight = at.within(weight, 0..=100);
        if context.version == V1 {
            settled.plan.ignore_preferred_terms_of_existing_pods =
                *self.ignore_preferred_terms_of_existing_pods.get_or_insert(false);
        }
    }
}

impl Args for NodeAffinity {
    fn settle(&mut self, at: &At, _: &Context, settled: &mut Settled) {
        let Some(affinity) = &self.added_affinity else { return };
        match parse_node_affinity(affinity, &FieldPath::root("addedAffinity")) {
            Ok(affinity) => settled.plan.added_affinity = affinity,
            Err(remarks) => remarks.into_iter().for_each(|remark| at.remark(remark)),
        }
    }
}

impl Args for Spread {
    const DATED: &[Dated] = &[("defaultingType", V1Beta1, V1, "it came with v1beta1")];

    fn settle(&mut self, at: &At, context: &Context, settled: &mut Settled) {
        let written = self.default_constraints.as_deref().unwrap_or_default();
        let constraints = constraints(at, written);
        let mut scorers = context.merged.points.get(&Point::Score).into_iter().flatten();
        let uses_system = match context.version {
            V1 => true,
            V1Beta1 => written.is_empty(),
            // The system's constraints took the place of this plugin.
            _ => written.is_empty() && scorers.any(|each| each.plugin.name == DEFAULT_SPREAD),
        };
        let given = self.defaulting_type.take().filter(|name| !name.is_empty());
        let name = given.unwrap_or_else(|| if uses_system { "System" } else { "List" }.into());
        match &*name {
            "List" => settled.plan.default_constraints = Some(constraints),
            "System" if written.is_empty() => settled.plan.default_constraints = None,
            "System" => at
                .field("defaultConstraints")
                .error("defaultConstraints need `defaultingType: List`"),
            _ => at
                .field("defaultingType")
                .error(format!("defaultingType is {name:?}, but must be System or List")),
        }
        self.defaulting_type = Some(name);
    }
}

fn constraints(args: &At, written: &[api::TopologySpreadConstraint]) -> Vec<SpreadConstraint> {
    let mut all: Vec<SpreadConstraint> = Vec::new();
    for (found, at) in args.items("defaultConstraints", written) {
        if found.label_selector.is_some() {
            let at = at.field("labelSelector").help("each pod's Services and owner supply it");
            at.error("a default constraint cannot have a labelSelector");
        }
        if found.match_label_keys.as_ref().is_some_and(|keys| !keys.is_empty()) {
            at.field("matchLabelKeys").warn("matchLabelKeys has no effect in a default constraint");
        }
        match parse_spread_constraint(found, &FieldPath::default()) {
            Ok(new) => {
                check_key(&at.field("topologyKey"), &new.topology_key);
                if all
                    .iter()
                    .any(|old| old.topology_key == new.topology_key && old.is_hard == new.is_hard)
                {
                    at.error(
                        "an earlier constraint has the same topologyKey and whenUnsatisfiable",
                    );
                }
                all.push(new);
            }
            Err(remarks) => remarks.into_iter().for_each(|remark| at.remark(remark)),
        }
    }
    all
}

impl Args for Preemption {
    fn settle(&mut self, at: &At, _: &Context, settled: &mut Settled) {
        let percentage = *self.min_candidate_nodes_percentage.get_or_insert(10);
        let absolute = *self.min_candidate_nodes_absolute.get_or_insert(100);
        if (percentage, absolute) == (0, 0) {
            at.error("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0");
        }
        let percentage = at.field("minCandidateNodesPercentage").within(percentage, 0..=100);
        let absolute = at.field("minCandidateNodesAbsolute").within(absolute, 0..=i64::MAX);
        settled.plan.min_candidate_nodes_percentage = percentage.try_into().unwrap_or_default();
        settled.plan.min_candidate_nodes_absolute = absolute.try_into().unwrap_or_default();
    }
}
