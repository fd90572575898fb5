//! Keeps the pods that a selector matches even over zones, nodes or any other label's values.

use std::{borrow::Cow, sync::Arc};

use lodesman_objects::{Pod, SpreadConstraint};

use super::taint_toleration::tolerates;
use crate::{
    cache::{Cache, NodeId, NodeView, Topology},
    framework::{Event, Filter, MAX_SCORE, Plugin, PreFilter, Reason, Verdict},
    plan::{Arguments, RevisionSpread},
};

const HOSTNAME: &str = "kubernetes.io/hostname";
const SYSTEM_DEFAULTS: [(&str, i64); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

pub(super) struct PodTopologySpread {
    defaults: Vec<SpreadConstraint>,
    has_system_defaults: bool,
    revisions: RevisionSpread,
}

/// A pod's hard or its soft constraints, laid over the cluster.
struct Spread<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    constraints: Vec<(Cow<'a, SpreadConstraint>, Arc<Topology>)>,
    admitted: Option<Arc<[bool]>>,
}

struct Hard<'a> {
    spread: Spread<'a>,
    tallies: Vec<Tally>,
}

/// The matching pods of one hard constraint.
struct Tally {
    by_domain: Vec<i64>,
    /// The two smallest counts, and the domain of the first, among the domains that count.
    least: [i64; 2],
    least_domain: usize,
    has_too_few_domains: bool,
    /// 1 if the pod matches its own selector.
    own: i64,
}

impl PodTopologySpread {
    pub fn new(arguments: &Arguments) -> Self {
        let system = SYSTEM_DEFAULTS.map(|(key, max_skew)| SpreadConstraint {
            topology_key: key.into(),
            max_skew,
            is_hard: false,
            selector: None,
            min_domains: 1,
            honours_node_affinity: true,
            honours_taints: false,
        });
        let listed = arguments.default_constraints.clone();
        Self {
            has_system_defaults: listed.is_none(),
            revisions: arguments.revision_spread,
            defaults: listed.unwrap_or_else(|| system.into()),
        }
    }

