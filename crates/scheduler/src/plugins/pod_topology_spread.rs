//! PodTopologySpread: spreads the pods that a selector matches evenly over zones, nodes, or the
//! values of any other node label.
//!
//! *Hard* constraints (`DoNotSchedule`) filter nodes, and *soft* ones (`ScheduleAnyway`) score
//! them.

mod args;
mod hard;

use std::{borrow::Cow, sync::Arc};

use lodesman_objects::{Pod, SpreadConstraint};

use self::{
    args::{DefaultConstraints, SpreadArgs},
    hard::Hard,
};
use super::{revision_spread::RevisionSpread, taint_toleration::tolerates};
use crate::{
    cache::{Cache, NodeCounts, NodeId, Topology},
    framework::{ArgsType, Arguments, Definition, Event, MAX_SCORE, Plugin, PreFilter},
    point::Point,
};

const HOSTNAME: &str = "kubernetes.io/hostname";
const SYSTEM_DEFAULTS: [(&str, i64); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter, Point::PreScore, Point::Score],
    args: Some(ArgsType::of::<SpreadArgs>()),
    build: |arguments| Box::new(PodTopologySpread::new(arguments)),
};

struct PodTopologySpread {
    defaults: Vec<SpreadConstraint>,
    has_system_defaults: bool,
    revisions: RevisionSpread,
}

/// Either the hard or the soft constraints of one pod, each with the topology of its key.
struct Spread<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    constraints: Vec<(Cow<'a, SpreadConstraint>, Arc<Topology>)>,
    admitted: Option<Arc<[bool]>>,
}

impl PodTopologySpread {
    fn new(arguments: &Arguments) -> Self {
        let system = SYSTEM_DEFAULTS.map(|(key, max_skew)| SpreadConstraint {
            topology_key: key.into(),
            max_skew,
            is_hard: false,
            selector: None,
            min_domains: 1,
            honours_node_affinity: true,
            honours_taints: false,
        });
        let DefaultConstraints(listed) = arguments.get::<DefaultConstraints>();
        Self {
            has_system_defaults: listed.is_none(),
            revisions: arguments.get(),
            defaults: listed.unwrap_or_else(|| system.into()),
        }
    }

    /// The pod's hard or soft constraints, or the profile's defaults if the pod has no constraints
    /// at all. `None` if there are none of this kind.
    fn spread<'a>(&self, pod: &'a Pod, cache: &'a Cache, is_hard: bool) -> Option<Spread<'a>> {
        let is_wanted = |constraint: &&SpreadConstraint| constraint.is_hard == is_hard;
        let mut constraints: Vec<_> =
            pod.spec.spread.iter().filter(is_wanted).map(Cow::Borrowed).collect();
        if pod.spec.spread.is_empty() && self.defaults.iter().any(|each| is_wanted(&each)) {
            let selector = Some(cache.owners.peers_of(pod)).filter(|peers| !peers.is_empty())?;
            let with_selector = |default: &SpreadConstraint| SpreadConstraint {
                selector: Some(selector.clone()),
                ..default.clone()
            };
            constraints
                .extend(self.defaults.iter().filter(is_wanted).map(with_selector).map(Cow::Owned));
        }
        constraints.iter_mut().for_each(|each| self.revisions.narrow(each, pod));
        let with_topology = |constraint: Cow<'a, SpreadConstraint>| {
            let topology = cache.topology(&constraint.topology_key);
            (constraint, topology)
        };
        (!constraints.is_empty()).then(|| Spread {
            pod,
            cache,
            constraints: constraints.into_iter().map(with_topology).collect(),
            admitted: cache.layout().admitted(cache.nodes(), &pod.spec),
        })
    }
}

impl Plugin for PodTopologySpread {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let Some(spread) = self.spread(pod, cache, true) else { return PreFilter::Skip };
        PreFilter::Filter(Box::new(Hard::new(spread)))
    }

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let Some(spread) = self.spread(pod, cache, false) else { return false };
        // A node that lacks one of the keys normally scores 0. That is waived for the system's
        // defaults, which must also work in a cluster without zones.
        let needs_every_key = !pod.spec.spread.is_empty() || !self.has_system_defaults;
        let takes_part = |id: NodeId| !needs_every_key || spread.has_every_key(id);
        let scored: Vec<_> = nodes.iter().copied().filter(|&id| takes_part(id)).collect();
        let mut costs = vec![0.0; scored.len()];
        for (constraint, topology) in &spread.constraints {
            let (matches, domains) = match &*constraint.topology_key {
                HOSTNAME => (spread.matches_by_node(constraint, &scored), scored.len()),
                _ => spread.matches_by_domain(constraint, topology, &scored, needs_every_key),
            };
            let weight = ((domains + 2) as f64).ln();
            for ((cost, matches), _) in costs
                .iter_mut()
                .zip(matches)
                .zip(&scored)
                .filter(|(_, id)| topology.domain(**id).is_some())
            {
                *cost += matches as f64 * weight + (constraint.max_skew - 1) as f64;
            }
        }
        let costs: Vec<_> = costs.into_iter().map(|cost| cost.round() as i64).collect();
        let (least, most) = costs
            .iter()
            .fold((i64::MAX, 0), |(least, most), &cost| (least.min(cost), most.max(cost)));
        for ((score, _), cost) in
            scores.iter_mut().zip(nodes).filter(|(_, id)| takes_part(**id)).zip(costs)
        {
            *score = if most == 0 { MAX_SCORE } else { MAX_SCORE * (most + least - cost) / most };
        }
        true
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        let is_counted = |other: &&Pod| {
            let selects = |each: &SpreadConstraint| each.is_hard && selects(each, pod, other);
            other.key.namespace == pod.key.namespace
                && (pod.spec.spread.is_empty() || pod.spec.spread.iter().any(selects))
        };
        match event {
            Event::Pod(former, other) => former.iter().chain(other).any(is_counted),
            Event::Grouping => pod.spec.spread.is_empty(),
            _ => event.changes_topology(),
        }
    }
}

