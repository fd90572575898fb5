//! Explains where a pod would go and why, for `lodesman explain pod`. It runs the same cycle as
//! scheduling does, but on every node, and keeps each node's reasons and scores.

use lodesman_objects::{Name, Pod};

use super::{
    Nomination, Scheduler,
    attempt::{NO_NODES, best_of},
    extender_calls::{ExtenderCalls, ExtenderRejection},
    with_extenders::{add_rejections, post_filter_with},
};
use crate::{
    cache::{NodeId, NodeView},
    cycle::Cycle,
    extender::{ExtenderClient, NoExtenders, run_without_waiting},
    framework::FilterStatus,
    plan::PluginId,
    preemption::Preemption,
    profile::Profile,
};

/// What the scheduler would do with one pod.
#[derive(Debug)]
pub struct Explanation {
    pub profile: Name,
    /// Why the pod is not queued at all.
    pub held: Option<String>,
    /// The feasible nodes by falling score, and then the others with the nearest miss first.
    pub nodes: Vec<NodeResult>,
    /// The nodes with the top score, of which the scheduler picks one.
    pub best: Vec<Name>,
    /// The message that the pod would get. It is set only if no node is feasible.
    pub message: Option<String>,
    pub preemption: Option<Preemption>,
}

/// How one node did in the filters and the scorers.
#[derive(Debug)]
pub struct NodeResult {
    pub node: Name,
    /// The reasons of every filter that fails, not only of the first. Empty for a feasible node.
    pub reasons: Vec<FilterFailure>,
    /// Each plugin's weighted score. A plugin that does not score the pod is left out.
    pub scores: Vec<(PluginId, i64)>,
    pub total: i64,
}

/// One reason why a node does not fit.
#[derive(Debug, PartialEq)]
pub struct FilterFailure {
    pub plugin: PluginId,
    pub reason: String,
    pub detail: Option<String>,
}

impl Scheduler {
    /// [`explain_with`](Self::explain_with), for a plan without extenders.
    pub fn explain(&mut self, pod: &Pod) -> Option<Explanation> {
        run_without_waiting(self.explain_with(pod, &NoExtenders))?.ok()
    }

    /// Returns `None` if no profile has the pod's `schedulerName`, and an error if an extender
    /// fails. A pod that is bound already is explained as if it were pending.
    pub async fn explain_with(
        &mut self,
        pod: &Pod,
        client: &impl ExtenderClient,
    ) -> Option<Result<Explanation, String>> {
        let profile = self.profile_of(pod)?;
        let placed = self.cache.remove_pod(&pod.key);
        let extenders =
            ExtenderCalls { extenders: &self.extenders, client, pod, cache: &self.cache };
        let explanation = self.explain_pending(&self.profiles[profile], &extenders).await;
        placed.into_iter().for_each(|placed| self.cache.add_pod(placed));
        Some(explanation)
    }

