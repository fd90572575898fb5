//! `simulate --shrink`: which nodes could go, all together.
//!
//! Nodes are emptied one by one, the least used first, and a node whose pods do not all find a place
//! gets them back. Scorers would send pods to the emptiest nodes, which are the next to go, so a
//! first pass without scorers chooses the nodes. A second pass closes those, and moves each pod once
//! as the profile would. Last, whole simulations without the nodes check the answer.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use lodesman_objects::{
    Key, Life, Name, Node, Object, Pod, TermRole,
    devices::{DeviceObject, ResourceClaim},
};
use lodesman_scheduler::{NodeUsage, Scheduler, plan::Point};
use serde::Serialize;

use crate::{
    budgets::Budgets,
    drain::Drain,
    snapshot::{Snapshot, belongs_to_node},
    trial::{Scenario, Trial, unbound},
};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The nodes that could go, and why the others cannot.
#[derive(Serialize)]
pub struct Shrinkage {
    /// Sorted by name.
    #[serde(skip)]
    pub removable: Vec<Name>,
    /// The reason for each node that stays.
    pub kept: BTreeMap<Name, String>,
}

/// What the snapshot says of pods, whatever has become of them since.
struct Origins<'a> {
    /// The node of each pod that is running. To move any other pod evicts nothing.
    nodes: HashMap<&'a Key, &'a Name>,
    claims: HashMap<&'a Key, &'a Arc<ResourceClaim>>,
    /// The pods that a drain has evicted already.
    drained: HashSet<&'a Key>,
}

/// One pass over the nodes.
struct Pass<'a> {
    trial: Trial,
    origins: &'a Origins<'a>,
    budgets: Budgets<'a>,
    pods: HashMap<Name, Vec<Arc<Pod>>>,
    closed: HashSet<Name>,
}

impl Shrinkage {
    /// `scheduler` has simulated the scenario, of which `drain` may be a part.
    pub fn new(scenario: Scenario, scheduler: Scheduler, drain: Option<&Drain>) -> Self {
        let (snapshot, origins) = (scenario.snapshot, Origins::new(scenario.snapshot, drain));
        let mut second = Pass::new(snapshot, &origins, Trial::after(scenario, scheduler));
        let mut usage = second.trial.scheduler.usage();
        usage.sort_by(|a, b| share_used(a).total_cmp(&share_used(b)).then(a.pods.cmp(&b.pods)));
        let mut nodes: Vec<_> = usage.into_iter().map(|each| each.node).collect();
        let mut kept = BTreeMap::new();
        let mut keep_unless_emptied = |pass: &mut Pass, node: &Arc<Node>| {
            pass.empty(node).map_err(|reason| kept.insert(node.key.name.clone(), reason)).is_ok()
        };

        let settled = settled(snapshot, &second.trial.scheduler);
        let trial = Trial::simulate(Scenario { snapshot: &settled, ..scenario });
        let mut first = Pass::new(&settled, &origins, trial);
        first.trial.leave_out(Point::Score);
        nodes.retain(|node| keep_unless_emptied(&mut first, node));
        drop(first);

        nodes.iter().for_each(|node| second.close(node));
        nodes.retain(|node| keep_unless_emptied(&mut second, node));

        let before = (second.trial.left_over.len(), second.trial.preempted);
        drop(second);
        let pods_per_node = (snapshot.pods.len() / snapshot.nodes().count().max(1)).max(1);
        let checks = scenario.affordable_checks();
        for check in 1..=checks {
            if nodes.is_empty() {
                break;
            }
            let smaller = origins.without(snapshot, &settled, &nodes);
            let after = Trial::simulate(Scenario { snapshot: &smaller, ..scenario });
            let harmed = after.left_over.len().saturating_sub(before.0)
                + after.preempted.saturating_sub(before.1);
            if harmed == 0 {
                break;
            }
            // No check follows the last, so it gives back more than seems needed.
            let needed = if check == checks { harmed } else { harmed.div_ceil(pods_per_node) };
            for node in nodes.split_off(nodes.len().saturating_sub(needed)) {
                let reason = "without it, pods would not fit if all moved at once";
                kept.insert(node.key.name.clone(), reason.into());
            }
        }
        let mut removable: Vec<_> = nodes.iter().map(|node| node.key.name.clone()).collect();
        removable.sort_unstable();
        Self { removable, kept }
    }
}

