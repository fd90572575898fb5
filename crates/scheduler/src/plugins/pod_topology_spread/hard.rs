//! PodTopologySpread's filter, which enforces the constraints that say `DoNotSchedule`.

use std::sync::Arc;

use lodesman_objects::SpreadConstraint;

use super::{Spread, selects};
use crate::{
    cache::{NodeView, Topology},
    framework::{Filter, FilterStatus, Reason},
};

pub(super) struct Hard<'a> {
    spread: Spread<'a>,
    counts: Vec<DomainCounts>,
}

/// The matching pods of one hard constraint.
struct DomainCounts {
    by_domain: Vec<i64>,
    /// The two smallest counts among the domains that count. The second is needed when pods are
    /// added to the domain of the first, which is `least_domain`.
    least: [i64; 2],
    least_domain: usize,
    has_too_few_domains: bool,
    /// 1 if the pod matches its own selector.
    own: i64,
}

impl DomainCounts {
    fn new(spread: &Spread, constraint: &SpreadConstraint, topology: &Arc<Topology>) -> Self {
        let mut by_domain = spread.matches_by_slot(constraint, topology, true);
        by_domain.truncate(topology.size);
        let takes_every_node = spread.takes_every_node(constraint, true);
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

impl<'a> Hard<'a> {
    pub fn new(spread: Spread<'a>) -> Self {
        let counts = (spread.constraints.iter())
            .map(|(constraint, topology)| DomainCounts::new(&spread, constraint, topology))
            .collect();
        Self { spread, counts }
    }

    /// The first constraint that the node fails, with the skew that it would have. The skew is
    /// `None` if the node lacks the constraint's label.
    #[inline]
    fn violation(&self, node: &NodeView) -> Option<(&SpreadConstraint, Option<i64>)> {
        self.spread.constraints.iter().zip(&self.counts).find_map(
            |((constraint, topology), counts)| {
                let Some(domain) = topology.domain(node.id) else {
                    return Some((&**constraint, None));
                };
                let (mut count, mut least) = (counts.by_domain[domain], counts.least[0]);
                let difference =
                    node.difference(|other| selects(constraint, self.spread.pod, other).into());
                if difference != 0
                    && self.spread.hard_domain(constraint, topology, node.id).is_some()
                {
                    count += difference;
                    least = count.min(counts.least[usize::from(domain == counts.least_domain)]);
                }
                let skew = count + counts.own - if counts.has_too_few_domains { 0 } else { least };
                (skew > constraint.max_skew).then_some((&**constraint, Some(skew)))
            },
        )
    }
}

impl Filter for Hard<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match self.violation(node) {
            None => FilterStatus::Success,
            Some((_, Some(_))) => FilterStatus::Unschedulable
                .because("node(s) didn't match pod topology spread constraints", reasons),
            Some((_, None)) => FilterStatus::Unresolvable.because(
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
