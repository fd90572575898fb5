//! A cluster's objects at one moment, from which a scheduler can be built any number of times.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::anyhow;
use lodesman_objects::{Change, Key, Kind, Life, Node, Object, Pod, nearest};
use lodesman_scheduler::{Scheduler, plan::Plan};

/// The objects that a scheduler would be watching.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Oldest first, which is the order in which a scheduler would have queued them.
    pub pods: Vec<Arc<Pod>>,
    pub others: Vec<Object>,
}

impl Snapshot {
    /// Builds a scheduler that knows all the objects. `seed` breaks ties between nodes.
    pub fn scheduler(&self, plan: &Plan, seed: u64) -> Scheduler {
        let mut scheduler = Scheduler::new(plan, seed);
        let (bound, pending): (Vec<_>, Vec<_>) =
            self.pods.iter().cloned().partition(|pod| pod.node.is_some());
        let pods = bound.into_iter().chain(pending).map(Object::Pod);
        for object in self.others.iter().cloned().chain(pods) {
            scheduler.apply(Change::Put(object), Duration::ZERO);
        }
        scheduler
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.others.iter().filter_map(|object| match object {
            Object::Node(node) => Some(node),
            _ => None,
        })
    }

    pub fn pending(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.node.is_none() && pod.life == Life::Active)
    }

    /// Looks up a pod. If there is none, the error suggests a pod with a similar name.
    pub fn find_pod(&self, key: &Key) -> anyhow::Result<Arc<Pod>> {
        let keys = || self.pods.iter().map(|pod| &pod.key);
        self.pods.iter().find(|pod| pod.key == *key).cloned().ok_or_else(|| {
            let name = nearest(&key.name, keys().map(|each| &*each.name));
            let namesakes = keys().filter(|each| Some(&*each.name) == name);
            let meant = (namesakes.min_by_key(|each| each.namespace != key.namespace))
                .or_else(|| keys().find(|each| each.name.starts_with(&*key.name)));
            let advice = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            anyhow!("there is no pod {key}{advice}")
        })
    }

    /// Keeps the last version of each object. There may be several, because a watch can report a
    /// change while other kinds are still being listed.
    pub fn new(changes: Vec<Change>) -> Self {
        let (mut snapshot, mut seen) = (Self::default(), HashSet::new());
        for change in changes.into_iter().rev() {
            match change {
                Change::Delete(reference) => _ = seen.insert(reference),
                Change::Put(object) if !seen.insert(object.reference()) => {}
                Change::Put(Object::Pod(pod)) => snapshot.pods.push(pod),
                Change::Put(object) => snapshot.others.push(object),
            }
        }
        snapshot.others.reverse();
        snapshot.pods.reverse();
        snapshot.pods.sort_by_key(|pod| (pod.created.is_none(), pod.created));
        snapshot
    }
}

/// The message for a pod whose `schedulerName` matches no profile of `plan`.
pub fn no_profile(pod: &Pod, plan: &Plan) -> String {
    let name = &pod.spec.scheduler_name;
    let names: Vec<_> = plan.profiles.iter().map(|profile| &*profile.name).collect();
    let advice = match nearest(name, names.iter().copied()) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("the configuration has {}", names.join(", ")),
    };
    format!("no profile has the scheduler name {name:?}; {advice}")
}

/// Whether the pod comes and goes with its node: it is a DaemonSet's, or a static pod.
pub(crate) fn belongs_to_node(pod: &Pod) -> bool {
    matches!(pod.owner, Some((Kind::DaemonSet | Kind::Node, _)))
}