    async fn explain_pending(
        &self,
        profile: &Profile,
        extenders: &ExtenderCalls<'_, impl ExtenderClient>,
    ) -> Result<Explanation, String> {
        let pod = extenders.pod;
        let cycle = Cycle::new(profile, pod, extenders.cache);
        let name = |id: NodeId| self.cache.nodes()[id].node.key.name.clone();
        let (mut feasible, mut diagnosis) = cycle.search(0, usize::MAX);
        let mut nodes: Vec<_> =
            (0..self.cache.nodes().len()).map(|id| check_node(&cycle, id)).collect();
        let rejections = extenders.filter(&mut feasible).await?;
        add_rejections(&mut diagnosis, &rejections);
        for ExtenderRejection { node, extender, reason, is_resolvable } in &rejections {
            let (result, distance) = &mut nodes[*node];
            let detail = Some(format!("from {}", self.extenders[*extender].url_prefix));
            let reason = reason.to_string();
            result.reasons.push(FilterFailure { plugin: PluginId::Extender, reason, detail });
            *distance = (1, usize::from(!is_resolvable), 0.0);
        }
        let mut record = |plugin, scores: &[i64]| {
            for (&id, &score) in feasible.iter().zip(scores) {
                let result = &mut nodes[id].0;
                result.total = result.total.saturating_add(score);
                match result.scores.iter_mut().find(|(each, _)| *each == plugin) {
                    Some((_, sum)) => *sum += score,
                    None => result.scores.push((plugin, score)),
                }
            }
        };
        cycle.score(&feasible, &mut record);
        extenders.score(&feasible).await.inspect(|scores| record(PluginId::Extender, scores));
        let totals: Vec<_> = feasible.iter().map(|&id| nodes[id].0.total).collect();
        let nominated = pod.nominated_node.as_ref();
        let awaited = nominated.and_then(|node| cycle.fits_nominated(node));
        let mut best: Vec<_> = match awaited.filter(|id| rejections.iter().all(|it| it.node != *id))
        {
            Some(id) => vec![name(id)],
            None => best_of(&feasible, &totals).map(name).collect(),
        };
        best.sort_unstable();
        nodes.sort_by(|(a, a_distance), (b, b_distance)| {
            let by_distance =
                a_distance.partial_cmp(b_distance).unwrap_or(std::cmp::Ordering::Equal);
            by_distance.then(b.total.cmp(&a.total)).then_with(|| a.node.cmp(&b.node))
        });

        let rejection = match feasible[..] {
            [] => Some(
                post_filter_with(profile, &cycle, &diagnosis, nominated, None, extenders).await,
            ),
            _ => None,
        };
        let (message, preemption) = match rejection {
            _ if nodes.is_empty() => (Some(NO_NODES.into()), None),
            None => (None, None),
            Some(rejection) => match rejection.nomination {
                Nomination::Preempt(preemption) => (Some(rejection.message), Some(preemption)),
                _ => (Some(rejection.message), None),
            },
        };
        let nodes = nodes.into_iter().map(|(result, _)| result).collect();
        Ok(Explanation {
            profile: profile.name.clone(),
            held: profile.pre_enqueue(pod, &self.cache),
            nodes,
            best,
            message,
            preemption,
        })
    }
}

/// How far a node is from fitting: the number of its reasons, the number of filters that no
/// eviction would satisfy, and the filters' shortfall.
type Distance = (usize, usize, f64);

fn check_node(cycle: &Cycle, id: NodeId) -> (NodeResult, Distance) {
    let rejection = cycle.rejection.iter().map(|(plugin, reason)| FilterFailure {
        plugin: *plugin,
        reason: reason.clone(),
        detail: None,
    });
    let mut failures: Vec<_> = rejection.collect();
    let (mut unresolvable, mut shortfall) = (0, 0.0);
    let (view, nominated_pods) = (cycle.cache.view(id), cycle.nominated_pods(id));
    for (plugin, filter) in &cycle.filters {
        let mut reasons = Vec::new();
        for view in [NodeView { added: &nominated_pods, ..view }, view] {
            let status = filter.check(&view, &mut reasons);
            if reasons.is_empty() {
                continue;
            }
            unresolvable += usize::from(status == FilterStatus::Unresolvable);
            shortfall += filter.shortfall(&view);
            let failure = |reason| FilterFailure {
                plugin: *plugin,
                reason: format!("{reason}"),
                detail: filter.detail(&view, reason),
            };
            failures.extend(reasons.iter().map(failure));
            break;
        }
    }
    if let Some((plugin, _)) =
        cycle.narrowed.as_ref().filter(|(_, nodes)| failures.is_empty() && !nodes.contains(&id))
    {
        failures.push(FilterFailure {
            plugin: *plugin,
            reason: format!("node(s) didn't satisfy plugin(s) [{plugin}]"),
            detail: None,
        });
    }
    let distance = (failures.len(), unresolvable, shortfall);
    (
        NodeResult {
            node: view.node().key.name.clone(),
            reasons: failures,
            scores: Vec::new(),
            total: 0,
        },
        distance,
    )
}
