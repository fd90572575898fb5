//! Runs the scheduler on a snapshot until nothing more can be placed, and records the result. The
//! snapshot is not changed, so several configurations can be tried on it.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use lodesman_objects::{Key, Life, Name, Resources};
use lodesman_scheduler::{
    FilterFailure, NodeResult, NodeUsage, Scheduler, Simulation, extender::ExtenderClient,
    plan::Plan,
};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{
    drain::Drain,
    snapshot::{Snapshot, no_profile},
};

/// Where the pending pods would go, which would stay pending, and how full the nodes would be.
#[derive(Serialize)]
pub struct Forecast {
    pub seed: u64,
    /// In the order of placement.
    pub placed: Vec<Placement>,
    pub evicted: Vec<Eviction>,
    pub unplaced: Vec<PendingGroup>,
    /// The pending pods of other schedulers.
    pub skipped: Vec<PendingGroup>,
    pub nodes: Vec<NodeLoad>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
}

#[derive(Serialize)]
pub struct Placement {
    pub pod: Key,
    pub node: Name,
}

/// A pod that preemption would evict.
#[derive(Serialize)]
pub struct Eviction {
    pub pod: Key,
    pub node: Name,
    /// The pod that it makes room for. `None` if that pod ended up without a node too.
    pub by: Option<Key>,
}

/// The pods of one workload that stay Pending for one reason.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingGroup {
    pub pods: Vec<Key>,
    pub message: String,
    /// The node that comes closest to fitting once all other pods are placed, and why it doesn't
    /// fit.
    #[serde(serialize_with = "rejection")]
    pub nearest_miss: Option<NodeResult>,
}

/// How full a node is at the end.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeLoad {
    pub name: Name,
    pub pods: usize,
    pub new_pods: usize,
    pub pod_limit: i64,
    #[serde(serialize_with = "amounts")]
    pub requested: Resources,
    #[serde(serialize_with = "amounts")]
    pub allocatable: Resources,
}

impl Forecast {
    /// Runs the simulation. `on_progress` is called with the number of pods tried so far.
    pub async fn new(
        snapshot: &Snapshot,
        plan: &Plan,
        client: &impl ExtenderClient,
        seed: u64,
        on_progress: impl FnMut(usize),
    ) -> Self {
        Self::with_scheduler(snapshot, plan, client, seed, on_progress).await.0
    }

    /// Like [`Self::new`], and also returns the scheduler, from which a capacity question goes on.
    pub async fn with_scheduler(
        snapshot: &Snapshot,
        plan: &Plan,
        client: &impl ExtenderClient,
        seed: u64,
        on_progress: impl FnMut(usize),
    ) -> (Self, Scheduler) {
        let mut scheduler = snapshot.scheduler(plan, seed);
        let foreign = snapshot.pending().filter(|pod| scheduler.pod(&pod.key).is_none());
        let mut skipped = BTreeMap::new();
        for pod in foreign {
            let group = skipped.entry(&pod.spec.scheduler_name);
            group
                .or_insert_with(|| PendingGroup::new(no_profile(pod, plan)))
                .pods
                .push(pod.key.clone());
        }

        let simulation = scheduler.simulate_with(client, on_progress).await;
        let placed = simulation.placed.iter();
        let forecast = Self {
            seed,
            placed: placed
                .map(|p| Placement { pod: p.pod.clone(), node: p.node.clone() })
                .collect(),
            evicted: evictions(snapshot, &scheduler, &simulation),
            nodes: loads(&scheduler, &simulation),
            unplaced: pending_groups(snapshot, &mut scheduler, client, &simulation).await,
            drain: None,
            skipped: skipped.into_values().collect(),
        };
        (forecast, scheduler)
    }

    /// Whether a pod of ours ends up without a node.
    pub fn has_left_over(&self) -> bool {
        !self.unplaced.is_empty() || self.drain.as_ref().is_some_and(|drain| !drain.fits)
    }

    /// Adds the outcome of the drain that was started on this forecast's snapshot, if there was one.
    pub fn with_drain(self, drain: Option<&Drain>) -> Self {
        let placed = self.placed.iter().map(|each| (&each.pod, &each.node));
        let drain = drain.map(|drain| drain.finish(&placed.collect()));
        Self { drain, ..self }
    }
}

