//! Breaks ties for a profile that packs.
//!
//! Scores are whole percentages, so a few small pods do not change the score of a large node. With
//! a draw among all the tied nodes, such pods would end up on every one of them.

use lodesman_objects::Pod;

use super::{
    args::{Curve, ScoringStrategy},
    is_scored, scored_use,
};
use crate::cache::{Cache, NodeId, NodeState};

/// Keeps those of the tied nodes whose score is the highest before it is rounded.
pub(crate) fn narrow(strategy: &ScoringStrategy, pod: &Pod, cache: &Cache, tied: &mut Vec<NodeId>) {
    let exact = Vec::from_iter(tied.iter().map(|&id| unrounded(strategy, pod, &cache.nodes()[id])));
    let top = exact.iter().copied().fold(f64::MIN, f64::max);
    let mut exact = exact.into_iter();
    tied.retain(|_| exact.next() == Some(top));
}

fn unrounded(strategy: &ScoringStrategy, pod: &Pod, node: &NodeState) -> f64 {
    let (mut sum, mut weights) = (0.0, 0);
    for resource in &strategy.resources {
        let name = &resource.name;
        let (request, capacity) =
            (pod.spec.scored_when_pending.get(name), node.allocatable.get(name));
        if capacity <= 0 || !is_scored(name, request) {
            continue;
        }
        let used = scored_use(node, name).saturating_add(request).min(capacity);
        let share = used as f64 / capacity as f64;
        let is_packed = *strategy.curve_of(resource) == Curve::MostAllocated;
        sum += resource.weight as f64 * if is_packed { share } else { 1.0 - share };
        weights += resource.weight;
    }
    sum / weights.max(1) as f64
}