    /// `None` when the pod has no constraint of the kind.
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
        let tallies = spread
            .constraints
            .iter()
            .map(|(constraint, topology)| Tally::new(&spread, constraint, topology))
            .collect();
        PreFilter::Filter(Box::new(Hard { spread, tallies }))
    }

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let Some(spread) = self.spread(pod, cache, false) else { return false };
        // The system's defaults must not shut out the nodes of a cluster without zones.
        let needs_every_key = !pod.spec.spread.is_empty() || !self.has_system_defaults;
        let takes_part = |id: NodeId| !needs_every_key || spread.has_every_key(id);
        let scored: Vec<_> = nodes.iter().copied().filter(|&id| takes_part(id)).collect();
        let mut costs = vec![0.0; scored.len()];
        for (constraint, topology) in &spread.constraints {
            let (matches, domains) = match &*constraint.topology_key {
                HOSTNAME => (spread.matches_by_node(constraint, &scored), scored.len()),
                _ => spread.matches_by_domain(constraint, topology, &scored, takes_part),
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
            Event::Node(..) => event.changes_topology(),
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

    #[inline]
    fn includes(&self, constraint: &SpreadConstraint, id: NodeId) -> bool {
        (!constraint.honours_node_affinity
            || self.admitted.as_ref().is_none_or(|admitted| admitted[id]))
            && (!constraint.honours_taints || tolerates(self.pod, &self.cache.nodes()[id].node))
    }

    /// An empty selector counts no pod, as in kube-scheduler.
    fn matches<'s>(
        &'s self,
        constraint: &'s SpreadConstraint,
    ) -> impl Iterator<Item = (NodeId, i64)> {
        let selector = constraint.selector.iter().filter(|selector| !selector.is_empty());
        selector
            .flat_map(|selector| self.cache.census.cohorts(selector))
            .filter(|(cohort, _)| {
                cohort.namespace == self.pod.key.namespace && !cohort.is_terminating
            })
            .flat_map(|(_, counts)| counts.iter().map(|(&id, &count)| (id, count.into())))
    }

    fn matches_by_node(&self, constraint: &SpreadConstraint, scored: &[NodeId]) -> Vec<i64> {
        let mut by_node = vec![0; self.cache.nodes().len()];
        self.matches(constraint).for_each(|(id, count)| by_node[id] += count);
        scored.iter().map(|&id| by_node[id]).collect()
    }

    /// The matches in each scored node's domain, and how many domains those nodes span.
    fn matches_by_domain(
        &self,
        constraint: &SpreadConstraint,
        topology: &Topology,
        scored: &[NodeId],
        takes_part: impl Fn(NodeId) -> bool,
    ) -> (Vec<i64>, usize) {
        // Nodes without the label are a domain too: that of the empty value.
        let domain = |id| topology.domain(id).or(topology.blank).unwrap_or(topology.size);
        let (mut by_domain, mut is_spanned) =
            (vec![0; topology.size + 1], vec![false; topology.size + 1]);
        let counted = self
            .matches(constraint)
            .filter(|&(id, _)| takes_part(id) && self.includes(constraint, id));
        counted.for_each(|(id, count)| by_domain[domain(id)] += count);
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

impl Tally {
    fn new(spread: &Spread, constraint: &SpreadConstraint, topology: &Topology) -> Self {
        let mut by_domain = vec![0; topology.size];
        spread.matches(constraint).for_each(|(id, count)| {
            if let Some(domain) = spread.hard_domain(constraint, topology, id) {
                by_domain[domain] += count;
            }
        });
        let takes_every_node = (spread.admitted.is_none() || !constraint.honours_node_affinity)
            && !constraint.honours_taints
            && spread.constraints.iter().all(|(_, topology)| topology.covers_every_node);
        let mut counts = vec![takes_every_node; topology.size];
        if !takes_every_node {
            let domains = (0..spread.cache.nodes().len())
                .filter_map(|id| spread.hard_domain(constraint, topology, id));
            domains.for_each(|domain| counts[domain] = true);
        }
        let (mut least, mut least_domain, mut domains) = ([i64::from(i32::MAX); 2], usize::MAX, 0);
        for (domain, &count) in by_domain.iter().enumerate().filter(|(domain, _)| counts[*domain]) {
            domains += 1;
            if count < least[0] {
                (least, least_domain) = ([count, least[0]], domain);
            } else {
                least[1] = least[1].min(count);
            }
        }
        let own = selects(constraint, spread.pod, spread.pod).into();
        Self {
            by_domain,
            least,
            least_domain,
            has_too_few_domains: domains < constraint.min_domains,
            own,
        }
    }
}

impl Hard<'_> {
    /// The first constraint that the node fails, with its skew; `None` there is a missing label.
    #[inline]
    fn violation(&self, node: &NodeView) -> Option<(&SpreadConstraint, Option<i64>)> {
        self.spread.constraints.iter().zip(&self.tallies).find_map(
            |((constraint, topology), tally)| {
                let Some(domain) = topology.domain(node.id) else {
                    return Some((&**constraint, None));
                };
                let (mut count, mut least) = (tally.by_domain[domain], tally.least[0]);
                let difference =
                    node.difference(|other| selects(constraint, self.spread.pod, other).into());
                if difference != 0
                    && self.spread.hard_domain(constraint, topology, node.id).is_some()
                {
                    count += difference;
                    least = count.min(tally.least[usize::from(domain == tally.least_domain)]);
                }
                let skew = count + tally.own - if tally.has_too_few_domains { 0 } else { least };
                (skew > constraint.max_skew).then_some((&**constraint, Some(skew)))
            },
        )
    }
}

impl Filter for Hard<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> Verdict {
        match self.violation(node) {
            None => Verdict::Fits,
            Some((_, Some(_))) => Verdict::Blocked
                .because("node(s) didn't match pod topology spread constraints", reasons),
            Some((_, None)) => Verdict::Unresolvable.because(
                "node(s) didn't match pod topology spread constraints (missing required label)",
                reasons,
            ),
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let (SpreadConstraint { topology_key, max_skew, .. }, skew) = self.violation(node)?;
        Some(match skew.zip(node.node().labels.get(topology_key)) {
            Some((skew, value)) => {
                format!("{topology_key}={value} would have a skew of {skew}, above {max_skew}")
            }
            None => format!("it has no label {topology_key}"),
        })
    }
}
