//! The scheduler's picture of the cluster: the nodes, the pods on them, and the other objects that
//! plugins read.
//!
//! A pod is here once it is bound, or *assumed*: we have chosen its node, but no watch shows the
//! bind yet. The submodules are indexes that keep a cycle's cost independent of the number of pods.

mod claims_in_flight;
mod counts;
mod layout;
mod memos;
mod node_state;
mod owners;
mod pod_index;
mod selector_cache;
mod storage;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{DisruptionBudget, Key, Kind, Labels, Name, Node, ObjectRef, Pod, PodTerm};

pub(crate) use self::{
    claims_in_flight::{ClaimChange, ClaimsInFlight},
    counts::NodeCounts,
    layout::{Layout, Topology},
    memos::{Memo, Memos},
    node_state::{NodeState, NodeView},
    storage::{Choice, Storage},
};
use self::{memos::Journal, owners::Owners, pod_index::PodIndex};
pub(crate) use crate::devices::Devices;

/// An index into [`Cache::nodes`]. Removing a node changes the ids, so none is kept beyond that.
pub(crate) type NodeId = usize;

#[derive(Default)]
pub(crate) struct Cache {
    nodes: Vec<NodeState>,
    ids: HashMap<Name, NodeId>,
    pods: HashMap<Key, Arc<Pod>>,
    /// Pods whose node we have not seen, by that node's name. They take no part in scheduling until
    /// the node appears.
    on_unknown_nodes: HashMap<Name, Vec<Arc<Pod>>>,
    /// Pending pods for which preemption is making room, by the node that they are nominated to.
    nominated_pods: HashMap<Name, Vec<Arc<Pod>>>,
    images: HashMap<Name, Image>,
    layout: std::cell::OnceCell<Layout>,
    journal: Journal,
    pub pod_index: PodIndex,
    pub owners: Owners,
    pub storage: Storage,
    pub devices: Devices,
    pub claims_in_flight: ClaimsInFlight,
    /// Set while devices cannot be allocated at all, with the cause.
    pub devices_unavailable: Option<Name>,
    pub namespaces: HashMap<Name, Labels>,
    pub budgets: HashMap<Name, HashMap<Name, Arc<DisruptionBudget>>>,
}

/// A container image, and the nodes that have it.
pub(crate) struct Image {
    pub size: i64,
    pub nodes: HashSet<NodeId>,
}

impl Cache {
    #[inline]
    pub fn nodes(&self) -> &[NodeState] {
        &self.nodes
    }

    pub fn id(&self, node: &str) -> Option<NodeId> {
        self.ids.get(node).copied()
    }

