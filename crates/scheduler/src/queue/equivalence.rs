//! Groups the unschedulable pods into equivalence classes: pods that any event helps alike.
//!
//! If 1,000 replicas are waiting, the queue asks the plugins about each event once, not 1,000
//! times.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Key, Labels, Name, Pod, PodSpec};

use crate::{framework::name_matters, plugins::PluginSet};

#[derive(Default)]
pub(super) struct EquivalenceClasses(HashMap<Signature, EquivalenceClass>);

pub(super) struct EquivalenceClass {
    /// The first pod that joined, as it was then. The plugins are asked about it in place of all
    /// members.
    pub sample: Arc<Pod>,
    pub members: HashSet<Key>,
}

/// All that `Plugin::is_helped_by` may read of a pod.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    rejecting: PluginSet,
    namespace: Name,
    labels: Labels,
    spec: Arc<PodSpec>,
    /// Set only if the name matters to the plugins. Such a pod is a class by itself.
    name: Option<Name>,
}

impl EquivalenceClasses {
    pub fn iter(&self) -> impl Iterator<Item = &EquivalenceClass> {
        self.0.values()
    }

    pub fn join(&mut self, pod: &Arc<Pod>, rejecting: PluginSet) {
        let new = || EquivalenceClass { sample: pod.clone(), members: HashSet::default() };
        let class = self.0.entry(Signature::new(pod, rejecting)).or_insert_with(new);
        class.members.insert(pod.key.clone());
    }

    /// `pod` and `rejecting` must be the values that the pod joined with.
    pub fn leave(&mut self, pod: &Pod, rejecting: PluginSet) {
        let signature = Signature::new(pod, rejecting);
        let Some(EquivalenceClass { members, .. }) = self.0.get_mut(&signature) else { return };
        if members.remove(&pod.key) && members.is_empty() {
            self.0.remove(&signature);
        }
    }
}

impl Signature {
    fn new(pod: &Pod, rejecting: PluginSet) -> Self {
        Self {
            rejecting,
            namespace: pod.key.namespace.clone(),
            labels: pod.labels.clone(),
            spec: pod.spec.clone(),
            name: name_matters(pod).then(|| pod.key.name.clone()),
        }
    }
}
