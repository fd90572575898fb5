//! How many pods of some kind each node has, and each zone or other domain.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

use foldhash::HashMap;

use super::{NodeId, Topology};

/// Sums by domain are kept from this many nodes a domain on. Below it, adding up costs as little.
const WORTH_SUMMING: usize = 16;

#[derive(Default)]
pub(crate) struct NodeCounts {
    /// No count is 0.
    by_node: HashMap<NodeId, u32>,
    sums: RefCell<Vec<SlotSums>>,
}

/// Kept up to date for as long as the layout has the topology.
type SlotSums = (Weak<Topology>, Box<[i64]>);

impl NodeCounts {
    #[inline]
    pub fn on(&self, node: NodeId) -> i64 {
        self.by_node.get(&node).map_or(0, |&count| count.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, i64)> {
        self.by_node.iter().map(|(&node, &count)| (node, count.into()))
    }

    /// Shows every pod once, in counts by [`Topology::slot`]. A slot may come several times.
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

    /// A layout that does not know the node must have been dropped.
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
