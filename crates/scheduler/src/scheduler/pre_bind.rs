//! The caller's side of the reservation protocol, between the choice of a node and the bind.
//!
//! After [`Outcome::Bind`](super::Outcome::Bind) the caller asks for [`Scheduler::pre_bind_writes`].
//! If the pod has reservations, the caller makes those writes, calls [`Scheduler::writes_ended`],
//! and binds the pod only when [`Scheduler::next_pre_bind_result`] hands it back. It also makes
//! the undos that [`Scheduler::next_undo`] hands out.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Key, Name, Pod};

use super::Scheduler;
use crate::{
    framework::Reservation,
    framework::Write,
    plugins::PluginId,
    queue::QueueState,
    undos::{PodIdentity, UndoTask},
};

/// A pod whose wait for its reservations is over. [`Scheduler::bind_ended`] must follow.
#[derive(Debug)]
pub struct PreBindResult {
    pub pod: Arc<Pod>,
    pub node: Name,
    pub attempts: u32,
    pub first_attempt: Duration,
    /// The time of the scheduling cycle that chose the node.
    pub began: Duration,
    /// Why the pod may not be bound. `None` if it is ready.
    pub failure: Option<String>,
}

impl Scheduler {
    /// The writes to make before the pod is bound, each with the plugin that asks for it. Call
    /// [`Self::writes_ended`] after them, or [`Self::bind_ended`] if one fails.
    ///
    /// `None` means that nothing is reserved, so the pod can be bound at once. An empty list means
    /// that the writes were made earlier, but the pod must still wait for their effect.
    pub fn pre_bind_writes(&self, pod: &Pod) -> Option<Vec<(PluginId, Write)>> {
        let reservations = self.reservations.of(&pod.key)?.by_plugin.iter();
        let writes = reservations.flat_map(|(plugin, reservation)| {
            reservation.writes().into_iter().map(|write| (*plugin, write))
        });
        Some(writes.collect())
    }

    /// Reports that all of the pod's writes were made. The pod's wait, and its timeout, start now.
    pub fn writes_ended(&mut self, pod: &Pod, now: Duration) {
        self.undos.writes_ended(&pod.key, &pod.uid);
        if self.is_in_state(pod, QueueState::InFlight) {
            self.reservations.start_waiting(&pod.key, now);
        }
    }

    /// If the pod is waiting for its reservations, its newest copy and the node that it waits on.
    pub fn waiting_on(&self, pod: &Key) -> Option<(&Arc<Pod>, &Name)> {
        let reserved = self.reservations.of(pod).filter(|_| self.reservations.is_waiting(pod))?;
        Some((&self.queue.get(pod)?.pod, &reserved.node))
    }

    /// The next pod that is ready to be bound, or never will be. A pod that was deleted meanwhile,
    /// or that someone else has bound, is not handed back.
    pub fn next_pre_bind_result(&mut self, now: Duration) -> Option<PreBindResult> {
        let (key, failure) = self.reservations.next_finished(&self.cache, now)?;
        let (reserved, entry) = self.reservations.of(&key).zip(self.queue.get(&key))?;
        Some(PreBindResult {
            pod: entry.pod.clone(),
            node: reserved.node.clone(),
            attempts: entry.attempts,
            first_attempt: entry.first_attempt.unwrap_or(now),
            began: reserved.made,
            failure,
        })
    }

    /// The next undos to make, for a pod that was not bound.
    pub fn next_undo(&mut self, now: Duration) -> Option<UndoTask> {
        self.undos.next_task(now)
    }

    /// Reports how the undos of a task ended: with the version at which each object was left, or
    /// `None` for one that is gone. Without versions, the task is handed out again later.
    pub fn undo_ended(&mut self, id: u64, versions: Option<Vec<Option<Name>>>, now: Duration) {
        match versions {
            Some(versions) => self.undos.await_watch(id, versions),
            None => self.undos.retry(id, now),
        }
        self.release_undone(now);
    }

    /// Ends the reservations of a pod that is still assumed. The last one made goes first.
    pub(super) fn release(&mut self, pod: &Key, is_bound: bool, now: Duration) {
        let Some(reserved) = self.reservations.of(pod) else { return };
        let writer = self.cache.pod(pod).filter(|_| reserved.is_writing);
        let writer = writer.map(|pod| (pod.key.clone(), pod.uid.clone()));
        for (plugin, reservation) in self.reservations.remove(pod).into_iter().rev() {
            self.abandon(plugin, reservation, is_bound, writer.clone(), now);
        }
    }

    /// `writer` is the pod, if its writes may still land.
    pub(super) fn abandon(
        &mut self,
        plugin: PluginId,
        reservation: Box<dyn Reservation>,
        is_bound: bool,
        writer: Option<PodIdentity>,
        now: Duration,
    ) {
        match reservation.abandon(is_bound, &mut self.cache) {
            undos if undos.is_empty() => self.end(plugin, reservation, now),
            undos => self.undos.add(plugin, reservation, undos, writer),
        }
    }

    /// Ends the reservations whose undos the cache now shows.
    pub(super) fn release_undone(&mut self, now: Duration) {
        for (plugin, reservation) in self.undos.take_seen(&self.cache) {
            self.end(plugin, reservation, now);
        }
    }

    fn end(&mut self, plugin: PluginId, reservation: Box<dyn Reservation>, now: Duration) {
        if reservation.release(&mut self.cache) {
            self.queue.wake_where(now, |_, _, rejecting| rejecting.contains(plugin));
        }
    }
}
