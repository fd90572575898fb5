//! InterPodAffinity: places a pod near other pods or away from them. Both the pod's own affinity
//! terms count, and those of placed pods that select it.

mod sums;

use std::sync::Arc;

use lodesman_objects::{Name, Pod, PodTerm, Selector, TermRole};

use self::sums::Sums;
use crate::{
    cache::{Cache, NodeCounts, NodeId, NodeView},
    config_file::{Location, ONLY_V1, Version::V1, VersionedField},
    framework::{
        Args, ArgsContext, ArgsType, Arguments, Definition, Event, Filter, FilterStatus, MAX_SCORE,
        Plugin, PreFilter, Reason, args,
    },
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter, Point::PreScore, Point::Score],
    args: Some(ArgsType::of::<InterPodAffinityArgs>()),
    build: |arguments| Box::new(arguments.get::<InterPodAffinity>()),
};

/// The plugin, which holds nothing but its checked arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InterPodAffinity {
    /// `hardPodAffinityWeight`: the score for each placed pod that requires affinity to this one.
    pub hard_weight: i64,
    pub ignores_existing_preferences: bool,
}

/// The filter, which checks the required terms.
struct Required<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    /// Pods that match all of the pod's affinity terms.
    attracting: Sums,
    /// Pods that match one of its anti-affinity terms.
    avoided: Sums,
    /// Pods with an anti-affinity term that matches it.
    avoiding: Sums,
}

impl Plugin for InterPodAffinity {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let mut required = Required {
            pod,
            cache,
            attracting: Sums::default(),
            avoided: Sums::default(),
            avoiding: Sums::default(),
        };
        required.attracting.add_attracting(cache, pod);
        for term in terms(pod, TermRole::RequiredAntiAffinity) {
            required.avoided.add_selected(cache, term, 1);
        }
        for (term, counts) in
            selecting(cache, pod).filter(|(term, _)| term.role == TermRole::RequiredAntiAffinity)
        {
            required.avoiding.of(cache, &term.topology_key).add(counts, 1);
        }
        // The pod index has no fixed order. We sort, so that an explanation always names the same
        // topology key.
        required.avoiding.0.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let is_free = required.attracting.0.is_empty()
            && required.avoided.0.is_empty()
            && required.avoiding.pods() == 0;
        if is_free { PreFilter::Skip } else { PreFilter::Filter(Box::new(required)) }
    }

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let mut sums = Sums::default();
        for term in &pod.spec.pod_terms {
            if let TermRole::Preferred(weight) = term.role {
                sums.add_selected(cache, term, weight);
            }
        }
        if self.ignores_existing_preferences && sums.0.is_empty() {
            return false;
        }
        for (term, counts) in selecting(cache, pod) {
            match term.role {
                TermRole::Preferred(weight) => {
                    sums.of(cache, &term.topology_key).add(counts, weight)
                }
                TermRole::RequiredAffinity if self.hard_weight > 0 => {
                    sums.of(cache, &term.topology_key).add(counts, self.hard_weight);
                }
                _ => {}
            }
        }
        if sums.pods() == 0 {
            return false;
        }
        for (score, &id) in scores.iter_mut().zip(nodes) {
            *score = sums.0.iter().filter_map(|sums| sums.at(id)).sum();
        }
        let (least, most) = scores.iter().fold((i64::MAX, i64::MIN), |(least, most), &score| {
            (least.min(score), most.max(score))
        });
        for score in scores {
            *score = (MAX_SCORE as f64 * ((*score - least) as f64 / (most - least).max(1) as f64))
                as i64;
        }
        true
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        // This ignores the terms' namespaces. At worst, a pod is then tried again in vain.
        let names = |pod: &Pod, role, other: &Pod| {
            terms(pod, role)
                .filter_map(|term| term.selector.as_ref())
                .any(|selector| selector.matches(&other.labels))
        };
        match event {
            Event::Pod(former, other) => {
                // Even the removal of a pod that it wants to be near can help: if no such pod is
                // left, it may be placed as the first of its group.
                former
                    .iter()
                    .chain(other)
                    .any(|other| names(pod, TermRole::RequiredAffinity, other))
                    || former.is_some_and(|other| {
                        names(pod, TermRole::RequiredAntiAffinity, other)
                            || names(other, TermRole::RequiredAntiAffinity, pod)
                    })
            }
            Event::Grouping => true,
            _ => event.changes_topology(),
        }
    }
}

fn terms(pod: &Pod, role: TermRole) -> impl Iterator<Item = &PodTerm> {
    pod.spec.pod_terms.iter().filter(move |term| term.role == role)
}

/// Whether a term of the pod being scheduled applies to the namespace. kube-scheduler also tries
/// the term's namespace selector on an empty set of labels, so a selector that has only `NotIn` and
/// `DoesNotExist` covers every namespace. We do the same.
fn own_covers(cache: &Cache, term: &PodTerm, namespace: &Name) -> bool {
    let takes_all = |all: &Selector| all.0.iter().all(|each| each.operator.accepts(None));
    term.namespace_selector.as_ref().is_some_and(takes_all) || cache.covers(term, namespace)
}

/// The terms of placed pods that select `pod`, and where those pods are.
fn selecting<'a>(
    cache: &'a Cache,
    pod: &'a Pod,
) -> impl Iterator<Item = (&'a PodTerm, &'a NodeCounts)> {
    cache
        .pod_index
        .terms(&pod.labels)
        .filter(|(term, _)| cache.selects(term, &pod.key.namespace, &pod.labels))
}

