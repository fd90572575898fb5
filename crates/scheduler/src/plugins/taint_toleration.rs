//! TaintToleration: a node is ruled out by a `NoSchedule` or `NoExecute` taint that the pod does
//! not tolerate, and loses points for each such `PreferNoSchedule` taint.

use lodesman_objects::{Node, Pod, Taint, TaintEffect};

use crate::{
    cache::{Cache, NodeId, NodeView},
    framework::{
        Definition, Event, Filter, FilterStatus, MAX_SCORE, Plugin, PreFilter, Reason,
        scale_to_highest,
    },
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::Filter, Point::PreScore, Point::Score],
    args: None,
    build: |_| Box::new(TaintToleration),
};

struct TaintToleration;

struct Tolerations<'a>(&'a Pod);

impl Plugin for TaintToleration {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        match cache.layout().has_hard_taints {
            true => PreFilter::Filter(Box::new(Tolerations(pod))),
            false => PreFilter::Skip,
        }
    }

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        if cache.layout().has_soft_taints {
            for (score, &id) in scores.iter_mut().zip(nodes) {
                *score = untolerated(pod, &cache.nodes()[id].node, true).count() as i64;
            }
            scale_to_highest(scores);
        }
        scores.iter_mut().for_each(|score| *score = MAX_SCORE - *score);
        true
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        event.makes_node(|node| tolerates(pod, node))
    }
}

impl Filter for Tolerations<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match tolerates(self.0, node.node()) {
            true => FilterStatus::Success,
            false => {
                FilterStatus::Unresolvable.because("node(s) had untolerated taint(s)", reasons)
            }
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let taints = untolerated(self.0, node.node(), false).map(|Taint { key, value, effect }| {
            format!("{key}{}{value}:{effect:?}", if value.is_empty() { "" } else { "=" })
        });
        Some(taints.collect::<Vec<_>>().join(", "))
    }
}

pub(super) fn tolerates(pod: &Pod, node: &Node) -> bool {
    untolerated(pod, node, false).next().is_none()
}

fn untolerated<'a>(pod: &'a Pod, node: &'a Node, is_soft: bool) -> impl Iterator<Item = &'a Taint> {
    node.taints.iter().filter(move |taint| {
        (taint.effect == TaintEffect::PreferNoSchedule) == is_soft
            && !pod.spec.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    })
}
