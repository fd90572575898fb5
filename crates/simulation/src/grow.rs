//! `simulate --grow`: how many more nodes of one kind give every pod a place.
//!
//! Nodes are added to the scheduler as the left-over pods need them, which gives an estimate. A
//! scheduler that has all those nodes from the start packs differently, so the estimate is then
//! corrected by as many whole simulations as the cluster's size affords.

use std::{collections::HashSet, mem, sync::Arc};

use lodesman_objects::{Name, Object, Pod, TermRole};
use lodesman_scheduler::Scheduler;
use serde::Serialize;

use crate::{
    forecast::PendingGroup,
    node_model::{HOSTNAME, NodeModel},
    trial::{Scenario, Trial},
};

/// What more nodes like one would do for the pods that are left over.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    pub like: Name,
    /// How many nodes place all pods but the `unhelped`.
    pub useful_nodes: usize,
    /// The pods for which no number of such nodes is enough.
    pub unhelped: Vec<PendingGroup>,
}

struct Grower<'a> {
    model: &'a NodeModel<'a>,
    trial: Trial,
    /// How many copies the scheduler has.
    added: usize,
    /// The copies that this grower has added and that no pod has needed yet.
    unused: HashSet<Name>,
}

impl Growth {
    /// `scheduler` has simulated the scenario.
    pub fn new(scenario: Scenario, scheduler: Scheduler, like: &str) -> anyhow::Result<Self> {
        let model = NodeModel::find(scenario.snapshot, like)?;
        let mut grower = Grower::new(&model, Trial::after(scenario, scheduler), 0);
        let mut nodes = grower.grow();
        let unhelped = grower.unhelped();
        let hopeless = grower.trial.left_over.len();
        drop(grower);

        // `too_few` is the largest number that is known to leave a pod over.
        let (mut checks, mut too_few) = (scenario.affordable_checks() + 1, 0);
        let estimate = nodes;
        while nodes > 0 && checks > 0 {
            checks -= 1;
            let trial = simulate_with(scenario, &model, nodes);
            if trial.left_over.len() <= hopeless {
                break;
            }
            let mut grower = Grower::new(&model, trial, nodes);
            (too_few, nodes) = (nodes, grower.grow().max(nodes + 1));
            // Other pods keep taking the only old nodes that some pod can use. The estimate, which
            // adds nodes after the old ones are filled, is then the better answer.
            if checks == 0 && grower.trial.left_over.len() > hopeless {
                nodes = estimate;
            }
        }
        let mut step = 1;
        while nodes > too_few + 1 && checks > 0 {
            checks -= 1;
            let fewer = nodes - step.min((nodes - too_few) / 2);
            match simulate_with(scenario, &model, fewer).left_over.len() <= hopeless {
                true => (nodes, step) = (fewer, step * 2),
                false => too_few = fewer,
            }
        }
        Ok(Self { like: model.node.key.name.clone(), useful_nodes: nodes, unhelped })
    }

    /// `None` if no number of nodes places every pod.
    pub fn nodes_to_add(&self) -> Option<usize> {
        self.unhelped.is_empty().then_some(self.useful_nodes)
    }
}

fn simulate_with(scenario: Scenario, model: &NodeModel, nodes: usize) -> Trial {
    let mut snapshot = scenario.snapshot.clone();
    for object in (1..=nodes).flat_map(|number| model.objects(number)) {
        match object {
            Object::Pod(pod) => snapshot.pods.push(pod),
            other => snapshot.others.push(other),
        }
    }
    Trial::simulate(Scenario { snapshot: &snapshot, ..scenario })
}

impl<'a> Grower<'a> {
    fn new(model: &'a NodeModel<'a>, trial: Trial, added: usize) -> Self {
        Self { model, trial, added, unused: HashSet::new() }
    }

    /// Places all the left-over pods that can be placed, and returns how many copies are needed.
    fn grow(&mut self) -> usize {
        // One pod's place may let in another that has an affinity for it, so we go round again.
        loop {
            let pods = mem::take(&mut self.trial.left_over);
            let is_alike = |a: &Arc<Pod>, b: &Arc<Pod>| {
                (&a.key.namespace, &a.owner, &a.spec.requests)
                    == (&b.key.namespace, &b.owner, &b.spec.requests)
                    && (a.owner.is_some() || a.spec == b.spec)
            };
            pods.chunk_by(is_alike).for_each(|replicas| self.place_all(replicas));
            if self.trial.left_over.len() == pods.len() {
                return self.added - self.unused.len();
            }
        }
    }

    fn place_all(&mut self, replicas: &[Arc<Pod>]) {
        let mut refused: Option<&Pod> = None;
        for (index, pod) in replicas.iter().enumerate() {
            let is_twin = |other: &Pod| {
                (&other.spec, &other.labels) == (&pod.spec, &pod.labels)
                    && pod.claims().next().is_none()
                    && pod.spec.resource_claims.is_empty()
            };
            if refused.is_some_and(is_twin) || !self.place(pod, replicas.len() - index) {
                refused = Some(pod);
                self.trial.left_over.push(pod.clone());
            } else {
                refused = None;
            }
        }
    }

    /// Adds nodes if the pod needs one. `alike` pods, this one included, are still to be placed.
    fn place(&mut self, pod: &Arc<Pod>, alike: usize) -> bool {
        if let Ok(node) = self.trial.place(pod) {
            self.unused.remove(&node);
            return true;
        }
        // If an empty copy has refused the pod, so would another.
        if !self.unused.is_empty() {
            return false;
        }
        self.add_nodes(1);
        let Ok(node) = self.trial.place(pod) else { return false };
        self.unused.remove(&node);
        // A new node outdates the scheduler's indexes, so we add at once all that are sure to be needed.
        let each = if wants_own_node(pod) { 1 } else { self.model.room_for(&pod.spec.requests) };
        self.add_nodes((alike / each.max(1)).saturating_sub(1));
        true
    }

    fn add_nodes(&mut self, count: usize) {
        for _ in 0..count {
            self.added += 1;
            self.model.objects(self.added).into_iter().for_each(|object| self.trial.put(object));
            self.unused.insert(self.model.name(self.added));
        }
    }

    /// Says why an empty copy refuses the pods that are still left over, once for each workload.
    fn unhelped(&mut self) -> Vec<PendingGroup> {
        let pods = self.trial.left_over.clone();
        let is_alike = |a: &Arc<Pod>, b: &Arc<Pod>| {
            (&a.key.namespace, &a.owner) == (&b.key.namespace, &b.owner)
                && (a.owner.is_some() || a.spec == b.spec)
        };
        let describe = |replicas: &[Arc<Pod>]| {
            let first = replicas.first()?;
            let message = self.trial.place(first).err()?;
            let group = self.trial.refusal(first, message, |node| self.unused.contains(node));
            Some(PendingGroup { pods: replicas.iter().map(|it| it.key.clone()).collect(), ..group })
        };
        pods.chunk_by(is_alike).filter_map(describe).collect()
    }
}

/// Whether no two replicas of the pod can share a node.
fn wants_own_node(pod: &Pod) -> bool {
    !pod.spec.host_ports.is_empty()
        || pod.spec.pod_terms.iter().any(|term| {
            term.role == TermRole::RequiredAntiAffinity
                && *term.topology_key == *HOSTNAME
                && term.namespaces.contains(&pod.key.namespace)
                && term.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
        })
}
