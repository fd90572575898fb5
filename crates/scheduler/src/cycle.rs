//! One scheduling cycle: runs a profile's filters and scorers for one pod over the nodes.
//!
//! A cycle only reads the cache. Scheduling, preemption and `explain pod` all use it, so they
//! agree.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Name, Pod};
use smallvec::SmallVec;

use crate::{
    cache::{Cache, NodeId, NodeView},
    framework::{Filter, FilterStatus, PreFilter, Reason, Remedy},
    plan::{PluginId, Point},
    plugins::{PluginSet, node_resources_fit::ties},
    profile::Profile,
};

const NO_DEVICE_PLUGIN: &str =
    "the pod has resource claims, but its profile lacks DynamicResources at filter or preBind";

pub(crate) struct Cycle<'a> {
    pub pod: &'a Pod,
    pub cache: &'a Cache,
    profile: &'a Profile,
    /// The filters that have something to check for this pod, in the profile's order.
    pub filters: Vec<(PluginId, Box<dyn Filter + 'a>)>,
    /// Set if a plugin's `preFilter` has ruled out every node, with its reason.
    pub rejection: Option<(PluginId, String)>,
    /// Set if a plugin's `preFilter` has ruled out all nodes but these.
    pub narrowed: Option<(PluginId, Vec<NodeId>)>,
}

/// Why nodes were ruled out. Only the first filter that fails on a node is counted.
#[derive(Default)]
pub(crate) struct Diagnosis {
    pub plugins: PluginSet,
    /// Nodes on which preemption may help.
    pub blocked: Vec<NodeId>,
    pub nodes_asked: usize,
    /// Set if a filter could not judge a node, which ends the search. It is the pod's whole message.
    pub error: Option<String>,
    reasons: Vec<Reason>,
}

impl Diagnosis {
    /// An extender has ruled out a node, which is `blocked` if preemption may help there.
    pub fn add_extender_rejection(&mut self, reason: Name, blocked: Option<NodeId>) {
        self.plugins.insert(PluginId::Extender);
        self.reasons.push(Reason::Composed(reason));
        self.blocked.extend(blocked);
    }
}

impl<'a> Cycle<'a> {
    /// Runs each plugin's `preFilter`. That also builds the filter, so it runs even for a plugin
    /// that the profile enables only at `filter`.
    pub fn new(profile: &'a Profile, pod: &'a Pod, cache: &'a Cache) -> Self {
        let mut cycle =
            Self { pod, cache, profile, filters: Vec::new(), rejection: None, narrowed: None };
        if let Some(hold) = &pod.spec.hold {
            cycle.rejection = Some((PluginId::Unsupported, hold.to_string()));
            return cycle;
        }
        if !pod.spec.resource_claims.is_empty()
            && !profile.reserves_with(PluginId::DynamicResources)
        {
            cycle.rejection = Some((PluginId::Unsupported, NO_DEVICE_PLUGIN.into()));
            return cycle;
        }
        let is_at = |point, id| profile.at(point).any(|(each, ..)| each == id);
        let unfiltered = profile.at(Point::PreFilter).filter(|(id, ..)| !is_at(Point::Filter, *id));
        for (id, plugin, _) in profile.at(Point::Filter).chain(unfiltered) {
            let filter = match plugin.pre_filter(pod, cache) {
                PreFilter::Skip => continue,
                PreFilter::Reject(reason) => {
                    // If several plugins reject the pod, we report the first in `preFilter`'s
                    // order, as kube-scheduler does.
                    let turn =
                        |id| profile.at(Point::PreFilter).take_while(|it| it.0 != id).count();
                    cycle.rejection.take_if(|(earlier, _)| turn(id) < turn(*earlier));
                    cycle.rejection.get_or_insert((id, reason));
                    continue;
                }
                PreFilter::Narrow(names, filter) if is_at(Point::PreFilter, id) => {
                    cycle.narrowed =
                        Some((id, names.iter().filter_map(|name| cache.id(name)).collect()));
                    filter
                }
                PreFilter::Narrow(_, filter) | PreFilter::Filter(filter) => filter,
            };
            cycle.filters.extend(is_at(Point::Filter, id).then_some((id, filter)));
        }
        cycle
    }

    /// The nodes that are worth asking, in the order of the search.
    pub fn candidates(&self) -> &[NodeId] {
        match (&self.rejection, &self.narrowed) {
            (Some(_), _) => &[],
            (None, Some((_, nodes))) => nodes,
            (None, None) => &self.cache.layout().order,
        }
    }

    /// Filters the candidates, beginning at position `start` and wrapping round, until `enough` of
    /// them fit. Returns those that fit.
    pub fn search(&self, start: usize, enough: usize) -> (Vec<NodeId>, Diagnosis) {
        let candidates = self.candidates();
        let (before, from) = candidates.split_at(start % candidates.len().max(1));
        let (mut feasible, mut diagnosis) =
            (Vec::with_capacity(enough.min(candidates.len())), Diagnosis::default());
        for &id in from.iter().chain(before) {
            diagnosis.nodes_asked += 1;
            match self.check(id, &[], &mut diagnosis.reasons) {
                (status, Some(plugin)) => {
                    diagnosis.plugins.insert(plugin);
                    if let Some(Reason::Error(cause)) = diagnosis.reasons.last() {
                        diagnosis.error =
                            Some(format!("running \"{plugin}\" filter plugin: {cause}"));
                        return (Vec::new(), diagnosis);
                    }
                    diagnosis.blocked.extend((status == FilterStatus::Unschedulable).then_some(id));
                }
                (_, None) => feasible.push(id),
            }
            if feasible.len() >= enough {
                break;
            }
        }
        let early =
            self.rejection.iter().map(|(id, _)| id).chain(self.narrowed.iter().map(|(id, _)| id));
        early.for_each(|id| diagnosis.plugins.insert(*id));
        (feasible, diagnosis)
    }

