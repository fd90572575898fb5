//! Answers "how many pods that match this selector are on each node?" without looking at every pod.
//! Topology spread and inter-pod affinity ask that in every cycle.
//!
//! Pods with the same labels, such as a Deployment's replicas, are counted together as one group.
//! If a selector has to be tried on many groups, its result is cached and kept up to date.

use std::{cell::RefCell, hash::Hash, sync::Arc};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Labels, Life, Name, Operator, Pod, PodTerm, Selector};

use super::{
    NodeCounts, NodeId,
    selector_cache::{PodScope, SelectorCache},
};

/// If a selector has to be tried on more groups than this, its counts are cached.
const SCAN_LIMIT: usize = 8;
/// How many selectors keep counts. Every pod that comes or goes is matched against each of them.
const CACHED_SELECTORS: usize = 128;

type Label = (Name, Name);

pub(crate) struct PodIndex {
    /// Each group is indexed by every one of its labels.
    groups: LabelIndex<LabelGroup>,
    /// The affinity terms of placed pods. A term that requires `app in (a, b)` is indexed by
    /// `app=a` and `app=b`, since it selects only pods with one of those labels.
    terms: LabelIndex<PodTerm>,
    selectors: RefCell<SelectorCache>,
    /// See [`SCAN_LIMIT`].
    scan_limit: usize,
}

/// The pods that share their labels and their scope, which no query can tell apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LabelGroup {
    labels: Labels,
    scope: PodScope,
}

/// Counts by node for each `K`, with an index from a label to the entries that it concerns.
struct LabelIndex<K> {
    ids: HashMap<Arc<K>, u64>,
    entries: HashMap<u64, (Arc<K>, NodeCounts)>,
    /// Entries that have no label to be indexed by are under `None`.
    by_label: HashMap<Option<Label>, HashSet<u64>>,
    next_id: u64,
}

impl Default for PodIndex {
    fn default() -> Self {
        Self::new(SCAN_LIMIT, CACHED_SELECTORS)
    }
}

impl PodIndex {
    pub(super) fn new(scan_limit: usize, cached_selectors: usize) -> Self {
        let selectors = RefCell::new(SelectorCache::new(cached_selectors));
        Self { groups: LabelIndex::default(), terms: LabelIndex::default(), selectors, scan_limit }
    }

    pub(super) fn count(&mut self, pod: &Pod, node: NodeId, is_added: bool) {
        let (namespace, labels) = (pod.key.namespace.clone(), pod.labels.clone());
        let scope = PodScope { namespace, is_terminating: pod.life != Life::Active };
        let pods = if is_added { 1 } else { -1 };
        self.selectors.get_mut().add(&labels, &scope, node, pods);
        let group = LabelGroup { labels, scope };
        self.groups.count(&group, node, pods, || pod.labels.iter().cloned().collect());
        for term in &pod.spec.pod_terms {
            let anchor = || {
                term.selector
                    .iter()
                    .flat_map(alternatives)
                    .next()
                    .map(Vec::from_iter)
                    .unwrap_or_default()
            };
            self.terms.count(term, node, pods, anchor);
        }
    }

    /// Calls `visit` with counts that together hold each matching pod exactly once. `visit` must
    /// not query this index, which is borrowed meanwhile.
    pub fn matching(&self, selector: &Selector, mut visit: impl FnMut(&PodScope, &NodeCounts)) {
        let mut selectors = self.selectors.borrow_mut();
        if let Some(cached) = selectors.get(selector) {
            return cached.counts.iter().for_each(|(scope, counts)| visit(scope, counts));
        }
        let (tried, groups) = self.groups_to_try(selector);
        let mut cached = (tried > self.scan_limit).then(|| selectors.open(selector));
        for (group, counts) in groups.filter(|(group, _)| selector.matches(&group.labels)) {
            visit(&group.scope, counts);
            if let Some(cached) = &mut cached {
                counts.iter().for_each(|(node, pods)| cached.add(&group.scope, node, pods));
            }
        }
    }

    /// The groups that the selector may match, and their number. We look them up by the selector's
    /// most selective `In` requirement, and take all groups if it has none.
    fn groups_to_try(
        &self,
        selector: &Selector,
    ) -> (usize, impl Iterator<Item = (&LabelGroup, &NodeCounts)>) {
        let index = &self.groups;
        let filed = alternatives(selector).map(|labels| {
            let mut labels: Vec<_> = labels.map(Some).collect();
            labels.sort_unstable();
            labels.dedup();
            labels.iter().filter_map(|label| index.by_label.get(label)).collect::<Vec<_>>()
        });
        let size = |sets: &Vec<&HashSet<u64>>| sets.iter().map(|ids| ids.len()).sum::<usize>();
        let fewest = filed.min_by_key(size);
        let count = fewest.as_ref().map_or(index.entries.len(), size);
        let all = fewest.is_none().then(|| index.entries.keys());
        let ids = fewest.into_iter().flatten().flatten().chain(all.into_iter().flatten());
        (count, index.get(ids))
    }

    /// The terms of placed pods that may select a pod with these labels.
    pub fn terms<'a>(
        &'a self,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a PodTerm, &'a NodeCounts)> {
        let files = labels.iter().cloned().map(Some).chain([None]);
        let files = files.take(if self.terms.entries.is_empty() { 0 } else { usize::MAX });
        self.terms.get(files.filter_map(|label| self.terms.by_label.get(&label)).flatten())
    }
}

/// For each `In` requirement, the labels that satisfy it: `app in (a, b)` gives `app=a` and
/// `app=b`.
fn alternatives(selector: &Selector) -> impl Iterator<Item = impl Iterator<Item = Label>> {
    selector.0.iter().filter_map(|requirement| match &requirement.operator {
        Operator::In(values) => {
            Some(values.iter().map(|value| (requirement.key.clone(), value.clone())))
        }
        _ => None,
    })
}

impl<K> Default for LabelIndex<K> {
    fn default() -> Self {
        Self {
            ids: HashMap::default(),
            entries: HashMap::default(),
            by_label: HashMap::default(),
            next_id: 0,
        }
    }
}

impl<K: Clone + Eq + Hash> LabelIndex<K> {
    fn get<'a>(
        &'a self,
        ids: impl Iterator<Item = &'a u64>,
    ) -> impl Iterator<Item = (&'a K, &'a NodeCounts)> {
        ids.filter_map(|id| self.entries.get(id)).map(|(key, counts)| (&**key, counts))
    }

    fn count(&mut self, key: &K, node: NodeId, pods: i64, labels: impl Fn() -> Vec<Label>) {
        let files = || {
            let labels = labels();
            let unfiled = labels.is_empty().then_some(None);
            labels.into_iter().map(Some).chain(unfiled)
        };
        let id = self.ids.get(key).copied().unwrap_or_else(|| {
            let (id, key) = (self.next_id, Arc::new(key.clone()));
            self.next_id += 1;
            self.ids.insert(key.clone(), id);
            self.entries.insert(id, (key, NodeCounts::default()));
            files().for_each(|file| _ = self.by_label.entry(file).or_default().insert(id));
            id
        });
        let Some((_, counts)) = self.entries.get_mut(&id) else { return };
        counts.add(node, pods);
        if counts.is_empty() {
            self.ids.remove(key);
            self.entries.remove(&id);
            for file in files() {
                if self.by_label.get_mut(&file).is_some_and(|ids| ids.remove(&id) && ids.is_empty())
                {
                    self.by_label.remove(&file);
                }
            }
        }
    }
}
