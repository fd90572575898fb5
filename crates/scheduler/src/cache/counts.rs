//! Counts a set of pods by node, and on request by topology domain, such as by zone. The pod index
//! keeps one such count for each group of pods.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

use foldhash::HashMap;

use super::{NodeId, Topology};

/// We keep running sums by domain once the pods are on this many nodes per domain. With fewer,
/// adding the nodes up for each query is just as cheap.
const WORTH_SUMMING: usize = 16;

#[derive(Default)]
pub(crate) struct NodeCounts {
    /// Nodes that have none of the pods are left out.
    by_node: HashMap<NodeId, u32>,
    sums: RefCell<Vec<SlotSums>>,
}

/// The sums for one topology, by slot. They are updated until the layout drops that topology.
type SlotSums = (Weak<Topology>, Box<[i64]>);

impl NodeCounts {
    #[inline]
    pub fn on(&self, node: NodeId) -> i64 {
        self.by_node.get(&node).map_or(0, |&count| count.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, i64)> {
        self.by_node.iter().map(|(&node, &count)| (node, count.into()))
    }

    /// Calls `add` with a [`Topology::slot`] and a count, so that each pod is counted exactly once.
    /// A slot may come up several times.
    pub fn by_slot(&self, topology: &Arc<Topology>, add: impl FnMut(usize, i64)) {
        self.by_slot_summing_from(WORTH_SUMMING, topology, add);
    }

    /// [`Self::by_slot`], with `threshold` in the place of [`WORTH_SUMMING`].
    pub(super) fn by_slot_summing_from(
        &self,
        threshold: usize,
        topology: &Arc<Topology>,
        mut add: impl FnMut(usize, i64),
    ) {
        if self.by_node.len() < topology.size.max(1) * threshold {
            return self.iter().for_each(|(node, count)| add(topology.slot(node), count));
        }
        let mut sums = self.sums.borrow_mut();
        sums.retain(|(each, _)| each.strong_count() > 0);
        let known = sums.iter().position(|(each, _)| each.as_ptr() == Arc::as_ptr(topology));
        let position = known.unwrap_or_else(|| {
            let mut by_slot = vec![0; topology.size + 1];
            self.iter().for_each(|(node, count)| by_slot[topology.slot(node)] += count);
            sums.push((Arc::downgrade(topology), by_slot.into()));
            sums.len() - 1
        });
        sums[position].1.iter().enumerate().for_each(|(slot, &count)| add(slot, count));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    /// `pods` is negative when pods leave. If the node is new, the caller must have dropped the
    /// layout first, because its topologies have no slot for the node.
    pub(super) fn add(&mut self, node: NodeId, pods: i64) {
        let count = self.by_node.entry(node).or_default();
        *count = (i64::from(*count) + pods).try_into().unwrap_or(0);
        if *count == 0 {
            self.by_node.remove(&node);
        }
        for (topology, by_slot) in self.sums.get_mut() {
            topology.upgrade().iter().for_each(|topology| by_slot[topology.slot(node)] += pods);
        }
    }
}
