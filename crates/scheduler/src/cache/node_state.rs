//! One node with its pods, and the sums over those pods that filters and scorers read.

use std::sync::Arc;

use lodesman_objects::{Node, Pod, ResourceName, Resources};

use super::NodeId;

/// A few of the node's own fields are copied here, so that a scan over all nodes follows no
/// pointers.
#[derive(Debug, PartialEq)]
pub(crate) struct NodeState {
    pub allocatable: Resources,
    pub requested: Resources,
    /// The requests as scorers count them: a container that requests nothing counts a default
    /// amount.
    pub scored_cpu: i64,
    pub scored_memory: i64,
    pub pod_limit: i64,
    pub lowest_priority: i32,
    pub has_host_ports: bool,
    pub pods: Vec<Arc<Pod>>,
    pub node: Arc<Node>,
}

/// A node as a filter sees it. Preemption asks what would happen with its victims `removed`, and
/// pods that are nominated to the node are `added`.
#[derive(Clone, Copy)]
pub(crate) struct NodeView<'a> {
    pub id: NodeId,
    pub state: &'a NodeState,
    pub added: &'a [&'a Arc<Pod>],
    pub removed: &'a [&'a Arc<Pod>],
}

impl NodeState {
    pub(super) fn new(node: Arc<Node>, pods: Vec<Arc<Pod>>) -> Self {
        let mut state = Self {
            allocatable: node.allocatable.clone(),
            requested: Resources::default(),
            scored_cpu: 0,
            scored_memory: 0,
            pod_limit: node.pod_limit,
            lowest_priority: i32::MAX,
            has_host_ports: false,
            pods: Vec::with_capacity(pods.len()),
            node,
        };
        pods.into_iter().for_each(|pod| state.add(pod));
        state
    }

    pub(super) fn set_node(&mut self, node: Arc<Node>) -> Arc<Node> {
        (self.allocatable, self.pod_limit) = (node.allocatable.clone(), node.pod_limit);
        std::mem::replace(&mut self.node, node)
    }

    pub(super) fn add(&mut self, pod: Arc<Pod>) {
        let spec = &pod.spec;
        self.requested.add(&spec.requests);
        self.scored_cpu = self.scored_cpu.saturating_add(spec.scored_when_placed.cpu);
        self.scored_memory = self.scored_memory.saturating_add(spec.scored_when_placed.memory);
        self.lowest_priority = self.lowest_priority.min(spec.priority);
        self.has_host_ports |= !spec.host_ports.is_empty();
        self.pods.push(pod);
    }

    /// Recounts the remaining pods, because a sum that has saturated and a minimum cannot be
    /// undone.
    pub(super) fn remove(&mut self, pod: &Arc<Pod>) {
        self.pods.retain(|each| !Arc::ptr_eq(each, pod));
        *self = Self::new(self.node.clone(), std::mem::take(&mut self.pods));
    }
}

impl<'a> NodeView<'a> {
    /// Whether this is the node as it is.
    #[inline]
    pub fn is_actual(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    #[inline]
    pub fn node(&self) -> &'a Node {
        &self.state.node
    }

    /// How much the added and removed pods change the sum of `measure` over the node's pods.
    #[inline]
    pub fn difference(&self, measure: impl Fn(&Pod) -> i64) -> i64 {
        if self.is_actual() {
            return 0;
        }
        let sum = |pods: &[&Arc<Pod>]| {
            pods.iter().fold(0i64, |sum, pod| sum.saturating_add(measure(pod)))
        };
        sum(self.added) - sum(self.removed)
    }

    #[inline]
    pub fn requested(&self, resource: &ResourceName) -> i64 {
        self.state
            .requested
            .get(resource)
            .saturating_add(self.difference(|pod| pod.spec.requests.get(resource)))
    }

    #[inline]
    pub fn pod_count(&self) -> i64 {
        (self.state.pods.len() + self.added.len() - self.removed.len()) as i64
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let stays = |pod: &&Arc<Pod>| !self.removed.iter().any(|gone| Arc::ptr_eq(gone, pod));
        self.state.pods.iter().filter(stays).chain(self.added.iter().copied())
    }
}
