//! Schedules all pending pods without a cluster, for `lodesman simulate`. Every write succeeds, and
//! the victims of a preemption are gone at once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use lodesman_objects::{Change, Key, Kind, Name, Object, ObjectRef, Pod, devices::ResourceClaim};

use super::{Attempt, Nomination, Outcome, Scheduler};
use crate::{
    extender::{ExtenderClient, NoExtenders, run_without_waiting},
    queue::QueueState,
};

/// No time passes in a simulation, so a rejected pod is tried again only if an event may help it.
const NOW: Duration = Duration::ZERO;

/// Where the pending pods went.
#[derive(Debug, Default, PartialEq)]
pub struct Simulation {
    /// In the order of placement.
    pub placed: Vec<Placed>,
    /// Sorted by namespace and name.
    pub unplaced: Vec<Unplaced>,
}

/// A pod that got a node, with the pods that were evicted to make room for it.
#[derive(Debug, PartialEq)]
pub struct Placed {
    pub pod: Key,
    pub node: Name,
    pub evicted: Vec<Key>,
}

/// A pod that stays pending, with the message that it would get.
#[derive(Debug, PartialEq)]
pub struct Unplaced {
    pub pod: Key,
    pub message: String,
}

impl Scheduler {
    /// A ResourceClaim, with any allocation that a simulation has given it.
    pub fn resource_claim(&self, key: &Key) -> Option<&Arc<ResourceClaim>> {
        self.cache.devices.claim(key)
    }

    /// The claims that a scheduler or a simulation has made for the pod's extended resources.
    pub fn extended_claims(&self, pod: &Key) -> Vec<Arc<ResourceClaim>> {
        self.cache.devices.extended_claims(pod).cloned().collect()
    }

    /// [`simulate_with`](Self::simulate_with), for a plan without extenders.
    pub fn simulate(&mut self, on_progress: impl FnMut(usize)) -> Simulation {
        run_without_waiting(self.simulate_with(&NoExtenders, on_progress))
    }

    /// `on_progress` is told how many pods have had a try.
    pub async fn simulate_with(
        &mut self,
        client: &impl ExtenderClient,
        mut on_progress: impl FnMut(usize),
    ) -> Simulation {
        let (mut placed, mut tried) = (Vec::<Placed>::new(), 0);
        let (mut messages, mut evictions) = (BTreeMap::new(), BTreeMap::<Key, Vec<Key>>::new());
        while let Some(Attempt { pod, attempts, outcome, .. }) =
            self.schedule_one_with(client, || NOW).await
        {
            tried += usize::from(attempts == 1);
            on_progress(tried);
            for (plugin, reservation) in self.undos.take_due() {
                reservation.simulate(&mut self.cache);
                self.queue.wake_where(NOW, |_, _, rejecting| rejecting.contains(plugin));
            }
            match outcome {
                Outcome::Bind { node } => {
                    messages.remove(&pod.key);
                    for (_, reservation) in self.reservations.remove(&pod.key) {
                        reservation.simulate(&mut self.cache);
                    }
                    let evicted = evictions.remove(&pod.key).unwrap_or_default();
                    placed.push(Placed { pod: pod.key.clone(), node: node.clone(), evicted });
                    self.apply(
                        Change::Put(Object::Pod(Arc::new(Pod {
                            node: Some(node),
                            ..Pod::clone(&pod)
                        }))),
                        NOW,
                    );
                }
                Outcome::Unschedulable { nomination: Nomination::Preempt(preemption), .. } => {
                    for victim in preemption.victims {
                        if let Some(position) =
                            placed.iter().position(|each| each.pod == victim.key)
                        {
                            placed.remove(position);
                            messages
                                .insert(victim.key.clone(), format!("preempted by {}", pod.key));
                        }
                        self.simulate_leaving_claims(&victim, NOW);
                        evictions.entry(pod.key.clone()).or_default().push(victim.key.clone());
                        self.apply(
                            Change::Delete(ObjectRef::new(Kind::Pod, victim.key.clone())),
                            NOW,
                        );
                    }
                    self.queue.move_to(&pod.key, QueueState::Active, NOW);
                }
                Outcome::Unschedulable { message, .. } | Outcome::Failed { message } => {
                    _ = messages.insert(pod.key.clone(), message)
                }
            }
        }
        let gated = self.queue.pods_in(QueueState::Gated).filter_map(|key| self.queue.get(key));
        messages.extend(gated.filter_map(|entry| {
            Some((
                entry.pod.key.clone(),
                self.profiles[entry.profile].pre_enqueue(&entry.pod, &self.cache)?,
            ))
        }));
        Simulation {
            placed,
            unplaced: messages
                .into_iter()
                .map(|(pod, message)| Unplaced { pod, message })
                .collect(),
        }
    }
}
