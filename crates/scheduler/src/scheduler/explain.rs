//! Every node's reasons or scores for one pod, from the code that schedules.

use lodesman_objects::{Name, Pod};

use super::{
    Nomination, Preemption, Scheduler,
    attempt::{NO_NODES, best_of},
    extended::{note, post_filter_with},
    panel::{Panel, Veto},
};
use crate::{
    cache::{NodeId, NodeView},
    cycle::Cycle,
    extender::{Courier, Nobody, at_once},
    plan::PluginId,
    profile::Profile,
};

#[derive(Debug)]
pub struct Explanation {
    pub profile: Name,
    /// Why the pod is not queued at all.
    pub held: Option<String>,
    /// The best first, and then the nearest miss first.
    pub nodes: Vec<NodeVerdict>,
    /// The nodes among which the scheduler picks at random.
    pub best: Vec<Name>,
    /// Set when no node is feasible.
    pub message: Option<String>,
    pub preemption: Option<Preemption>,
}

#[derive(Debug)]
pub struct NodeVerdict {
    pub node: Name,
    /// Those of every plugin, not only of the first that fails. Empty for a feasible node.
    pub reasons: Vec<Finding>,
    /// Weighted. A plugin that skips the pod is absent.
    pub scores: Vec<(PluginId, i64)>,
    pub total: i64,
}

#[derive(Debug, PartialEq)]
pub struct Finding {
    pub plugin: PluginId,
    pub reason: String,
    pub detail: Option<String>,
}

impl Scheduler {
    /// [`explain_with`](Self::explain_with), for a plan without extenders.
    pub fn explain(&mut self, pod: &Pod) -> Option<Explanation> {
        at_once(self.explain_with(pod, &Nobody))?.ok()
    }

    /// `None` when no profile has the pod's scheduler name; the error is an extender's failure.
    /// A bound pod is taken off its node for the while, as if it were pending.
    pub async fn explain_with(
        &mut self,
        pod: &Pod,
        courier: &impl Courier,
    ) -> Option<Result<Explanation, String>> {
        let profile = self.profile_of(pod)?;
        let placed = self.cache.remove_pod(&pod.key);
        let panel = Panel { extenders: &self.extenders, courier, pod, cache: &self.cache };
        let explanation = self.explain_pending(&self.profiles[profile], &panel).await;
        placed.into_iter().for_each(|placed| self.cache.add_pod(placed));
        Some(explanation)
    }

    async fn explain_pending(
        &self,
        profile: &Profile,
        panel: &Panel<'_, impl Courier>,
    ) -> Result<Explanation, String> {
        let pod = panel.pod;
        let cycle = Cycle::new(profile, pod, panel.cache);
        let name = |id: NodeId| self.cache.nodes()[id].node.key.name.clone();
        let (mut feasible, mut diagnosis) = cycle.search(0, usize::MAX);
        let mut nodes: Vec<_> = (0..self.cache.nodes().len()).map(|id| judge(&cycle, id)).collect();
        let vetoes = panel.filter(&mut feasible).await?;
        note(&mut diagnosis, &vetoes);
        for Veto { node, extender, reason, is_resolvable } in &vetoes {
            let (verdict, distance) = &mut nodes[*node];
            let detail = Some(format!("from {}", self.extenders[*extender].url_prefix));
            let reason = reason.to_string();
            verdict.reasons.push(Finding { plugin: PluginId::Extender, reason, detail });
            *distance = (1, usize::from(!is_resolvable), 0.0);
        }
        let mut record = |plugin, scores: &[i64]| {
            for (&id, &score) in feasible.iter().zip(scores) {
                let verdict = &mut nodes[id].0;
                verdict.total = verdict.total.saturating_add(score);
                match verdict.scores.iter_mut().find(|(each, _)| *each == plugin) {
                    Some((_, sum)) => *sum += score,
                    None => verdict.scores.push((plugin, score)),
                }
            }
        };
        cycle.score(&feasible, &mut record);
        panel.score(&feasible).await.inspect(|scores| record(PluginId::Extender, scores));
        let totals: Vec<_> = feasible.iter().map(|&id| nodes[id].0.total).collect();
        let nominated = pod.nominated_node.as_ref();
        let awaited = nominated.and_then(|node| cycle.fits_nominated(node));
        let mut best: Vec<_> = match awaited.filter(|id| vetoes.iter().all(|it| it.node != *id)) {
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
            [] => Some(post_filter_with(profile, &cycle, &diagnosis, nominated, None, panel).await),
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
        let nodes = nodes.into_iter().map(|(verdict, _)| verdict).collect();
        Ok(Explanation {
            profile: profile.name.clone(),
            held: profile.gate(pod),
            nodes,
            best,
            message,
            preemption,
        })
    }
}

/// How far a node is from fitting: its reasons, those that no eviction mends, and what it lacks.
type Distance = (usize, usize, f64);

fn judge(cycle: &Cycle, id: NodeId) -> (NodeVerdict, Distance) {
    let rejection = cycle.rejection.iter().map(|(plugin, reason)| Finding {
        plugin: *plugin,
        reason: reason.clone(),
        detail: None,
    });
    let mut findings: Vec<_> = rejection.collect();
    let (mut unresolvable, mut shortfall) = (0, 0.0);
    let (view, nominees) = (cycle.cache.view(id), cycle.nominees(id));
    for (plugin, filter) in &cycle.filters {
        let mut reasons = Vec::new();
        for view in [NodeView { added: &nominees, ..view }, view] {
            let verdict = filter.check(&view, &mut reasons);
            if reasons.is_empty() {
                continue;
            }
            unresolvable += usize::from(verdict == crate::framework::Verdict::Unresolvable);
            shortfall += filter.shortfall(&view);
            let finding = |reason| Finding {
                plugin: *plugin,
                reason: format!("{reason}"),
                detail: filter.detail(&view, reason),
            };
            findings.extend(reasons.iter().map(finding));
            break;
        }
    }
    if let Some((plugin, _)) =
        cycle.narrowed.as_ref().filter(|(_, nodes)| findings.is_empty() && !nodes.contains(&id))
    {
        findings.push(Finding {
            plugin: *plugin,
            reason: format!("node(s) didn't satisfy plugin(s) [{plugin}]"),
            detail: None,
        });
    }
    let distance = (findings.len(), unresolvable, shortfall);
    (
        NodeVerdict {
            node: view.node().key.name.clone(),
            reasons: findings,
            scores: Vec::new(),
            total: 0,
        },
        distance,
    )
}
