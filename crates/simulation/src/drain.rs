//! Simulates `kubectl drain`, for `simulate --drain`: cordons nodes, makes their pods pending
//! again, and records where those pods go.

use std::{collections::HashMap, sync::Arc};

use anyhow::bail;
use lodesman_objects::{Key, Life, Name, Object, Pod, Taint, TaintEffect, nearest};
use serde::Serialize;

use crate::{
    budgets::covers,
    snapshot::{Snapshot, belongs_to_node},
};

const CORDON: &str = "node.kubernetes.io/unschedulable";

/// The pods that draining some nodes would evict, and what becomes of them.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub nodes: Vec<Name>,
    /// Whether every evicted pod finds a place.
    pub fits: bool,
    pub pods: Vec<Move>,
    /// The pods that a drain leaves alone: those of DaemonSets, and static pods.
    pub staying: Vec<Key>,
    /// Disruption budgets that cover an evicted pod, and allow no eviction now.
    pub blocked_by: Vec<Key>,
}

/// One evicted pod. `to` is `None` if no node can take it.
#[derive(Clone, Serialize)]
pub struct Move {
    pub pod: Key,
    pub from: Name,
    pub to: Option<Name>,
}

impl Drain {
    /// Cordons the nodes, and queues their pods behind those that are pending already.
    pub fn start(snapshot: &mut Snapshot, nodes: &[String]) -> anyhow::Result<Self> {
        let mut drain = Self::default();
        for name in nodes {
            // Accept `node/NAME`, which is what `kubectl get nodes -o name` prints.
            let name = name.strip_prefix("node/").unwrap_or(name);
            if !drain.nodes.iter().any(|each| **each == *name) {
                drain.nodes.push(cordon(snapshot, name)?);
            }
        }
        let (on_nodes, others): (Vec<_>, _) = snapshot
            .pods
            .drain(..)
            .partition(|pod| pod.node.as_ref().is_some_and(|node| drain.nodes.contains(node)));
        snapshot.pods = others;
        for pod in on_nodes.into_iter().filter(|pod| pod.life == Life::Active) {
            if belongs_to_node(&pod) {
                drain.staying.push(pod.key.clone());
                snapshot.pods.push(pod);
                continue;
            }
            drain.blocked_by.extend(spent_budgets(snapshot, &pod));
            let mut pod = Arc::unwrap_or_clone(pod);
            (pod.started, pod.nominated_node) = (None, None);
            drain.pods.extend(pod.node.take().map(|from| Move {
                pod: pod.key.clone(),
                from,
                to: None,
            }));
            snapshot.pods.push(Arc::new(pod));
        }
        drain.blocked_by.sort_unstable();
        drain.blocked_by.dedup();
        Ok(drain)
    }

    /// Fills in where each pod went, given the node of every pod that was placed.
    pub(crate) fn finish(&self, placed: &HashMap<&Key, &Name>) -> Self {
        let mut drain = self.clone();
        for each in &mut drain.pods {
            each.to = placed.get(&each.pod).copied().cloned();
        }
        drain.fits = drain.stranded() == 0;
        drain
    }

    /// How many evicted pods find no other node. That includes a pod that tolerates the cordon and
    /// returns to a drained node.
    pub fn stranded(&self) -> usize {
        self.pods.iter().filter(|each| !self.has_moved(each)).count()
    }

    /// Whether the pod was placed on a node that is not being drained.
    pub fn has_moved(&self, each: &Move) -> bool {
        each.to.as_ref().is_some_and(|to| !self.nodes.contains(to))
    }
}

fn cordon(snapshot: &mut Snapshot, name: &str) -> anyhow::Result<Name> {
    let mut names = Vec::new();
    for object in &mut snapshot.others {
        let Object::Node(node) = object else { continue };
        if *node.key.name == *name {
            let node = Arc::make_mut(node);
            let taint =
                Taint { key: CORDON.into(), value: "".into(), effect: TaintEffect::NoSchedule };
            let others = node.taints.iter().filter(|each| **each != taint).cloned();
            node.taints = others.chain([taint.clone()]).collect();
            node.is_unschedulable = true;
            return Ok(node.key.name.clone());
        }
        names.push(node.key.name.clone());
    }
    let meant = nearest(name, names.iter().map(|name| &**name));
    let advice = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
    bail!("there is no node {name} to drain{advice}")
}

/// The disruption budgets that cover `pod` and allow no more evictions.
fn spent_budgets(snapshot: &Snapshot, pod: &Pod) -> impl Iterator<Item = Key> {
    snapshot.others.iter().filter_map(|object| {
        let Object::DisruptionBudget(budget) = object else { return None };
        (covers(budget, pod) && budget.disruptions_allowed <= 0).then(|| budget.key.clone())
    })
}
