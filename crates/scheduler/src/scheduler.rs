//! The scheduler: changes go in, and attempts come out. The caller does all I/O.

mod changes;
mod explain;
mod extended;
mod panel;
mod reconfigure;
mod simulate;
mod volumes;

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Key, Name, Node, Pod, Resources};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

pub use self::{
    changes::Stray,
    explain::{Explanation, Finding, NodeVerdict},
    simulate::{Placed, Simulation, Unplaced},
    volumes::{Prepared, VolumeWrite},
};
use crate::{
    cache::{Cache, NodeId},
    cycle::{Cycle, Diagnosis},
    extender::{Courier, Extender, Nobody, at_once},
    framework::Event,
    plan::{Plan, PluginId},
    plugins::preemption::PostFilter,
    profile::{PluginSet, Profile},
    queue::{Place, Queue},
};

const NO_NODES: &str = "no nodes available to schedule pods";

/// Every `now` is the time since any fixed start.
pub struct Scheduler {
    profiles: Vec<Profile>,
    /// How many of them the plan has. The rest are left from a former one.
    serving: usize,
    extenders: Vec<Extender>,
    cache: Cache,
    queue: Queue,
    /// Where the next search starts, so that every node gets its turn in a sample.
    next_start: usize,
    rng: SmallRng,
    /// The pending pods of other schedulers, which a new plan may have a profile for.
    foreign: HashMap<Key, Arc<Pod>>,
    foreign_names: HashSet<Name>,
    strays: Vec<Stray>,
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

#[derive(Clone, Debug)]
pub struct Preemption {
    pub node: Name,
    /// The most important first. Some may be terminating already.
    pub victims: Vec<Arc<Pod>>,
    /// Lower pods that lose their nomination to the node.
    pub displaced: Vec<Arc<Pod>>,
    pub budget_violations: usize,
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

struct Rejection {
    message: String,
    nomination: Nomination,
    plugins: PluginSet,
}

impl Scheduler {
    pub fn new(plan: &Plan, seed: u64) -> Self {
        Self {
            profiles: plan.profiles.iter().map(Profile::new).collect(),
            serving: plan.profiles.len(),
            extenders: plan.extenders.clone(),
            cache: Cache::default(),
            queue: Queue::new(plan.initial_backoff, plan.max_backoff),
            next_start: 0,
            rng: SmallRng::seed_from_u64(seed),
            foreign: HashMap::default(),
            foreign_names: HashSet::default(),
            strays: Vec::new(),
        }
    }

    /// [`step_with`](Self::step_with), for a plan without extenders.
    pub fn step(&mut self, now: Duration) -> Option<Attempt> {
        at_once(self.step_with(&Nobody, || now))
    }