    /// Filters one node as if the pods `removed` had left it, and returns the first plugin that
    /// fails. The node must pass both with its nominated pods and without them, since they may
    /// never come.
    #[inline]
    pub fn check(
        &self,
        id: NodeId,
        removed: &[&Arc<Pod>],
        reasons: &mut Vec<Reason>,
    ) -> (FilterStatus, Option<PluginId>) {
        let view = NodeView { removed, ..self.cache.view(id) };
        if !self.cache.nominated_pods(id).is_empty() {
            let outcome =
                self.first_failure(&NodeView { added: &self.nominated_pods(id), ..view }, reasons);
            if outcome.0 != FilterStatus::Success {
                return outcome;
            }
        }
        self.first_failure(&view, reasons)
    }

    /// The nominated pods that this one has to leave room for.
    pub fn nominated_pods(&self, id: NodeId) -> SmallVec<[&'a Arc<Pod>; 4]> {
        let outranks = |other: &&Arc<Pod>| {
            other.spec.priority >= self.pod.spec.priority && other.key != self.pod.key
        };
        self.cache.nominated_pods(id).iter().filter(outranks).collect()
    }

    /// The id of the node that the pod is nominated to, if the pod fits there now.
    pub fn fits_nominated(&self, node: &Name) -> Option<NodeId> {
        let id = self.cache.id(node).filter(|_| self.rejection.is_none())?;
        (self.check(id, &[], &mut Vec::new()).0 == FilterStatus::Success).then_some(id)
    }

    /// Returns each node's total score. `observe` is called with each plugin's weighted scores.
    pub fn score(&self, nodes: &[NodeId], mut observe: impl FnMut(PluginId, &[i64])) -> Vec<i64> {
        let (mut totals, mut scores) = (vec![0i64; nodes.len()], vec![0; nodes.len()]);
        for (id, plugin, weight) in self.profile.at(Point::Score) {
            scores.fill(0);
            if plugin.score(self.pod, self.cache, nodes, &mut scores) {
                for (total, score) in totals.iter_mut().zip(&mut scores) {
                    *score *= weight;
                    *total += *score;
                }
                observe(id, &scores);
            }
        }
        totals
    }

    /// Which of the nodes with the top score take part in the draw.
    pub fn finalists(&self, best: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        let mut tied: Vec<_> = best.collect();
        if let Some(strategy) = self.profile.packing.as_ref().filter(|_| tied.len() > 1) {
            ties::narrow(strategy, self.pod, self.cache, &mut tied);
        }
        tied
    }

    /// Runs the `postFilter` of a plugin that has a filter for this pod.
    pub fn remedy(&self, plugin: PluginId) -> Option<Remedy> {
        let (_, filter) = self.filters.iter().find(|(id, _)| *id == plugin)?;
        let is_stopped = |id: &&NodeId| self.check(**id, &[], &mut Vec::new()).1 == Some(plugin);
        let stopped = self.candidates().iter().filter(is_stopped);
        filter.post_filter(&mut stopped.map(|&id| &*self.cache.nodes()[id].node))
    }

    /// Why no node fits, in kube-scheduler's words.
    pub fn message(&self, diagnosis: &Diagnosis) -> String {
        let nodes = self.cache.nodes().len();
        if let Some((_, reason)) = &self.rejection {
            return format!("0/{nodes} nodes are available: {reason}.");
        }
        let unasked = self
            .narrowed
            .as_ref()
            .map(|(id, _)| format!("node(s) didn't satisfy plugin(s) [{id}]"));
        summary(
            self.cache,
            &diagnosis.reasons,
            (&unasked.unwrap_or_default(), nodes - diagnosis.nodes_asked),
        )
    }

    #[inline]
    fn first_failure(
        &self,
        node: &NodeView,
        reasons: &mut Vec<Reason>,
    ) -> (FilterStatus, Option<PluginId>) {
        for (id, filter) in &self.filters {
            match filter.check(node, reasons) {
                FilterStatus::Success => {}
                status => return (status, Some(*id)),
            }
        }
        (FilterStatus::Success, None)
    }
}

/// Builds kube-scheduler's message `0/N nodes are available: ...`. `others` has the reason for the
/// nodes that were not filtered at all, and their number.
pub(crate) fn summary(cache: &Cache, reasons: &[Reason], others: (&str, usize)) -> String {
    let mut counts = HashMap::<_, usize>::default();
    reasons
        .chunk_by(PartialEq::eq)
        .for_each(|run| *counts.entry(&run[0]).or_default() += run.len());
    let mut parts: Vec<_> =
        counts.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    parts.extend((others.1 > 0).then(|| format!("{} {}", others.1, others.0)));
    parts.sort_unstable();
    format!("0/{} nodes are available: {}.", cache.nodes().len(), parts.join(", "))
}