impl PendingGroup {
    fn new(message: String) -> Self {
        Self { pods: Vec::new(), message, nearest_miss: None }
    }
}

/// Why a node cannot take a pod, in the JSON form that `simulate` and `explain pod` share.
pub fn rejection_to_json(node: &NodeResult) -> Value {
    let reasons = node.reasons.iter().map(|FilterFailure { plugin, reason, detail }| {
        json!({ "plugin": plugin.to_string(), "reason": reason, "detail": detail })
    });
    json!({ "node": node.node, "reasons": reasons.collect::<Value>() })
}

fn evictions(snapshot: &Snapshot, scheduler: &Scheduler, simulation: &Simulation) -> Vec<Eviction> {
    let preemptors: HashMap<_, _> = (simulation.placed.iter())
        .flat_map(|each| each.evicted.iter().map(|victim| (victim, &each.pod)))
        .collect();
    let gone = (snapshot.pods.iter())
        .filter(|pod| pod.life != Life::Finished && scheduler.pod(&pod.key).is_none());
    gone.filter_map(|pod| {
        let by = preemptors.get(&pod.key).copied().cloned();
        Some(Eviction { pod: pod.key.clone(), node: pod.node.clone()?, by })
    })
    .collect()
}

fn loads(scheduler: &Scheduler, simulation: &Simulation) -> Vec<NodeLoad> {
    let mut added = HashMap::<_, usize>::new();
    simulation.placed.iter().for_each(|each| *added.entry(&each.node).or_default() += 1);
    let load = |NodeUsage { node, requested, pods }| NodeLoad {
        name: node.key.name.clone(),
        pods,
        new_pods: added.get(&node.key.name).copied().unwrap_or(0),
        pod_limit: node.pod_limit,
        requested,
        allocatable: node.allocatable.clone(),
    };
    scheduler.usage().into_iter().map(load).collect()
}

/// Groups the pods that were not placed, so that a workload's replicas are reported once.
async fn pending_groups(
    snapshot: &Snapshot,
    scheduler: &mut Scheduler,
    client: &impl ExtenderClient,
    simulation: &Simulation,
) -> Vec<PendingGroup> {
    let messages: HashMap<_, _> =
        simulation.unplaced.iter().map(|u| (&u.pod, &u.message)).collect();
    let (mut groups, mut places, mut alike) = (Vec::new(), HashMap::new(), HashMap::new());
    for pod in snapshot.pending() {
        let Some(&message) = messages.get(&pod.key) else { continue };
        let group = (&pod.key.namespace, &pod.owner, &pod.spec, message);
        if let Entry::Vacant(place) = places.entry(group) {
            let explanation = scheduler.explain_with(pod, client).await.and_then(Result::ok);
            let explanation = explanation.filter(|found| found.held.is_none());
            let nearest = explanation.and_then(|found| found.nodes.into_iter().next());
            let nearest_miss = nearest.filter(|node| !node.reasons.is_empty());
            // A StatefulSet's pods have different specs, because their claims' names differ. They
            // still form one group if they fail for the same reason.
            let spec = pod.owner.is_none().then_some(&pod.spec);
            let miss = nearest_miss.as_ref().map(|miss| rejection_to_json(miss).to_string());
            let failure = (&pod.key.namespace, &pod.owner, spec, message, miss);
            place.insert(*alike.entry(failure).or_insert_with(|| {
                groups.push(PendingGroup { nearest_miss, ..PendingGroup::new(message.clone()) });
                groups.len() - 1
            }));
        }
        groups[places[&group]].pods.push(pod.key.clone());
    }
    groups
}

fn rejection<S: Serializer>(node: &Option<NodeResult>, serializer: S) -> Result<S::Ok, S::Error> {
    node.as_ref().map(rejection_to_json).serialize(serializer)
}

fn amounts<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    let Resources { cpu, memory, .. } = resources;
    let others = resources.iter().map(|(name, amount)| (name.as_str().to_owned(), amount));
    let always = [("cpu".into(), *cpu), ("memory".into(), *memory)];
    serializer.collect_map(others.chain(always).collect::<BTreeMap<_, _>>())
}