/// The snapshot with the nodes and devices that a simulation has given its pods.
fn settled(snapshot: &Snapshot, scheduler: &Scheduler) -> Snapshot {
    let pods = snapshot.pods.iter().filter_map(|pod| scheduler.pod(&pod.key));
    let mut others = snapshot.others.clone();
    for object in &mut others {
        if let Object::Device(DeviceObject::Claim(claim)) = object {
            scheduler.resource_claim(&claim.key).inspect(|now| *claim = Arc::clone(now));
        }
    }
    others.retain(|object| {
        !matches!(object, Object::Device(DeviceObject::Claim(it)) if it.is_for_extended_resources)
    });
    let made = snapshot.pods.iter().flat_map(|pod| scheduler.extended_claims(&pod.key));
    others.extend(made.map(|claim| Object::Device(DeviceObject::Claim(claim))));
    Snapshot { pods: pods.cloned().collect(), others }
}

/// The largest share of any resource that the node's pods request.
fn share_used(NodeUsage { node, requested, .. }: &NodeUsage) -> f64 {
    let share = |(name, amount)| amount as f64 / node.allocatable.get(&name).max(1) as f64;
    requested.iter().map(share).fold(0.0, f64::max)
}

impl<'a> Origins<'a> {
    fn new(snapshot: &'a Snapshot, drain: Option<&'a Drain>) -> Self {
        let nodes = snapshot.pods.iter().filter_map(|pod| Some((&pod.key, pod.node.as_ref()?)));
        let claims = snapshot.others.iter().filter_map(|object| match object {
            Object::Device(DeviceObject::Claim(claim)) => Some((&claim.key, claim)),
            _ => None,
        });
        let drained = drain.into_iter().flat_map(|drain| &drain.pods).map(|moved| &moved.pod);
        Self { nodes: nodes.collect(), claims: claims.collect(), drained: drained.collect() }
    }

    fn is_running(&self, pod: &Pod) -> bool {
        self.nodes.get(&pod.key).copied() == pod.node.as_ref()
    }

    /// The snapshot without the nodes, and with their pods pending. `settled` says where the
    /// pending pods had gone.
    fn without(&self, snapshot: &Snapshot, settled: &Snapshot, nodes: &[Arc<Node>]) -> Snapshot {
        let gone: HashSet<_> = nodes.iter().map(|node| &node.key.name).collect();
        let loses_node = |pod: &Pod| pod.node.as_ref().is_some_and(|node| gone.contains(node));
        let ending: HashSet<_> = (settled.pods.iter())
            .filter(|pod| loses_node(pod) && (belongs_to_node(pod) || pod.life != Life::Active))
            .map(|pod| &pod.key)
            .collect();
        let mut smaller = Snapshot { pods: Vec::new(), others: snapshot.others.clone() };
        smaller.others.retain(|it| !matches!(it, Object::Node(it) if gone.contains(&it.key.name)));
        for pod in snapshot.pods.iter().filter(|pod| !ending.contains(&pod.key)) {
            if loses_node(pod) {
                let claims = own_claims(pod).filter_map(|key| self.claims.get(&key));
                smaller.others.extend(claims.map(|claim| unallocated(claim)));
                smaller.pods.push(unbound(pod));
            } else {
                smaller.pods.push(pod.clone());
            }
        }
        smaller
    }
}

/// The device claims that a pod has from templates. Its replacement would get new ones.
fn own_claims(pod: &Pod) -> impl Iterator<Item = Key> {
    pod.generated_claims.iter().filter_map(|(_, claim)| Some(pod.key.sibling(claim.clone()?)))
}