const UNMET: &str = "node(s) didn't match pod affinity rules";
const AVOIDED: &str = "node(s) didn't match pod anti-affinity rules";
const AVOIDING: &str = "node(s) didn't satisfy existing pods anti-affinity rules";

impl Required<'_> {
    /// The first rule that the node breaks, with that rule's topology key.
    fn violation<'s>(&'s self, node: &NodeView<'s>) -> Option<(&'static str, &'s Name)> {
        let unmet = self.unmet_affinity(node).map(|key| (UNMET, key));
        let avoided = || {
            self.repelling(node, &self.avoided, |other| (self.pod, other)).map(|key| (AVOIDED, key))
        };
        let avoiding = || {
            self.repelling(node, &self.avoiding, |other| (other, self.pod))
                .map(|key| (AVOIDING, key))
        };
        unmet.or_else(avoided).or_else(avoiding).or_else(|| {
            // A nominated pod may have an anti-affinity term with a topology key that no placed pod
            // uses, and so that `avoiding` has no sums for.
            let mut brought = node.added.iter().flat_map(|other| {
                terms(other, TermRole::RequiredAntiAffinity)
                    .filter(|term| self.selects(other, term, self.pod))
            });
            let term = brought.find(|term| node.node().labels.get(&term.topology_key).is_some())?;
            Some((AVOIDING, &term.topology_key))
        })
    }

    #[inline]
    fn unmet_affinity(&self, node: &NodeView) -> Option<&Name> {
        let all = &self.attracting.0;
        all.first()?;
        let attracts = |other: &Pod| {
            terms(self.pod, TermRole::RequiredAffinity)
                .all(|term| self.selects(self.pod, term, other))
        };
        let difference = node.difference(|other| attracts(other).into());
        // If the pod matches its own terms and no other pod does, it is the first of its group. It
        // may then go to any node that has the topology labels.
        let is_first =
            self.attracting.pods() + difference * all.len() as i64 == 0 && attracts(self.pod);
        all.iter()
            .find(|sums| sums.at(node.id).is_none_or(|count| count + difference <= 0 && !is_first))
            .map(|sums| &sums.key)
    }

    /// The first topology key in which anti-affinity rules the node out. Given another pod, `sides`
    /// returns the pod whose terms apply, and the pod that they are matched against.
    #[inline]
    fn repelling<'s>(
        &'s self,
        node: &NodeView<'s>,
        sums: &'s Sums,
        sides: impl Fn(&'s Pod) -> (&'s Pod, &'s Pod),
    ) -> Option<&'s Name> {
        let found = sums.0.iter().find(|sums| {
            let matches = |pods: &'s [&'s Arc<Pod>]| -> i64 {
                let of_one = |other: &'s Pod| {
                    let (holder, target) = sides(other);
                    terms(holder, TermRole::RequiredAntiAffinity)
                        .filter(|term| {
                            term.topology_key == sums.key && self.selects(holder, term, target)
                        })
                        .count() as i64
                };
                pods.iter().map(|other| of_one(other)).sum()
            };
            sums.at(node.id)
                .is_some_and(|count| count + matches(node.added) - matches(node.removed) > 0)
        });
        found.map(|sums| &sums.key)
    }

    fn selects(&self, holder: &Pod, term: &PodTerm, target: &Pod) -> bool {
        let covers = if std::ptr::eq(holder, self.pod) { own_covers } else { Cache::covers };
        term.selector.as_ref().is_some_and(|selector| selector.matches(&target.labels))
            && covers(self.cache, term, &target.key.namespace)
    }
}

impl Filter for Required<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match self.violation(node) {
            None => FilterStatus::Success,
            Some((UNMET, _)) => FilterStatus::Unresolvable.because(UNMET, reasons),
            Some((reason, _)) => FilterStatus::Unschedulable.because(reason, reasons),
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let (reason, key) = self.violation(node)?;
        Some(match (node.node().labels.get(key), reason) {
            (None, _) => format!("it has no label {key}"),
            (Some(value), UNMET) => format!("no matching pod is in {key}={value}"),
            (Some(value), _) => format!("a conflicting pod is in {key}={value}"),
        })
    }
}

args!(InterPodAffinityArgs {
    hard_pod_affinity_weight: i32,
    ignore_preferred_terms_of_existing_pods: bool,
});

impl Args for InterPodAffinityArgs {
    const VERSIONED: &[VersionedField] = &[("ignorePreferredTermsOfExistingPods", V1, V1, ONLY_V1)];

    fn complete(&mut self, at: &Location, context: &ArgsContext, arguments: &mut Arguments) {
        let mut at = at.field("hardPodAffinityWeight");
        if let Some(weight) = context.hard_pod_affinity_symmetric_weight {
            if self.hard_pod_affinity_weight.replace(weight).is_some() {
                at.error("hardPodAffinitySymmetricWeight sets this weight too");
            }
            at = context.root.field("hardPodAffinitySymmetricWeight");
        }
        let weight = *self.hard_pod_affinity_weight.get_or_insert(1);
        arguments.set(InterPodAffinity {
            hard_weight: at.within(weight, 0..=100),
            ignores_existing_preferences: context.version == V1
                && *self.ignore_preferred_terms_of_existing_pods.get_or_insert(false),
        });
    }
}
