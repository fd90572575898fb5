//! [`Scheduler`], which ties the cache, the queue and the profiles together.
//!
//! The caller passes each change in the cluster to `apply`, and calls `schedule_one` for the next
//! decision. It makes the writes that the decision needs, and reports back how they ended.

mod attempt;
mod changes;
mod devices;
mod explain;
mod extender_calls;
mod pre_bind;
mod reconfigure;
mod simulate;
mod with_extenders;

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Key, Name, Node, Pod, Resources};
use rand::{SeedableRng, rngs::SmallRng};

use self::devices::Claimants;
pub use self::{
    changes::MisspeltScheduler,
    explain::{Explanation, FilterFailure, NodeResult},
    pre_bind::PreBindResult,
    simulate::{Placed, Simulation, Unplaced},
};
use crate::{
    cache::Cache,
    extender::{Extender, ExtenderClient, NoExtenders, run_without_waiting},
    framework::Event,
    plan::{Plan, PluginId},
    preemption::Preemption,
    profile::Profile,
    queue::{Queue, QueueState},
    reservations::Reservations,
    undos::Undos,
};

/// The whole state of a scheduler. Every `now` that it is given is the time since one fixed start,
/// which the caller chooses.
pub struct Scheduler {
    profiles: Vec<Profile>,
    /// How many of `profiles` the current plan has. The rest are left from an earlier plan, for
    /// pods that were being bound when it changed.
    serving: usize,
    extenders: Vec<Extender>,
    cache: Cache,
    queue: Queue,
    reservations: Reservations,
    undos: Undos,
    claimants: Claimants,
    /// Where the next search for nodes starts. A search may stop early, so this gives every node
    /// its turn.
    next_start: usize,
    rng: SmallRng,
    /// The pending pods of other schedulers. We keep them because a new plan may add their profile.
    foreign: HashMap<Key, Arc<Pod>>,
    /// The scheduler names that have been checked for a misspelling already.
    foreign_names: HashSet<Name>,
    misspellings: Vec<MisspeltScheduler>,
}

/// One try at scheduling a pod.
#[derive(Debug)]
pub struct Attempt {
    pub pod: Arc<Pod>,
    /// How many attempts the pod has had, including this one.
    pub attempts: u32,
    pub first_attempt: Duration,
    pub outcome: Outcome,
}

/// What the scheduler has decided for a pod.
#[derive(Debug)]
pub enum Outcome {
    /// The pod is now assumed on the node. The caller makes its [`Scheduler::pre_bind_writes`],
    /// binds it, and calls [`Scheduler::bind_ended`].
    Bind {
        node: Name,
    },
    Unschedulable {
        message: String,
        nomination: Nomination,
    },
    /// A call to an extender, or a filter, failed. The pod is tried again after its back-off.
    Failed {
        message: String,
    },
}

/// What becomes of an unschedulable pod's `nominatedNodeName`.
#[derive(Debug)]
pub enum Nomination {
    Keep,
    Clear,
    /// The pod is nominated to a node. The caller evicts the victims, and then calls
    /// [`Scheduler::preemption_ended`].
    Preempt(Preemption),
}

/// How many pods are in each part of the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pending {
    pub active: usize,
    pub backoff: usize,
    pub unschedulable: usize,
    pub gated: usize,
}

/// How much the cache holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub nodes: usize,
    pub pods: usize,
    pub assumed: usize,
}

/// What the pods on one node request of it.
#[derive(Debug)]
pub struct NodeUsage {
    pub node: Arc<Node>,
    pub requested: Resources,
    pub pods: usize,
}

impl Scheduler {
    pub fn new(plan: &Plan, seed: u64) -> Self {
        Self {
            profiles: plan.profiles.iter().map(Profile::new).collect(),
            serving: plan.profiles.len(),
            extenders: plan.extenders.clone(),
            cache: Cache::default(),
            queue: Queue::new(plan.initial_backoff, plan.max_backoff),
            reservations: Reservations::default(),
            undos: Undos::default(),
            claimants: Claimants::default(),
            next_start: 0,
            rng: SmallRng::seed_from_u64(seed),
            foreign: HashMap::default(),
            foreign_names: HashSet::default(),
            misspellings: Vec::new(),
        }
    }

    /// [`Self::schedule_one_with`], for a plan without extenders.
    pub fn schedule_one(&mut self, now: Duration) -> Option<Attempt> {
        run_without_waiting(self.schedule_one_with(&NoExtenders, || now))
    }

