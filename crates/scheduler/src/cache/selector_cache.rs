//! Cached pod counts for the selectors that are costly to answer from the pod index.
//!
//! Each pod of a StatefulSet or an indexed Job has a label of its own, and so is a group by itself.
//! A selector for such pods would have to add up thousands of groups in every cycle.

use foldhash::HashMap;
use lodesman_objects::{Labels, Name, Selector};

use super::{NodeCounts, NodeId};

/// What a query may ask about a pod besides its labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodScope {
    pub namespace: Name,
    pub is_terminating: bool,
}

/// When it is full, the selector that was used least recently is dropped.
pub(super) struct SelectorCache {
    capacity: usize,
    by_selector: HashMap<Selector, SelectorCounts>,
    uses: u64,
}

/// The pods that match one selector.
#[derive(Default)]
pub(super) struct SelectorCounts {
    pub counts: HashMap<PodScope, NodeCounts>,
    last_use: u64,
}

impl SelectorCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, by_selector: HashMap::default(), uses: 0 }
    }

    pub fn get(&mut self, selector: &Selector) -> Option<&SelectorCounts> {
        let cached = self.by_selector.get_mut(selector)?;
        self.uses += 1;
        cached.last_use = self.uses;
        Some(cached)
    }

    /// Starts empty counts for the selector, which the caller then fills.
    pub fn open(&mut self, selector: &Selector) -> &mut SelectorCounts {
        if self.by_selector.len() >= self.capacity {
            let oldest = self.by_selector.values().map(|cached| cached.last_use).min();
            self.by_selector.retain(|_, cached| Some(cached.last_use) != oldest);
        }
        self.uses += 1;
        let cached = SelectorCounts { last_use: self.uses, ..SelectorCounts::default() };
        self.by_selector.entry(selector.clone()).insert_entry(cached).into_mut()
    }

    /// Updates the counts of every cached selector that matches. `pods` is negative when pods
    /// leave.
    pub fn add(&mut self, labels: &Labels, scope: &PodScope, node: NodeId, pods: i64) {
        let matching = self.by_selector.iter_mut().filter(|(selector, _)| selector.matches(labels));
        matching.for_each(|(_, cached)| cached.add(scope, node, pods));
    }
}

impl SelectorCounts {
    pub fn add(&mut self, scope: &PodScope, node: NodeId, pods: i64) {
        let counts = self.counts.entry(scope.clone()).or_default();
        counts.add(node, pods);
        if counts.is_empty() {
            self.counts.remove(scope);
        }
    }
}
