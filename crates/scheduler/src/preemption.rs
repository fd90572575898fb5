//! The search behind DefaultPreemption: when no node fits a pod, it finds the node where evicting
//! the least important pods makes room. It only decides, and the scheduler's caller evicts them.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use lodesman_objects::{Life, Name, Pod};
use rand::{RngExt, rngs::SmallRng};

use crate::{
    cache::{Cache, NodeId},
    cycle::{Cycle, Diagnosis, summary},
    framework::{FilterStatus, Reason},
    plugins::default_preemption::CandidateLimits,
};

/// The decision to evict pods from a node, to make room for a pod of higher priority.
#[derive(Clone, Debug)]
pub struct Preemption {
    pub node: Name,
    /// The pods to evict, the most important first. Some may be terminating already.
    pub victims: Vec<Arc<Pod>>,
    /// Pending pods of lower priority, which lose their nomination to the node.
    pub displaced: Vec<Arc<Pod>>,
    pub budget_violations: usize,
}

/// The result of the search.
pub(crate) enum PostFilter {
    Preempt(Preemption),
    /// The pod may not preempt now, and keeps any nomination.
    Ineligible(&'static str),
    /// No eviction would make room on any node. The text gives the reasons.
    Hopeless(String),
}

/// A node on which evicting `victims` would make room.
pub(crate) struct Candidate<'a> {
    pub id: NodeId,
    /// The most important first.
    pub victims: Vec<&'a Arc<Pod>>,
    pub budget_violations: usize,
}

/// Looks for a node to preempt on. With `rng`, it tries a sample of the nodes that starts at a
/// random one, as kube-scheduler does. Without, it tries them all.
pub(crate) fn post_filter(
    limits: CandidateLimits,
    cycle: &Cycle,
    diagnosis: &Diagnosis,
    nominated: Option<&Name>,
    rng: Option<&mut SmallRng>,
) -> PostFilter {
    let (pod, cache, blocked) = (cycle.pod, cycle.cache, &diagnosis.blocked);
    if pod.spec.never_preempts {
        return PostFilter::Ineligible("not eligible due to preemptionPolicy=Never.");
    }
    let is_leaving =
        |other: &Arc<Pod>| other.life == Life::Preempted && other.spec.priority < pod.spec.priority;
    let nominated = nominated.and_then(|name| cache.id(name)).filter(|id| blocked.contains(id));
    if nominated.is_some_and(|id| cache.nodes()[id].pods.iter().any(is_leaving)) {
        return PostFilter::Ineligible(
            "not eligible due to a terminating pod on the nominated node.",
        );
    }

    let mut reasons = Vec::new();
    let candidates = candidates(limits, cycle, blocked, rng, &mut reasons);
    let Some(best) = Candidate::best(cycle, candidates) else {
        let others =
            ("Preemption is not helpful for scheduling", cache.nodes().len() - blocked.len());
        return PostFilter::Hopeless(summary(cache, &reasons, others));
    };
    PostFilter::Preempt(best)
}

/// Finds the nodes among `blocked` on which evictions would make room. It stops once it has as many
/// as `limits` ask for, and one of them breaks no disruption budget.
pub(crate) fn candidates<'a>(
    limits: CandidateLimits,
    cycle: &Cycle<'a>,
    blocked: &[NodeId],
    rng: Option<&mut SmallRng>,
    reasons: &mut Vec<Reason>,
) -> Vec<Candidate<'a>> {
    let (start, enough) = match rng.filter(|_| !blocked.is_empty()) {
        Some(rng) => (
            rng.random_range(0..blocked.len()),
            (blocked.len() * limits.percentage / 100).max(limits.minimum),
        ),
        None => (0, usize::MAX),
    };
    let (mut candidates, mut has_harmless) = (Vec::new(), false);
    for &id in blocked[start..].iter().chain(&blocked[..start]) {
        if let Some(candidate) = Candidate::on(cycle, id, reasons) {
            has_harmless |= candidate.budget_violations == 0;
            candidates.push(candidate);
        }
        if has_harmless && candidates.len() >= enough {
            break;
        }
    }
    candidates
}

