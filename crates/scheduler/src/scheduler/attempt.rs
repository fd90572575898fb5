//! One attempt to schedule a pod: choose a node, then either assume the pod there or reject it.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Key, Name, Pod};
use rand::{RngExt, rngs::SmallRng};

use super::{Nomination, Outcome, Scheduler};
use crate::{
    cache::NodeId,
    cycle::{Cycle, Diagnosis},
    framework::Event,
    plugins::PluginSet,
    preemption::{self, PostFilter},
    profile::Profile,
    queue::QueueState,
    reservations::Reserved,
};

pub(super) const NO_NODES: &str = "no nodes available to schedule pods";

/// Why no node was chosen, and which plugins are to be asked whether a later event helps.
pub(super) struct Rejection {
    pub message: String,
    pub nomination: Nomination,
    pub plugins: PluginSet,
}

impl Scheduler {
    pub(super) fn choose(
        &mut self,
        pod: &Pod,
        profile: usize,
        nominated: Option<&Name>,
    ) -> Result<NodeId, Rejection> {
        if self.cache.nodes().is_empty() {
            return Err(Rejection {
                message: NO_NODES.into(),
                nomination: Nomination::Clear,
                plugins: PluginSet::default(),
            });
        }
        let profile = &self.profiles[profile];
        let cycle = Cycle::new(profile, pod, &self.cache);
        if let Some(id) = nominated.and_then(|node| cycle.fits_nominated(node)) {
            return Ok(id);
        }
        let (feasible, diagnosis) =
            cycle.search(self.next_start, profile.sample_size(cycle.candidates().len()));
        self.next_start = (self.next_start + diagnosis.nodes_asked) % self.cache.nodes().len();
        match feasible[..] {
            [] => Err(post_filter(profile, &cycle, &diagnosis, nominated, Some(&mut self.rng))),
            [only] => Ok(only),
            _ => {
                let best: Vec<_> = best_of(&feasible, &cycle.score(&feasible, |_, _| ())).collect();
                Ok(best[self.rng.random_range(0..best.len())])
            }
        }
    }

    /// Makes the pod's reservations and counts it on the node, so that later pods see it there
    /// before its bind is done.
    pub(super) fn assume(
        &mut self,
        pod: &Pod,
        profile: usize,
        id: NodeId,
        now: Duration,
    ) -> Result<Name, Rejection> {
        let node = self.cache.nodes()[id].node.key.name.clone();
        let reserved = self.profiles[profile].reserve(pod, id, &mut self.cache);
        let by_plugin = reserved.map_err(|(plugin, reason)| {
            let mut plugins = PluginSet::default();
            plugins.insert(plugin);
            Rejection {
                message: format!("0/1 nodes are available: 1 {reason}."),
                nomination: Nomination::Clear,
                plugins,
            }
        })?;
        if !by_plugin.is_empty() {
            self.reservations.add(&pod.key, Reserved { node: node.clone(), made: now, by_plugin });
        }
        self.cache.add_pod(Arc::new(Pod { node: Some(node.clone()), ..pod.clone() }));
        self.nominate(&pod.key, None, now);
        Ok(node)
    }

    /// Undoes [`Self::assume`].
    pub(super) fn forget(&mut self, key: &Key, now: Duration) {
        self.release(key, now);
        let Some(assumed) = self.cache.remove_pod(key) else { return };
        self.notify(&Event::Pod(Some(&assumed), None), now);
    }

    pub(super) fn reject(&mut self, pod: &Pod, rejection: Rejection, now: Duration) -> Outcome {
        let Rejection { message, nomination, plugins } = rejection;
        match &nomination {
            Nomination::Keep => {}
            Nomination::Clear => self.nominate(&pod.key, None, now),
            Nomination::Preempt(preemption) => {
                for displaced in &preemption.displaced {
                    self.nominate(&displaced.key, None, now);
                    self.queue.wake(&displaced.key, now);
                }
                self.nominate(&pod.key, Some(preemption.node.clone()), now);
            }
        }
        let state = if matches!(nomination, Nomination::Preempt(_)) {
            QueueState::Preempting
        } else {
            QueueState::Unschedulable
        };
        self.queue.reject(&pod.key, plugins, state, now);
        Outcome::Unschedulable { message, nomination }
    }

    /// Sets or clears the node that the pod is nominated to.
    pub(super) fn nominate(&mut self, key: &Key, node: Option<Name>, now: Duration) {
        let Some(entry) = self.queue.get_mut(key) else { return };
        let (pod, former) =
            (entry.pod.clone(), std::mem::replace(&mut entry.nominated, node.clone()));
        former.iter().for_each(|former| self.cache.withdraw(key, former));
        node.iter().for_each(|node| self.cache.nominate(&pod, node));
        if former.is_some() && former != node {
            // The room that was held for the pod on its former node may now fit another pod.
            self.notify(&Event::Pod(Some(&pod), None), now);
        }
    }
}

/// The nodes that share the highest total.
pub(super) fn best_of<'a>(nodes: &'a [NodeId], totals: &'a [i64]) -> impl Iterator<Item = NodeId> {
    let top = totals.iter().fold(i64::MIN, |top, &total| top.max(total));
    nodes.iter().zip(totals).filter(move |(_, total)| **total == top).map(|(id, _)| *id)
}

/// Tries preemption, if the profile has it, for a pod that fits no node.
pub(super) fn post_filter(
    profile: &Profile,
    cycle: &Cycle,
    diagnosis: &Diagnosis,
    nominated: Option<&Name>,
    rng: Option<&mut SmallRng>,
) -> Rejection {
    let message = cycle.message(diagnosis);
    let (message, nomination) = match profile
        .preemption
        .map(|limits| preemption::post_filter(limits, cycle, diagnosis, nominated, rng))
    {
        None => (message, Nomination::Keep),
        Some(PostFilter::Preempt(preemption)) => (message, Nomination::Preempt(preemption)),
        Some(PostFilter::Ineligible(cause)) => {
            (format!("{message} preemption: {cause}"), Nomination::Keep)
        }
        Some(PostFilter::Hopeless(cause)) => {
            (format!("{message} preemption: {cause}"), Nomination::Clear)
        }
    };
    Rejection { message, nomination, plugins: diagnosis.plugins }
}
