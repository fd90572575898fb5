//! Facts that depend only on the nodes' labels, taints and cordons, such as which zone each node is
//! in. These change rarely, so the cache works the facts out once and drops them when a node
//! changes.

use std::{cell::RefCell, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{Name, Node, NodeAffinity, PodSpec, Selector, TaintEffect};

use super::{NodeId, NodeState};

/// How many topologies, and how many node selectors, are remembered. Users choose both, so there
/// must be a limit.
const MEMO_LIMIT: usize = 256;

pub(crate) struct Layout {
    /// The order in which nodes are searched. It alternates between zones, so that a search that
    /// stops early has seen nodes of every zone.
    pub order: Box<[NodeId]>,
    pub has_cordons: bool,
    pub has_hard_taints: bool,
    pub has_soft_taints: bool,
    topologies: RefCell<HashMap<Name, Arc<Topology>>>,
    admitted: RefCell<HashMap<NodeRules, Option<Arc<[bool]>>>>,
}

type NodeRules = (Selector, NodeAffinity);

/// The nodes, grouped by their value for one label. Each value, such as one zone, is a *domain*,
/// and the domains are numbered from 0.
pub(crate) struct Topology {
    /// The domain of each node. A node that lacks the label has `size` here.
    domains: Box<[u32]>,
    /// The number of domains.
    pub size: usize,
    pub covers_every_node: bool,
    /// The domain whose value is the empty string.
    pub blank: Option<usize>,
}

impl Layout {
    pub(super) fn new(nodes: &[NodeState]) -> Self {
        let mut seen_in_zone = HashMap::default();
        let mut order: Vec<_> = (0..nodes.len()).collect();
        let turns: Vec<usize> = (nodes.iter())
            .map(|state| {
                *seen_in_zone.entry(zone(&state.node)).and_modify(|seen| *seen += 1).or_default()
            })
            .collect();
        order.sort_by_key(|&id| turns[id]);
        let has_taint = |is_soft| {
            let mut taints = nodes.iter().flat_map(|state| &state.node.taints);
            taints.any(|taint| (taint.effect == TaintEffect::PreferNoSchedule) == is_soft)
        };
        Self {
            order: order.into(),
            has_cordons: nodes.iter().any(|state| state.node.is_unschedulable),
            has_hard_taints: has_taint(false),
            has_soft_taints: has_taint(true),
            topologies: RefCell::default(),
            admitted: RefCell::default(),
        }
    }

    pub(super) fn topology(&self, nodes: &[NodeState], key: &Name) -> Arc<Topology> {
        remember(&self.topologies, key.clone(), || Arc::new(Topology::new(nodes, key)))
    }

    /// For each node, whether the pod's node selector and required node affinity allow it. `None`
    /// means that they allow every node.
    pub fn admitted(&self, nodes: &[NodeState], spec: &PodSpec) -> Option<Arc<[bool]>> {
        if spec.node_selector.is_empty() && spec.node_affinity.required.is_none() {
            return None;
        }
        let rules = (spec.node_selector.clone(), spec.node_affinity.clone());
        let admits = |state: &NodeState| {
            spec.node_selector.matches(&state.node.labels) && spec.node_affinity.admits(&state.node)
        };
        remember(&self.admitted, rules, || {
            let admitted: Arc<[bool]> = nodes.iter().map(admits).collect();
            admitted.contains(&false).then_some(admitted)
        })
    }
}

fn remember<K: Eq + std::hash::Hash, V: Clone>(
    memo: &RefCell<HashMap<K, V>>,
    key: K,
    compute: impl FnOnce() -> V,
) -> V {
    let mut memo = memo.borrow_mut();
    if memo.len() >= MEMO_LIMIT {
        memo.clear();
    }
    memo.entry(key).or_insert_with(compute).clone()
}

fn zone(node: &Node) -> [Option<&Name>; 2] {
    let either = |old, new| node.labels.get(old).or_else(|| node.labels.get(new));
    [
        either("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
        either("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ]
}

impl Topology {
    fn new(nodes: &[NodeState], key: &str) -> Self {
        let mut numbers: HashMap<&str, u32> = HashMap::default();
        let domains: Vec<_> = (nodes.iter())
            .map(|state| {
                let next = numbers.len() as u32;
                Some(*numbers.entry(state.node.labels.get(key)?).or_insert(next))
            })
            .collect();
        Self {
            size: numbers.len(),
            covers_every_node: domains.iter().all(Option::is_some),
            blank: numbers.get("").map(|&domain| domain as usize),
            domains: domains
                .into_iter()
                .map(|domain| domain.unwrap_or(numbers.len() as u32))
                .collect(),
        }
    }

    /// The node's domain, or `size` if it lacks the label.
    #[inline]
    pub fn slot(&self, node: NodeId) -> usize {
        self.domains[node] as usize
    }

    #[inline]
    pub fn domain(&self, node: NodeId) -> Option<usize> {
        Some(self.slot(node)).filter(|&domain| domain < self.size)
    }
}
