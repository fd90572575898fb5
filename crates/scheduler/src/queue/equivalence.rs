//! The parked pods in crowds that an event helps alike, so that it is judged once for each.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Key, Labels, Name, Pod, PodSpec};

use crate::{framework::name_matters, plugins::PluginSet};

#[derive(Default)]
pub(super) struct EquivalenceClasses(HashMap<Signature, EquivalenceClass>);

pub(super) struct EquivalenceClass {
    /// The first to come, as it was then. It speaks for all.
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
    /// Claims can be named after their pod, so a pod with volumes is a crowd by itself.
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

    /// Takes the arguments that `join` did.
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