    /// The node as it is, with no pods added or removed.
    #[inline]
    pub fn view(&self, id: NodeId) -> NodeView<'_> {
        NodeView { id, state: &self.nodes[id], added: &[], removed: &[] }
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::new(&self.nodes))
    }

    /// The nodes, grouped by their value for the label `key`.
    pub fn topology(&self, key: &Name) -> Arc<Topology> {
        self.layout().topology(&self.nodes, key)
    }

    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.pods.get(key)
    }

    pub fn pod_count(&self) -> usize {
        self.pods.len()
    }

    /// The `resourceVersion` of an object whose writes can be undone. So far only claims are.
    pub fn version(&self, object: &ObjectRef) -> Option<&Name> {
        let claim = self.devices.claim(&object.key).filter(|_| object.kind == Kind::ResourceClaim);
        claim?.version.as_ref()
    }

    pub fn image(&self, name: &str) -> Option<&Image> {
        self.images.get(name)
    }

    #[inline]
    pub fn nominated_pods(&self, id: NodeId) -> &[Arc<Pod>] {
        if self.nominated_pods.is_empty() {
            return &[];
        }
        self.nominated_pods.get(&self.nodes[id].node.key.name).map_or(&[], Vec::as_slice)
    }

    /// Whether the term selects a pod with this namespace and these labels.
    pub fn selects(&self, term: &PodTerm, namespace: &Name, labels: &Labels) -> bool {
        term.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            && self.covers(term, namespace)
    }

    /// Whether the term applies to pods of this namespace.
    pub fn covers(&self, term: &PodTerm, namespace: &Name) -> bool {
        let by_labels = |selector: &lodesman_objects::Selector| match self.namespaces.get(namespace)
        {
            Some(labels) => selector.matches(labels),
            None => selector
                .matches(&Labels::from_iter([("kubernetes.io/metadata.name", namespace.clone())])),
        };
        term.namespaces.contains(namespace)
            || term.namespace_selector.as_ref().is_some_and(by_labels)
    }

    /// Returns the node's former version.
    pub fn put_node(&mut self, node: Arc<Node>) -> Option<Arc<Node>> {
        let Some(id) = self.id(&node.key.name) else {
            let pods = self.on_unknown_nodes.remove(&node.key.name).unwrap_or_default();
            self.attach(node, pods);
            return None;
        };
        let former = self.nodes[id].set_node(node.clone());
        if former != node {
            self.journal.note(id);
        }
        if former.images != node.images {
            self.forget_images(id, &former);
            self.learn_images(id, &node);
        }
        if (&former.labels, &former.taints, former.is_unschedulable)
            != (&node.labels, &node.taints, node.is_unschedulable)
        {
            self.layout.take();
        }
        Some(former)
    }

    pub fn remove_node(&mut self, name: &Name) -> bool {
        let Some(id) = self.id(name) else { return false };
        // The last node takes the place of the removed one, so that the ids have no gaps.
        let last = self.nodes.len() - 1;
        self.unindex(last);
        if id != last {
            self.unindex(id);
        }
        let removed = self.nodes.swap_remove(id);
        if id != last {
            self.index(id);
        }
        if !removed.pods.is_empty() {
            self.on_unknown_nodes.insert(name.clone(), removed.pods);
        }
        true
    }

    /// Adds a pod that names its node. The caller first removes any earlier version of the pod.
    pub fn add_pod(&mut self, pod: Arc<Pod>) {
        let Some(node) = pod.node.clone() else { return };
        self.pods.insert(pod.key.clone(), pod.clone());
        self.storage.count(&pod, true);
        match self.id(&node) {
            Some(id) => {
                self.pod_index.count(&pod, id, true);
                self.journal.note(id);
                self.nodes[id].add(pod);
            }
            None => self.on_unknown_nodes.entry(node).or_default().push(pod),
        }
    }

    pub fn remove_pod(&mut self, key: &Key) -> Option<Arc<Pod>> {
        let pod = self.pods.remove(key)?;
        self.storage.count(&pod, false);
        let node = pod.node.as_ref()?;
        match self.id(node) {
            Some(id) => {
                self.pod_index.count(&pod, id, false);
                self.journal.note(id);
                self.nodes[id].remove(&pod);
            }
            None => remove_from(&mut self.on_unknown_nodes, node, key),
        }
        Some(pod)
    }

    pub fn nominate(&mut self, pod: &Arc<Pod>, node: &Name) {
        self.nominated_pods.entry(node.clone()).or_default().push(pod.clone());
    }

    /// Ends the pod's nomination to the node.
    pub fn withdraw(&mut self, pod: &Key, node: &Name) {
        remove_from(&mut self.nominated_pods, node, pod);
    }

    fn attach(&mut self, node: Arc<Node>, pods: Vec<Arc<Pod>>) {
        self.nodes.push(NodeState::new(node, pods));
        self.index(self.nodes.len() - 1);
    }

    fn index(&mut self, id: NodeId) {
        self.journal.note_all();
        self.layout.take();
        let node = self.nodes[id].node.clone();
        self.ids.insert(node.key.name.clone(), id);
        self.nodes[id].pods.iter().for_each(|pod| self.pod_index.count(pod, id, true));
        self.learn_images(id, &node);
    }

    fn unindex(&mut self, id: NodeId) {
        self.journal.note_all();
        self.layout.take();
        let node = self.nodes[id].node.clone();
        self.ids.remove(&node.key.name);
        self.nodes[id].pods.iter().for_each(|pod| self.pod_index.count(pod, id, false));
        self.forget_images(id, &node);
    }

    fn learn_images(&mut self, id: NodeId, node: &Node) {
        for (name, size) in &node.images {
            let new = || Image { size: *size, nodes: HashSet::default() };
            self.images.entry(name.clone()).or_insert_with(new).nodes.insert(id);
        }
    }

    fn forget_images(&mut self, id: NodeId, node: &Node) {
        for (name, _) in &node.images {
            if self
                .images
                .get_mut(name)
                .is_some_and(|image| image.nodes.remove(&id) && image.nodes.is_empty())
            {
                self.images.remove(name);
            }
        }
    }
}

fn remove_from(by_node: &mut HashMap<Name, Vec<Arc<Pod>>>, node: &Name, key: &Key) {
    let Some(pods) = by_node.get_mut(node) else { return };
    pods.retain(|pod| pod.key != *key);
    if pods.is_empty() {
        by_node.remove(node);
    }
}
