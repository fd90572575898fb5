//! NodeAffinity: filters and scores nodes by the pod's `nodeSelector` and node affinity, and by the
//! profile's `addedAffinity`.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as api;
use lodesman_objects::{
    self as objects, FieldPath, Name, Node, NodeTerm, Operator, Pod, parse_node_affinity,
};

use crate::{
    cache::{Cache, NodeId, NodeView},
    config_file::{Location, Version},
    framework::{
        Args, ArgsContext, ArgsType, Arguments, Definition, Event, Filter, FilterStatus, Plugin,
        PreFilter, Reason, args, scale_to_highest,
    },
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter, Point::PreScore, Point::Score],
    args: Some(ArgsType::of::<NodeAffinityArgs>()),
    build: |arguments| Box::new(arguments.get::<NodeAffinity>()),
};

#[derive(Clone, Debug, Default, PartialEq)]
struct NodeAffinity {
    /// The profile's `addedAffinity`, which applies to every pod.
    added: objects::NodeAffinity,
}

struct Required<'a> {
    added: &'a objects::NodeAffinity,
    pod: &'a Pod,
    /// The cached result of the pod's own rules for each node. If it is `None`, they are evaluated.
    admitted: Option<Arc<[bool]>>,
}

impl Plugin for NodeAffinity {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let required = |admitted| Box::new(Required { added: &self.added, pod, admitted });
        match pod.spec.node_affinity.required.as_deref().and_then(named_nodes) {
            Some(names) if names.is_empty() => {
                PreFilter::Reject("pod affinity terms conflict".into())
            }
            Some(names) => PreFilter::Narrow(names, required(None)),
            None => match cache.layout().admitted(cache.nodes(), &pod.spec) {
                None if self.added.required.is_none() => PreFilter::Skip,
                admitted => PreFilter::Filter(required(admitted)),
            },
        }
    }

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let preferences = || self.added.preferred.iter().chain(&pod.spec.node_affinity.preferred);
        for (weight, term) in preferences() {
            for (score, &id) in scores.iter_mut().zip(nodes) {
                *score += if term.matches(&cache.nodes()[id].node) { *weight } else { 0 };
            }
        }
        let is_scored = preferences().next().is_some();
        if is_scored {
            scale_to_highest(scores);
        }
        is_scored
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        event.makes_node(|node| self.added.admits(node) && admits(pod, node))
    }
}

impl Filter for Required<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        if self.added.required.is_some() && !self.added.admits(node.node()) {
            return FilterStatus::Unresolvable
                .because("node(s) didn't match scheduler-enforced node affinity", reasons);
        }
        match self
            .admitted
            .as_ref()
            .map_or_else(|| admits(self.pod, node.node()), |admitted| admitted[node.id])
        {
            true => FilterStatus::Success,
            false => FilterStatus::Unresolvable
                .because("node(s) didn't match Pod's node affinity/selector", reasons),
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let (spec, node) = (&self.pod.spec, node.node());
        let unmet =
            [self.added, &spec.node_affinity].into_iter().filter(|affinity| !affinity.admits(node));
        let terms =
            unmet.flat_map(|affinity| affinity.required.iter().flatten()).map(|term| &term.labels);
        let requirements = terms.chain([&spec.node_selector]).flat_map(|selector| &selector.0);
        let mut labels: Vec<_> = requirements
            .filter(|each| !each.operator.accepts(node.labels.get(&each.key).map(|value| &**value)))
            .map(|each| match node.labels.get(&each.key) {
                Some(value) => format!("{}={value}", each.key),
                None => format!("no label {}", each.key),
            })
            .collect();
        labels.sort_unstable();
        labels.dedup();
        (!labels.is_empty()).then(|| format!("it has {}", labels.join(", ")))
    }
}

fn admits(pod: &Pod, node: &Node) -> bool {
    pod.spec.node_selector.matches(&node.labels) && pod.spec.node_affinity.admits(node)
}

/// If every term lists nodes by name, as a DaemonSet's pods do, only those nodes can match. Returns
/// their names.
fn named_nodes(terms: &[NodeTerm]) -> Option<Vec<Name>> {
    let mut names = Vec::new();
    for term in terms {
        let lists = || {
            term.name
                .iter()
                .filter_map(|each| if let Operator::In(list) = each { Some(list) } else { None })
        };
        names.extend(
            lists().next()?.iter().filter(|name| lists().all(|list| list.contains(name))).cloned(),
        );
    }
    names.sort_unstable();
    names.dedup();
    (!terms.is_empty()).then_some(names)
}

args!(NodeAffinityArgs { added_affinity: api::NodeAffinity });

impl Args for NodeAffinityArgs {
    const SINCE: Version = Version::V1Beta1;

    fn complete(&mut self, at: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let path = FieldPath::root("addedAffinity");
        match self
            .added_affinity
            .as_ref()
            .map(|given| parse_node_affinity(given, &path))
            .transpose()
        {
            Ok(added) => arguments.set(NodeAffinity { added: added.unwrap_or_default() }),
            Err(remarks) => remarks.into_iter().for_each(|remark| at.remark(remark)),
        }
    }
}
