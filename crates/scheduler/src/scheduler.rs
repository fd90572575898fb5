//! The scheduler: changes go in, and attempts come out. The caller does all I/O.

mod attempt;
mod changes;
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
};

/// Every `now` is the time since any fixed start.
pub struct Scheduler {
    profiles: Vec<Profile>,
    /// How many of them the plan has. The rest are left from a former one.
    serving: usize,
    extenders: Vec<Extender>,
    cache: Cache,
    queue: Queue,
    reservations: Reservations,
    /// Where the next search starts, so that every node gets its turn in a sample.
    next_start: usize,
    rng: SmallRng,
    /// The pending pods of other schedulers, which a new plan may have a profile for.
    foreign: HashMap<Key, Arc<Pod>>,
    foreign_names: HashSet<Name>,
    misspellings: Vec<MisspeltScheduler>,
}

#[derive(Debug)]
pub struct Attempt {
    pub pod: Arc<Pod>,
    /// This one included.
    pub attempts: u32,
    pub first_attempt: Duration,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    /// The pod is assumed on the node. [`Scheduler::bind_ended`] must follow.
    Bind {
        node: Name,
    },
    Unschedulable {
        message: String,
        nomination: Nomination,
    },
    /// An extender could not be asked. The pod is tried again after its back-off.
    Failed {
        message: String,
    },
}

#[derive(Debug)]
pub enum Nomination {
    Keep,
    Clear,
    /// [`Scheduler::preemption_ended`] must follow.
    Preempt(Preemption),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pending {
    pub active: usize,
    pub backoff: usize,
    pub unschedulable: usize,
    pub gated: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub nodes: usize,
    pub pods: usize,
    pub assumed: usize,
}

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
            next_start: 0,
            rng: SmallRng::seed_from_u64(seed),
            foreign: HashMap::default(),
            foreign_names: HashSet::default(),
            misspellings: Vec::new(),
        }
    }

    /// [`schedule_one_with`](Self::schedule_one_with), for a plan without extenders.
    pub fn schedule_one(&mut self, now: Duration) -> Option<Attempt> {
        run_without_waiting(self.schedule_one_with(&NoExtenders, || now))
    }

    /// One scheduling cycle; `None` when no pod is due. It waits only for extenders.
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

    /// When [`Self::schedule_one`] or [`next_prepared`](Self::next_prepared) may have work again without a further change.
    pub fn next_due(&self) -> Option<Duration> {
        self.queue.next_due().into_iter().chain(self.reservations.next_due()).min()
    }

    /// A bound pod stays assumed until a change shows it on its node.
    pub fn bind_ended(&mut self, pod: &Pod, is_bound: bool, now: Duration) {
        if is_bound || !self.is_in_state(pod, QueueState::InFlight) {
            return;
        }
        self.queue.fail(&pod.key, now);
        self.forget(&pod.key, now);
    }

    pub fn preemption_ended(&mut self, pod: &Pod, is_done: bool, now: Duration) {
        match is_done {
            _ if !self.is_in_state(pod, QueueState::Preempting) => {}
            true => self.queue.end_preemption(&pod.key, now),
            false => self.queue.fail(&pod.key, now),
        }
    }

    /// Something has changed that only an extender would look at, such as a node's annotations.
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

    /// By name.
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

    fn notify(&mut self, event: &Event, now: Duration) {
        self.queue.wake_where(now, |profile, pod, rejecting| {
            self.profiles[profile].is_helped_by(pod, rejecting, event)
        });
    }

    fn profile_of(&self, pod: &Pod) -> Option<usize> {
        let mut profiles = self.profiles[..self.serving].iter();
        profiles.position(|profile| profile.name == pod.spec.scheduler_name)
    }

    /// A later pod of the same name is not this one.
    fn is_in_state(&self, pod: &Pod, state: QueueState) -> bool {
        self.queue
            .get(&pod.key)
            .is_some_and(|entry| entry.state == state && entry.pod.uid == pod.uid)
    }
}
