//! Calls the extenders that are interested in one pod, checks their answers, and translates between
//! their node names and our node ids.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Name, Pod};

use crate::{
    cache::{Cache, NodeId},
    extender::{Extender, ExtenderClient, Victims, uid_of},
    framework::MAX_SCORE,
    preemption::Candidate,
};

/// Extenders score from 0 to this.
const MAX_EXTENDER_SCORE: i64 = 10;
const NO_REASON: &str = "node(s) were left out by an extender";

pub(super) struct ExtenderCalls<'a, C> {
    pub extenders: &'a [Extender],
    pub client: &'a C,
    pub pod: &'a Pod,
    pub cache: &'a Cache,
}

/// A node that an extender has ruled out.
pub(super) struct ExtenderRejection {
    pub node: NodeId,
    pub extender: usize,
    pub reason: Name,
    pub is_resolvable: bool,
}

impl<'a, C: ExtenderClient> ExtenderCalls<'a, C> {
    /// Removes the nodes that extenders reject from `nodes`, and returns why. Each extender is sent
    /// only the nodes that the earlier ones have passed.
    pub async fn filter(&self, nodes: &mut Vec<NodeId>) -> Result<Vec<ExtenderRejection>, String> {
        let mut rejections = Vec::new();
        for extender in self.members(|each| &each.filter_verb) {
            if nodes.is_empty() {
                break;
            }
            let names = self.names(nodes);
            let answer = self.client.filter(extender, self.pod, &names).await;
            let answer = answer.and_then(|answer| {
                let offered: HashSet<_> = names.iter().map(|name| &**name).collect();
                match answer.passed.iter().find(|name| !offered.contains(name.as_str())) {
                    Some(name) => Err(self.fault(extender, format!("passes {name:?}, unasked"))),
                    None => Ok(answer),
                }
            });
            let Some(answer) = self.forgive_if_ignorable(extender, answer)? else { continue };
            let passed: HashSet<_> = answer.passed.iter().map(String::as_str).collect();
            for (node, name) in std::mem::take(nodes).into_iter().zip(&names) {
                if passed.contains(&**name) {
                    nodes.push(node);
                    continue;
                }
                let (reason, is_resolvable) = match answer.unresolvable.get(&**name) {
                    Some(reason) => (Some(reason), false),
                    None => (answer.failed.get(&**name), answer.failed.contains_key(&**name)),
                };
                let reason = reason.filter(|text| !text.is_empty()).map_or(NO_REASON, |text| text);
                rejections.push(ExtenderRejection {
                    node,
                    extender,
                    reason: reason.into(),
                    is_resolvable,
                });
            }
        }
        Ok(rejections)
    }

    /// The sum of the extenders' weighted scores for each node, or `None` if no extender scores
    /// this pod. An extender whose call fails adds nothing.
    pub async fn score(&self, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let members: Vec<_> = self.members(|each| &each.prioritize_verb).collect();
        if members.is_empty() || nodes.is_empty() {
            return None;
        }
        let names = self.names(nodes);
        let places: HashMap<_, _> = names.iter().map(|name| &**name).zip(0usize..).collect();
        let mut sums = vec![0i64; nodes.len()];
        let answers = self.client.prioritize(&members, self.pod, &names).await;
        for (extender, answer) in members.into_iter().zip(answers) {
            let answer =
                answer.inspect_err(|cause| self.client.report_ignored_failure(extender, cause));
            let factor =
                self.extenders[extender].weight.saturating_mul(MAX_SCORE / MAX_EXTENDER_SCORE);
            for (name, score) in answer.unwrap_or_default() {
                let Some(&place) = places.get(name.as_str()) else { continue };
                sums[place] = sums[place].saturating_add(score.saturating_mul(factor));
            }
        }
        Some(sums)
    }

    pub fn reviews_preemption(&self) -> bool {
        self.members(|each| &each.preempt_verb).next().is_some()
    }

    /// Each extender may drop nodes, and change the victims on the others.
    pub async fn review(
        &self,
        mut candidates: Vec<Candidate<'a>>,
    ) -> Result<Vec<Candidate<'a>>, String> {
        for extender in self.members(|each| &each.preempt_verb) {
            if candidates.is_empty() {
                break;
            }
            let proposal = |each: &Candidate| Victims {
                node: self.cache.nodes()[each.id].node.key.name.clone(),
                pods: each.victims.iter().copied().cloned().collect(),
                budget_violations: each.budget_violations,
            };
            let proposals: Vec<_> = candidates.iter().map(proposal).collect();
            let answer = self.client.preempt(extender, self.pod, &proposals).await;
            let is_ignorable = self.extenders[extender].is_ignorable;
            let answer = answer.and_then(|nodes| {
                let kept = nodes.iter().filter(|each| !(is_ignorable && each.pods.is_empty()));
                let found = kept.map(|each| self.candidate(each)).collect::<Result<_, _>>();
                found.map_err(|cause| self.fault(extender, cause))
            });
            candidates = self.forgive_if_ignorable(extender, answer)?.unwrap_or(candidates);
        }
        Ok(candidates)
    }

    fn candidate(&self, named: &Victims<String>) -> Result<Candidate<'a>, String> {
        let node = &named.node;
        let id = self.cache.id(node).ok_or_else(|| format!("names {node:?}, which is no node"))?;
        let pods: HashMap<String, &'a Arc<Pod>> =
            self.cache.nodes()[id].pods.iter().map(|pod| (uid_of(pod), pod)).collect();
        let mut seen = HashSet::default();
        let victims = named.pods.iter().filter(|uid| seen.insert(*uid)).map(|uid| {
            pods.get(uid).copied().ok_or_else(|| format!("names {uid:?}, no pod of {node}"))
        });
        match victims.collect::<Result<Vec<_>, _>>()? {
            victims if victims.is_empty() => Err(format!("names no victim on {node}")),
            victims => Ok(Candidate::new(id, victims, named.budget_violations)),
        }
    }

    /// The indexes of the extenders that have this verb and are interested in the pod.
    fn members(&self, verb: fn(&Extender) -> &Option<String>) -> impl Iterator<Item = usize> {
        let is_member =
            move |each: &Extender| verb(each).is_some() && each.is_interested_in(self.pod);
        (0..self.extenders.len()).filter(move |&index| is_member(&self.extenders[index]))
    }

    fn names(&self, nodes: &[NodeId]) -> Vec<Name> {
        nodes.iter().map(|&id| self.cache.nodes()[id].node.key.name.clone()).collect()
    }

    /// Turns the failure of an ignorable extender into `None`.
    fn forgive_if_ignorable<T>(
        &self,
        extender: usize,
        answer: Result<T, String>,
    ) -> Result<Option<T>, String> {
        match answer {
            Err(cause) if self.extenders[extender].is_ignorable => {
                self.client.report_ignored_failure(extender, &cause);
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    fn fault(&self, extender: usize, what: String) -> String {
        format!("the extender {} {what}", self.extenders[extender].url_prefix)
    }
}
