//! A scheduler on which the capacity questions try one pod at a time.
//!
//! Its queue is empty between tries, so a try costs one scheduling cycle however many pods are left
//! over. It never preempts, because room that is taken from another pod is not spare room.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Change, Key, Kind, Life, Name, Object, ObjectRef, Pod};
use lodesman_scheduler::{
    Scheduler,
    plan::{Plan, Point},
};

use crate::{
    forecast::PendingGroup,
    snapshot::{Snapshot, no_profile},
};

/// What a question is asked of. The plan must have no extenders, which know nothing of the pods and
/// nodes that a question makes up.
#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    pub snapshot: &'a Snapshot,
    pub plan: &'a Plan,
    pub seed: u64,
}

pub(crate) struct Trial {
    pub scheduler: Scheduler,
    plan: Plan,
    /// The pods that have no node, the most important first. They are not in the scheduler.
    pub left_over: Vec<Arc<Pod>>,
    /// How many pods were preempted, whether or not they found another node.
    pub preempted: usize,
}

impl Scenario<'_> {
    /// How many whole simulations may be run to check an answer. A small cluster can afford many.
    pub(crate) fn affordable_checks(&self) -> usize {
        (100_000 / (self.snapshot.pods.len() + self.snapshot.others.len() + 1)).clamp(1, 64)
    }
}

impl Trial {
    /// Simulates the scenario from the start.
    pub fn simulate(scenario: Scenario) -> Self {
        let mut scheduler = scenario.snapshot.scheduler(scenario.plan, scenario.seed);
        scheduler.simulate(|_| ());
        Self::after(scenario, scheduler)
    }

    /// Takes over a scheduler that has simulated the scenario. The victims of preemption get another
    /// try, as their controllers would replace them.
    pub fn after(Scenario { snapshot, plan, .. }: Scenario, scheduler: Scheduler) -> Self {
        let mut trial = Self { scheduler, plan: plan.clone(), left_over: Vec::new(), preempted: 0 };
        let mut victims = Vec::new();
        for pod in snapshot.pods.iter().filter(|pod| pod.life == Life::Active) {
            match trial.scheduler.pod(&pod.key).map(|known| known.node.is_some()) {
                Some(true) => {}
                Some(false) => trial.left_over.push(unbound(pod)),
                None if trial.schedules(pod) => victims.push(unbound(pod)),
                None => {}
            }
        }
        for pod in trial.left_over.clone() {
            trial.remove(&pod.key);
        }
        trial.leave_out(Point::PostFilter);
        trial.preempted = victims.len();
        victims.retain(|pod| trial.place(pod).is_err());
        trial.left_over.extend(victims);
        trial.left_over.sort_by_key(|pod| std::cmp::Reverse(pod.spec.priority));
        trial
    }

    /// Switches off the plugins of one extension point.
    pub fn leave_out(&mut self, point: Point) {
        self.plan.profiles.iter_mut().for_each(|profile| _ = profile.plugins.remove(&point));
        self.scheduler.reconfigure(&self.plan, Duration::ZERO);
    }

    /// Whether a profile has the pod's scheduler name.
    pub fn schedules(&self, pod: &Pod) -> bool {
        self.plan.profiles.iter().any(|profile| profile.name == pod.spec.scheduler_name)
    }

    pub fn put(&mut self, object: Object) {
        self.scheduler.apply(Change::Put(object), Duration::ZERO);
    }

    /// A pod's replacement gets a new claim for its extended resources, so the old one goes.
    fn drop_extended_claims(&mut self, pod: &Key) {
        for claim in self.scheduler.extended_claims(pod) {
            let reference = ObjectRef::new(Kind::ResourceClaim, claim.key.clone());
            self.scheduler.apply(Change::Delete(reference), Duration::ZERO);
        }
    }

    pub fn remove(&mut self, pod: &Key) {
        self.drop_extended_claims(pod);
        let reference = ObjectRef::new(Kind::Pod, pod.clone());
        self.scheduler.apply(Change::Delete(reference), Duration::ZERO);
    }

    /// Schedules a pending pod, and returns its node. A pod that fits nowhere is forgotten, and the
    /// error is its message.
    pub fn place(&mut self, pod: &Arc<Pod>) -> Result<Name, String> {
        self.drop_extended_claims(&pod.key);
        self.put(Object::Pod(pod.clone()));
        let mut simulation = self.scheduler.simulate(|_| ());
        if let Some(placed) = simulation.placed.pop() {
            return Ok(placed.node);
        }
        self.remove(&pod.key);
        Err(simulation.unplaced.pop().map_or_else(|| no_profile(pod, &self.plan), |it| it.message))
    }

    /// Describes a pod that [`Self::place`] has refused. `is_of_interest` chooses the nodes among
    /// which the nearest miss is sought.
    pub fn refusal(
        &mut self,
        pod: &Pod,
        message: String,
        is_of_interest: impl Fn(&Name) -> bool,
    ) -> PendingGroup {
        let explanation = self.scheduler.explain(pod).filter(|found| found.held.is_none());
        let mut nodes = explanation.into_iter().flat_map(|found| found.nodes);
        let nearest_miss = nodes.find(|it| is_of_interest(&it.node) && !it.reasons.is_empty());
        PendingGroup { pods: vec![pod.key.clone()], message, nearest_miss }
    }
}

/// The pod as its replacement would be before it is scheduled.
pub(crate) fn unbound(pod: &Pod) -> Arc<Pod> {
    Arc::new(Pod { node: None, nominated_node: None, started: None, ..pod.clone() })
}
