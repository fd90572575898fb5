//! One attempt to schedule a pod: choose a node, then either assume the pod there or reject it.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Key, Name, Pod};
use rand::{RngExt, rngs::SmallRng};

use super::{Nomination, Outcome, Scheduler};
use crate::{
    cache::NodeId,
    cycle::{Cycle, Diagnosis},
    framework::{Event, Reservation},
    plan::{PluginId, Point},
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
    /// A filter could not judge a node, so the pod backs off as after any other error.
    pub is_error: bool,
    /// What a plugin's `postFilter` wants undone.
    pub abandoned: Option<Box<(PluginId, Box<dyn Reservation>)>>,
}

impl Rejection {
    fn new(message: String, nomination: Nomination, plugins: PluginSet) -> Self {
        Self { message, nomination, plugins, is_error: false, abandoned: None }
    }
}

impl Scheduler {
    pub(super) fn choose(
        &mut self,
        pod: &Pod,
        profile: usize,
        nominated: Option<&Name>,
    ) -> Result<NodeId, Rejection> {
        if self.cache.nodes().is_empty() {
            return Err(Rejection::new(NO_NODES.into(), Nomination::Clear, PluginSet::default()));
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
                let best = cycle.finalists(best_of(&feasible, &cycle.score(&feasible, |_, _| ())));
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
            Rejection::new(
                format!("0/1 nodes are available: 1 {reason}."),
                Nomination::Clear,
                plugins,
            )
        })?;
        if !by_plugin.is_empty() {
            self.reservations.add(
                &pod.key,
                Reserved { node: node.clone(), made: now, by_plugin, is_writing: true },
            );
        }
        self.cache.add_pod(Arc::new(Pod { node: Some(node.clone()), ..pod.clone() }));
        self.nominate(&pod.key, None, now);
        Ok(node)
    }

    /// Undoes [`Self::assume`].
    pub(super) fn forget(&mut self, key: &Key, now: Duration) {
        self.release(key, false, now);
        let Some(assumed) = self.cache.remove_pod(key) else { return };
        self.notify(&Event::Pod(Some(&assumed), None), now);
    }

    pub(super) fn reject(&mut self, pod: &Pod, rejection: Rejection, now: Duration) -> Outcome {
        let Rejection { message, nomination, plugins, is_error, abandoned } = rejection;
        if is_error {
            self.queue.fail(&pod.key, now);
            return Outcome::Failed { message };
        }
        if let Some((plugin, reservation)) = abandoned.map(|boxed| *boxed) {
            self.abandon(plugin, reservation, false, None, now);
        }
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

/// Runs the profile's `postFilter` plugins, such as preemption, for a pod that fits no node.
pub(super) fn post_filter(
    profile: &Profile,
    cycle: &Cycle,
    diagnosis: &Diagnosis,
    nominated: Option<&Name>,
    mut rng: Option<&mut SmallRng>,
) -> Rejection {
    if let Some(error) = diagnosis.error.clone() {
        let rejection = Rejection::new(error, Nomination::Keep, diagnosis.plugins);
        return Rejection { is_error: true, ..rejection };
    }
    let mut rejection =
        Rejection::new(cycle.message(diagnosis), Nomination::Keep, diagnosis.plugins);
    let mut remarks = Vec::new();
    for (plugin, ..) in profile.at(Point::PostFilter) {
        let Some(limits) = profile.preemption.filter(|_| plugin == PluginId::DefaultPreemption)
        else {
            if let Some(remedy) = cycle.remedy(plugin).filter(|_| cycle.rejection.is_none()) {
                remarks.push(remedy.message.to_owned());
                rejection.abandoned = remedy.abandoned.map(|it| Box::new((plugin, it)));
            }
            continue;
        };
        match preemption::post_filter(limits, cycle, diagnosis, nominated, rng.as_deref_mut()) {
            PostFilter::Preempt(preemption) => {
                return Rejection { nomination: Nomination::Preempt(preemption), ..rejection };
            }
            PostFilter::Ineligible(cause) => remarks.push(format!("preemption: {cause}")),
            PostFilter::Hopeless(cause) => {
                remarks.push(format!("preemption: {cause}"));
                rejection.nomination = Nomination::Clear;
            }
        }
    }
    if !remarks.is_empty() {
        rejection.message += &format!(" {}", remarks.join(", "));
    }
    rejection
}