    /// One scheduling cycle; `None` when no pod is due. It waits only for extenders.
    pub async fn step_with(
        &mut self,
        courier: &impl Courier,
        clock: impl Fn() -> Duration,
    ) -> Option<Attempt> {
        let mut now = clock();
        let mut entry = self.queue.pop(now)?;
        while entry.profile >= self.serving {
            let key = entry.pod.key.clone();
            self.disown(&key, now);
            entry = self.queue.pop(now)?;
        }
        let (pod, profile, nominated) = (entry.pod.clone(), entry.profile, entry.nominated.clone());
        let (attempts, first_attempt) = (entry.attempts, entry.first_attempt.unwrap_or(now));
        let chosen = if self.needs_extenders(&pod) {
            let answer = self.choose_with(&pod, profile, nominated.as_ref(), courier).await;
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

    /// When [`step`](Self::step) or [`next_prepared`](Self::next_prepared) may have work again without a further change.
    pub fn next_due(&self) -> Option<Duration> {
        self.queue.next_due().into_iter().chain(self.cache.storage.reservations.next_due()).min()
    }

    /// A bound pod stays assumed until a change shows it on its node.
    pub fn bind_ended(&mut self, pod: &Pod, is_bound: bool, now: Duration) {
        if is_bound || !self.is_at(pod, Place::Binding) {
            return;
        }
        self.queue.fail(&pod.key, now);
        self.forget(&pod.key, now);
    }

    pub fn preemption_ended(&mut self, pod: &Pod, is_done: bool, now: Duration) {
        match is_done {
            _ if !self.is_at(pod, Place::Preempting) => {}
            true => self.queue.end_preemption(&pod.key, now),
            false => self.queue.fail(&pod.key, now),
        }
    }

    /// Something has changed that only an extender would look at, such as a node's annotations.
    pub fn wake_vetoed(&mut self, now: Duration) {
        self.queue.wake_where(now, |_, _, rejecting| rejecting.contains(PluginId::Extender));
    }

    /// A pod that is on a node, or pending under one of the profiles.
    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.queue.get(key).map(|entry| &entry.pod).or_else(|| self.cache.pod(key))
    }

    pub fn pending(&self) -> Pending {
        let count = |place| self.queue.line(place).len();
        Pending {
            active: count(Place::Active),
            backoff: count(Place::Cooling) + count(Place::Failing),
            unschedulable: count(Place::Parked) + count(Place::Preempting),
            gated: count(Place::Gated),
        }
    }

    pub fn size(&self) -> Size {
        Size {
            nodes: self.cache.nodes().len(),
            pods: self.cache.pod_count(),
            assumed: self.queue.line(Place::Binding).len(),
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

    fn choose(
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

    fn assume(
        &mut self,
        pod: &Pod,
        profile: usize,
        id: NodeId,
        now: Duration,
    ) -> Result<Name, Rejection> {
        let node = self.cache.nodes()[id].node.key.name.clone();
        let prepared = (self.reserve_volumes(pod, profile, id, now))
            .map_err(|reason| (PluginId::VolumeBinding, reason))
            .and_then(|()| self.profiles[profile].prepare_bind(pod, &node));
        prepared.map_err(|(plugin, reason)| {
            self.release_volumes(&pod.key, now);
            let mut plugins = PluginSet::default();
            plugins.insert(plugin);
            Rejection {
                message: format!("0/1 nodes are available: 1 {reason}."),
                nomination: Nomination::Clear,
                plugins,
            }
        })?;
        self.cache.add_pod(Arc::new(Pod { node: Some(node.clone()), ..pod.clone() }));
        self.nominate(&pod.key, None, now);
        Ok(node)
    }

    /// Takes an assumed pod off its node.
    fn forget(&mut self, key: &Key, now: Duration) {
        self.release_volumes(key, now);
        let Some(assumed) = self.cache.remove_pod(key) else { return };
        if let Some((profile, node)) = self.profile_of(&assumed).zip(assumed.node.as_ref()) {
            self.profiles[profile].end_bind(&assumed, node, false);
        }
        self.notify(&Event::Pod(Some(&assumed), None), now);
    }

    fn reject(&mut self, pod: &Pod, rejection: Rejection, now: Duration) -> Outcome {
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
        let place = if matches!(nomination, Nomination::Preempt(_)) {
            Place::Preempting
        } else {
            Place::Parked
        };
        self.queue.reject(&pod.key, plugins, place, now);
        Outcome::Unschedulable { message, nomination }
    }

    fn nominate(&mut self, key: &Key, node: Option<Name>, now: Duration) {
        let Some(entry) = self.queue.get_mut(key) else { return };
        let (pod, former) =
            (entry.pod.clone(), std::mem::replace(&mut entry.nominated, node.clone()));
        former.iter().for_each(|former| self.cache.withdraw(key, former));
        node.iter().for_each(|node| self.cache.nominate(&pod, node));
        if former.is_some() && former != node {
            // The room that was held for it may be free.
            self.notify(&Event::Pod(Some(&pod), None), now);
        }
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
    fn is_at(&self, pod: &Pod, place: Place) -> bool {
        self.queue
            .get(&pod.key)
            .is_some_and(|entry| entry.place == place && entry.pod.uid == pod.uid)
    }
}

fn best_of<'a>(nodes: &'a [NodeId], totals: &'a [i64]) -> impl Iterator<Item = NodeId> {
    let top = totals.iter().fold(i64::MIN, |top, &total| top.max(total));
    nodes.iter().zip(totals).filter(move |(_, total)| **total == top).map(|(id, _)| *id)
}

fn post_filter(
    profile: &Profile,
    cycle: &Cycle,
    diagnosis: &Diagnosis,
    nominated: Option<&Name>,
    rng: Option<&mut SmallRng>,
) -> Rejection {
    let message = cycle.message(diagnosis);
    if cycle.cuts_off_dynamic_resources() {
        let message = format!("{message} not found");
        return Rejection { message, nomination: Nomination::Clear, plugins: diagnosis.plugins };
    }
    let (message, nomination) = match profile
        .preemption
        .as_ref()
        .map(|plugin| plugin.post_filter(cycle, diagnosis, nominated, rng))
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