    /// Runs one scheduling cycle, or returns `None` if no pod is due. It waits only for extenders.
    pub async fn schedule_one_with(
        &mut self,
        client: &impl ExtenderClient,
        clock: impl Fn() -> Duration,
    ) -> Option<Attempt> {
        let mut now = clock();
        let mut entry = self.queue.pop(now)?;
        while entry.profile >= self.serving {
            let key = entry.pod.key.clone();
            self.drop_from_queue(&key, now);
            entry = self.queue.pop(now)?;
        }
        let (pod, profile, nominated) = (entry.pod.clone(), entry.profile, entry.nominated.clone());
        let (attempts, first_attempt) = (entry.attempts, entry.first_attempt.unwrap_or(now));
        let chosen = if self.needs_extenders(&pod) {
            let answer = self.choose_with(&pod, profile, nominated.as_ref(), client).await;
            now = clock();
            match answer {
                Ok(chosen) => chosen,
                Err(message) => {
                    self.queue.fail(&pod.key, now);
                    let outcome = Outcome::Failed { message };
                    return Some(Attempt { pod, attempts, first_attempt, outcome });
                }
            }
        } else {
            self.choose(&pod, profile, nominated.as_ref())
        };
        let outcome = match chosen.and_then(|id| self.assume(&pod, profile, id, now)) {
            Ok(node) => Outcome::Bind { node },
            Err(rejection) => self.reject(&pod, rejection, now),
        };
        Some(Attempt { pod, attempts, first_attempt, outcome })
    }

    /// When [`Self::schedule_one`], [`Self::next_pre_bind_result`] or [`Self::next_undo`] will next
    /// have work, if nothing changes before that.
    pub fn next_due(&self) -> Option<Duration> {
        let dues = [self.queue.next_due(), self.reservations.next_due(), self.undos.next_due()];
        dues.into_iter().flatten().min()
    }

    /// Reports how a bind ended. After a failure the pod gives up its node and its reservations,
    /// and backs off. After a success it stays assumed until a change shows it on its node.
    pub fn bind_ended(&mut self, pod: &Pod, is_bound: bool, now: Duration) {
        if !is_bound && self.is_in_state(pod, QueueState::InFlight) {
            self.queue.fail(&pod.key, now);
            self.forget(&pod.key, now);
        }
        self.undos.writes_ended(&pod.key, &pod.uid);
    }

    /// Reports whether all victims were deleted. If not, the pod backs off and is tried again.
    pub fn preemption_ended(&mut self, pod: &Pod, is_done: bool, now: Duration) {
        match is_done {
            _ if !self.is_in_state(pod, QueueState::Preempting) => {}
            true => self.queue.end_preemption(&pod.key, now),
            false => self.queue.fail(&pod.key, now),
        }
    }

    /// Gives the pods that an extender rejected another try. The caller does this when something
    /// changes that only an extender would read, such as a node's annotations.
    pub fn wake_rejected_by_extenders(&mut self, now: Duration) {
        self.queue.wake_where(now, |_, _, rejecting| rejecting.contains(PluginId::Extender));
    }

    /// A pod that is on a node, or pending under one of the profiles.
    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.queue.get(key).map(|entry| &entry.pod).or_else(|| self.cache.pod(key))
    }

    pub fn pending(&self) -> Pending {
        let count = |state| self.queue.pods_in(state).len();
        Pending {
            active: count(QueueState::Active),
            backoff: count(QueueState::Backoff) + count(QueueState::ErrorBackoff),
            unschedulable: count(QueueState::Unschedulable) + count(QueueState::Preempting),
            gated: count(QueueState::Gated),
        }
    }

    pub fn size(&self) -> Size {
        Size {
            nodes: self.cache.nodes().len(),
            pods: self.cache.pod_count(),
            assumed: self.queue.pods_in(QueueState::InFlight).len(),
        }
    }

    /// The usage of every node, sorted by the node's name.
    pub fn usage(&self) -> Vec<NodeUsage> {
        let nodes = self.cache.nodes().iter();
        let mut usage: Vec<_> = nodes
            .map(|state| NodeUsage {
                node: state.node.clone(),
                requested: state.requested.clone(),
                pods: state.pods.len(),
            })
            .collect();
        usage.sort_by(|a, b| a.node.key.cmp(&b.node.key));
        usage
    }

    /// Wakes the rejected pods that the event may help.
    fn notify(&mut self, event: &Event, now: Duration) {
        self.queue.wake_where(now, |profile, pod, rejecting| {
            self.profiles[profile].is_helped_by(pod, rejecting, event)
        });
    }

    fn profile_of(&self, pod: &Pod) -> Option<usize> {
        let mut profiles = self.profiles[..self.serving].iter();
        profiles.position(|profile| profile.name == pod.spec.scheduler_name)
    }

    /// Compares the UID too, since the pod may have been deleted and another created with its name.
    fn is_in_state(&self, pod: &Pod, state: QueueState) -> bool {
        self.queue
            .get(&pod.key)
            .is_some_and(|entry| entry.state == state && entry.pod.uid == pod.uid)
    }
}
