//! The caller's side of the reservation protocol, between the choice of a node and the bind.
//!
//! After [`Outcome::Bind`](super::Outcome::Bind) the caller asks for [`Scheduler::pre_bind_writes`].
//! If the pod has reservations, the caller makes those writes, calls [`Scheduler::writes_ended`],
//! and binds the pod only when [`Scheduler::next_pre_bind_result`] hands it back.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Key, Name, Pod};

use super::Scheduler;
use crate::{framework::Write, plugins::PluginId, queue::QueueState};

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
        if self.is_in_state(pod, QueueState::InFlight) {
            self.reservations.start_waiting(&pod.key, now);
        }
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

    /// Ends the pod's reservations, whether or not it was bound. The last one made goes first.
    pub(super) fn release(&mut self, pod: &Key, now: Duration) {
        for (plugin, reservation) in self.reservations.remove(pod).into_iter().rev() {
            if reservation.release(&mut self.cache) {
                self.queue.wake_where(now, |_, _, rejecting| rejecting.contains(plugin));
            }
        }
    }
}