fn unallocated(claim: &ResourceClaim) -> Object {
    let claim = ResourceClaim { allocation: None, reserved_for: [].into(), ..claim.clone() };
    Object::Device(DeviceObject::Claim(Arc::new(claim)))
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a Snapshot, origins: &'a Origins<'a>, trial: Trial) -> Self {
        let mut pods = HashMap::<_, Vec<_>>::new();
        for pod in snapshot.pods.iter().filter_map(|pod| trial.scheduler.pod(&pod.key)) {
            pod.node
                .iter()
                .for_each(|node| pods.entry(node.clone()).or_default().push(pod.clone()));
        }
        let mut budgets = Budgets::new(snapshot);
        budgets.charge(
            snapshot.pods.iter().map(|pod| &**pod).filter(|pod| origins.drained.contains(&pod.key)),
        );
        Self { trial, origins, budgets, pods, closed: HashSet::new() }
    }

    /// Keeps pods off the node. A cordon would outdate the scheduler's indexes, and pods can tolerate it.
    fn close(&mut self, node: &Node) {
        self.closed.insert(node.key.name.clone());
        self.trial.put(Object::Node(Arc::new(Node { pod_limit: 0, ..node.clone() })));
    }

    /// Moves all pods off the node, or else changes nothing and says why.
    fn empty(&mut self, node: &Arc<Node>) -> Result<(), String> {
        let pods = self.pods.remove(&node.key.name).unwrap_or_default();
        self.try_to_empty(node, &pods).inspect_err(|_| {
            self.closed.remove(&node.key.name);
            self.trial.put(Object::Node(node.clone()));
        })
    }

    fn try_to_empty(&mut self, node: &Node, pods: &[Arc<Pod>]) -> Result<(), String> {
        if node.labels.get(CONTROL_PLANE).is_some() {
            return Err("it is part of the control plane".into());
        }
        let origins = self.origins;
        let mut moving: Vec<_> =
            pods.iter().filter(|pod| pod.life == Life::Active && !belongs_to_node(pod)).collect();
        let evicted = || moving.iter().map(|pod| &***pod).filter(|pod| origins.is_running(pod));
        if let Some(pod) = evicted().find(|pod| pod.owner.is_none()) {
            return Err(format!("{} has no controller that is known to replace it", pod.key));
        }
        let cost = self.budgets.cost(evicted())?;
        let claims = moving.iter().flat_map(|pod| own_claims(pod));
        let claims: Vec<_> =
            claims.filter_map(|it| self.trial.scheduler.resource_claim(&it).cloned()).collect();
        let extended: Vec<_> =
            pods.iter().flat_map(|pod| self.trial.scheduler.extended_claims(&pod.key)).collect();

        // Large pods go first, so that a node that must stay is found out early. Pods that follow
        // others go last.
        moving.sort_by_key(|pod| {
            let follows = pod.spec.pod_terms.iter().any(|it| it.role == TermRole::RequiredAffinity);
            (follows, Reverse((pod.spec.requests.cpu, pod.spec.requests.memory)))
        });
        self.close(node);
        pods.iter().for_each(|pod| self.trial.remove(&pod.key));
        claims.iter().for_each(|claim| self.trial.put(unallocated(claim)));
        let moved: Result<Vec<_>, _> = moving.iter().map(|pod| self.place(pod)).collect();
        let moved = moved.inspect_err(|_| {
            moving.iter().for_each(|pod| self.trial.remove(&pod.key));
            for claim in claims.into_iter().chain(extended) {
                self.trial.put(Object::Device(DeviceObject::Claim(claim)));
            }
            pods.iter().for_each(|pod| self.trial.put(Object::Pod(pod.clone())));
        })?;
        moved.into_iter().for_each(|(node, pod)| self.pods.entry(node).or_default().push(pod));
        self.budgets.spend(cost);
        Ok(())
    }

    /// Returns the pod's new node, and the pod as it is there.
    fn place(&mut self, pod: &Pod) -> Result<(Name, Arc<Pod>), String> {
        // The scheduler's message would count the closed nodes as full, which would mislead.
        match self.trial.place(&unbound(pod)) {
            Ok(node) if !self.closed.contains(&node) => {
                Ok((node.clone(), Arc::new(Pod { node: Some(node), ..pod.clone() })))
            }
            _ if !self.trial.schedules(pod) => {
                Err(format!("{} is another scheduler's pod", pod.key))
            }
            _ => Err(format!("{} fits on no node that stays", pod.key)),
        }
    }
}
