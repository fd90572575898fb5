//! The parked pods in crowds that an event helps alike, so that it is judged once for each.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Key, Labels, Name, Pod, PodSpec};

use crate::profile::PluginSet;

#[derive(Default)]
pub(super) struct Crowds(HashMap<Likeness, Crowd>);

pub(super) struct Crowd {
    /// The first to come, as it was then. It speaks for all.
    pub sample: Arc<Pod>,
    pub members: HashSet<Key>,
}

/// All that `Plugin::is_helped_by` may read of a pod.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    rejecting: PluginSet,
    namespace: Name,
    labels: Labels,
    spec: Arc<PodSpec>,
    /// Claims can be named after their pod, so a pod with volumes is a crowd by itself.
    name: Option<Name>,
}

impl Crowds {
    pub fn iter(&self) -> impl Iterator<Item = &Crowd> {
        self.0.values()
    }

    pub fn join(&mut self, pod: &Arc<Pod>, rejecting: PluginSet) {
        let new = || Crowd { sample: pod.clone(), members: HashSet::default() };
        let crowd = self.0.entry(Likeness::new(pod, rejecting)).or_insert_with(new);
        crowd.members.insert(pod.key.clone());
    }

    /// Takes the arguments that `join` did.
    pub fn leave(&mut self, pod: &Pod, rejecting: PluginSet) {
        let likeness = Likeness::new(pod, rejecting);
        let Some(Crowd { members, .. }) = self.0.get_mut(&likeness) else { return };
        if members.remove(&pod.key) && members.is_empty() {
            self.0.remove(&likeness);
        }
    }
}

impl Likeness {
    fn new(pod: &Pod, rejecting: PluginSet) -> Self {
        Self {
            rejecting,
            namespace: pod.key.namespace.clone(),
            labels: pod.labels.clone(),
            spec: pod.spec.clone(),
            name: (!pod.spec.volumes.is_empty()).then(|| pod.key.name.clone()),
        }
    }
}