fn selects(constraint: &SpreadConstraint, pod: &Pod, other: &Pod) -> bool {
    other.key.namespace == pod.key.namespace
        && constraint.selector.as_ref().is_some_and(|selector| selector.matches(&other.labels))
}

impl Spread<'_> {
    #[inline]
    fn has_every_key(&self, id: NodeId) -> bool {
        self.constraints
            .iter()
            .all(|(_, topology)| topology.covers_every_node || topology.domain(id).is_some())
    }

    /// Whether the constraint's `nodeAffinityPolicy` and `nodeTaintsPolicy` let the node count.
    #[inline]
    fn includes(&self, constraint: &SpreadConstraint, id: NodeId) -> bool {
        (!constraint.honours_node_affinity
            || self.admitted.as_ref().is_none_or(|admitted| admitted[id]))
            && (!constraint.honours_taints || tolerates(self.pod, &self.cache.nodes()[id].node))
    }

    /// Calls `visit` with the counts of the pods that the constraint selects. An empty selector
    /// selects no pod, as in kube-scheduler.
    fn matches(&self, constraint: &SpreadConstraint, mut visit: impl FnMut(&NodeCounts)) {
        let Some(selector) = constraint.selector.as_ref().filter(|it| !it.is_empty()) else {
            return;
        };
        self.cache.pod_index.matching(selector, |scope, counts| {
            if scope.namespace == self.pod.key.namespace && !scope.is_terminating {
                visit(counts);
            }
        });
    }

    /// Whether every node counts for the constraint. If so, we can use sums by domain without
    /// checking each node.
    fn takes_every_node(&self, constraint: &SpreadConstraint, needs_every_key: bool) -> bool {
        (self.admitted.is_none() || !constraint.honours_node_affinity)
            && !(constraint.honours_taints && self.cache.layout().has_hard_taints)
            && (!needs_every_key || self.constraints.iter().all(|(_, it)| it.covers_every_node))
    }

    /// The number of matching pods in each [`Topology::slot`], on the nodes that count.
    fn matches_by_slot(
        &self,
        constraint: &SpreadConstraint,
        topology: &Arc<Topology>,
        needs_every_key: bool,
    ) -> Vec<i64> {
        let mut by_slot = vec![0; topology.size + 1];
        let takes_every_node = self.takes_every_node(constraint, needs_every_key);
        let takes =
            |id| (!needs_every_key || self.has_every_key(id)) && self.includes(constraint, id);
        self.matches(constraint, |counts| match takes_every_node {
            true => counts.by_slot(topology, |slot, count| by_slot[slot] += count),
            false => (counts.iter().filter(|&(id, _)| takes(id)))
                .for_each(|(id, count)| by_slot[topology.slot(id)] += count),
        });
        by_slot
    }

    fn matches_by_node(&self, constraint: &SpreadConstraint, scored: &[NodeId]) -> Vec<i64> {
        let mut matches = vec![0; scored.len()];
        self.matches(constraint, |counts| {
            matches.iter_mut().zip(scored).for_each(|(sum, &id)| *sum += counts.on(id));
        });
        matches
    }

    /// The matches in each scored node's domain, and how many domains those nodes span.
    fn matches_by_domain(
        &self,
        constraint: &SpreadConstraint,
        topology: &Arc<Topology>,
        scored: &[NodeId],
        needs_every_key: bool,
    ) -> (Vec<i64>, usize) {
        // As in kube-scheduler, nodes without the label count as the domain whose value is empty.
        let unlabelled = topology.blank.unwrap_or(topology.size);
        let domain = |id| topology.domain(id).unwrap_or(unlabelled);
        let mut by_domain = self.matches_by_slot(constraint, topology, needs_every_key);
        by_domain[unlabelled] += std::mem::take(&mut by_domain[topology.size]);
        let mut is_spanned = vec![false; topology.size + 1];
        scored.iter().for_each(|&id| is_spanned[domain(id)] = true);
        (
            scored.iter().map(|&id| by_domain[domain(id)]).collect(),
            is_spanned.into_iter().filter(|&each| each).count(),
        )
    }

    #[inline]
    fn hard_domain(
        &self,
        constraint: &SpreadConstraint,
        topology: &Topology,
        id: NodeId,
    ) -> Option<usize> {
        topology.domain(id).filter(|_| self.has_every_key(id) && self.includes(constraint, id))
    }
}
