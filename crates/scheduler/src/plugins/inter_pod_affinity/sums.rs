//! Adds up the pods that affinity terms select, by topology domain, so that the filter and the
//! scorer can look a node up in constant time.

use std::sync::Arc;

use lodesman_objects::{Name, Pod, PodTerm, Selector, TermRole};

use super::{own_covers, terms};
use crate::cache::{Cache, NodeCounts, NodeId, Topology};

/// A sum for each domain of each topology key that has come up.
#[derive(Default)]
pub(super) struct Sums(pub Vec<DomainSums>);

pub(super) struct DomainSums {
    pub key: Name,
    topology: Arc<Topology>,
    by_domain: Vec<i64>,
    /// How many pods went into the sums.
    pods: i64,
}

impl Sums {
    pub fn of(&mut self, cache: &Cache, key: &Name) -> &mut DomainSums {
        let position = self.0.iter().position(|sums| sums.key == *key).unwrap_or_else(|| {
            let topology = cache.topology(key);
            let by_domain = vec![0; topology.size];
            self.0.push(DomainSums { key: key.clone(), by_domain, topology, pods: 0 });
            self.0.len() - 1
        });
        &mut self.0[position]
    }

    pub fn add_selected(&mut self, cache: &Cache, term: &PodTerm, weight: i64) {
        let sums = self.of(cache, &term.topology_key);
        let Some(selector) = &term.selector else { return };
        cache.pod_index.matching(selector, |scope, counts| {
            if own_covers(cache, term, &scope.namespace) {
                sums.add(counts, weight);
            }
        });
    }

    /// Adds the pods that match all of the pod's required affinity terms, under each term's key.
    pub fn add_attracting(&mut self, cache: &Cache, pod: &Pod) {
        let affinity = || terms(pod, TermRole::RequiredAffinity);
        affinity().for_each(|term| _ = self.of(cache, &term.topology_key));
        if self.0.is_empty() || affinity().any(|term| term.selector.is_none()) {
            return;
        }
        let requirements = affinity().flat_map(|term| &term.selector).flat_map(|each| &each.0);
        cache.pod_index.matching(&Selector(requirements.cloned().collect()), |scope, counts| {
            if affinity().all(|term| own_covers(cache, term, &scope.namespace)) {
                self.0.iter_mut().for_each(|sums| sums.add(counts, 1));
            }
        });
    }

    pub fn pods(&self) -> i64 {
        self.0.iter().map(|sums| sums.pods).sum()
    }
}

impl DomainSums {
    pub fn add(&mut self, counts: &NodeCounts, weight: i64) {
        counts.by_slot(&self.topology, |slot, count| {
            if let Some(sum) = self.by_domain.get_mut(slot) {
                *sum += weight * count;
                self.pods += count;
            }
        });
    }

    #[inline]
    pub fn at(&self, id: NodeId) -> Option<i64> {
        self.by_domain.get(self.topology.slot(id)).copied()
    }
}