impl<'a> Candidate<'a> {
    pub fn new(id: NodeId, mut victims: Vec<&'a Arc<Pod>>, budget_violations: usize) -> Self {
        victims.sort_by_key(|pod| importance(pod));
        Self { id, victims, budget_violations }
    }

    /// Picks the candidate that does the least harm.
    pub fn best(&Cycle { pod, cache, .. }: &Cycle, candidates: Vec<Self>) -> Option<Preemption> {
        let best = candidates.into_iter().min_by_key(Candidate::harm)?;
        let displaced = cache
            .nominated_pods(best.id)
            .iter()
            .filter(|other| other.spec.priority < pod.spec.priority);
        Some(Preemption {
            node: cache.nodes()[best.id].node.key.name.clone(),
            victims: best.victims.into_iter().cloned().collect(),
            displaced: displaced.cloned().collect(),
            budget_violations: best.budget_violations,
        })
    }

    /// Finds the victims on one node. It takes all pods of lower priority off, then puts back each
    /// for which there is still room, starting with those that a disruption budget protects.
    fn on(cycle: &Cycle<'a>, id: NodeId, reasons: &mut Vec<Reason>) -> Option<Self> {
        let (node, priority) = (&cycle.cache.nodes()[id], cycle.pod.spec.priority);
        if node.lowest_priority >= priority {
            reasons.push(Reason::Text("No preemption victims found for incoming pod"));
            return None;
        }
        let mut victims: Vec<_> =
            node.pods.iter().filter(|other| other.spec.priority < priority).collect();
        if cycle.check(id, &victims, reasons).0 != FilterStatus::Success {
            return None;
        }
        victims.sort_by_key(|pod| importance(pod));
        let (protected, unprotected) = by_budget(cycle.cache, &victims);
        let mut budget_violations = 0;
        for (index, pod) in protected.iter().chain(&unprotected).enumerate() {
            victims.retain(|victim| !Arc::ptr_eq(victim, pod));
            if cycle.check(id, &victims, &mut Vec::new()).0 != FilterStatus::Success {
                victims.push(pod);
                budget_violations += usize::from(index < protected.len());
            }
        }
        (!victims.is_empty()).then(|| Self::new(id, victims, budget_violations))
    }

    /// Ranks candidates as kube-scheduler does. The lowest is chosen.
    fn harm(&self) -> impl Ord + use<> {
        let (Reverse(top_priority), started) =
            self.victims.first().map_or((Reverse(0), Timestamp::MAX), |pod| importance(pod));
        // The offset makes each further victim add harm, also when priorities are negative.
        let sum: i64 =
            self.victims.iter().map(|pod| i64::from(pod.spec.priority) + (1 << 31)).sum();
        (self.budget_violations, top_priority, sum, self.victims.len(), Reverse(started))
    }
}

/// Sorts the most important first. A pod that has not started is the youngest.
fn importance(pod: &Pod) -> (Reverse<i32>, Timestamp) {
    (Reverse(pod.spec.priority), pod.started.unwrap_or(Timestamp::MAX))
}

/// Splits the pods into those whose eviction, in this order, would break a disruption budget, and
/// the rest.
fn by_budget<'a>(cache: &Cache, pods: &[&'a Arc<Pod>]) -> (Vec<&'a Arc<Pod>>, Vec<&'a Arc<Pod>>) {
    let mut spent = foldhash::HashMap::default();
    pods.iter().partition(|pod| {
        let budgets =
            cache.budgets.get(&pod.key.namespace).into_iter().flat_map(|budgets| budgets.values());
        let covering = budgets.filter(|budget| {
            !pod.labels.is_empty()
                && budget
                    .selector
                    .as_ref()
                    .is_some_and(|selector| !selector.is_empty() && selector.matches(&pod.labels))
                && !budget.disrupted.contains(&pod.key.name)
        });
        covering.fold(false, |is_overdrawn, budget| {
            let spent: &mut i32 = spent.entry(&budget.key).or_default();
            *spent += 1;
            is_overdrawn || *spent > budget.disruptions_allowed
        })
    })
}
