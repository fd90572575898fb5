//! Keeps the reservations of assumed pods, and knows when to ask a waiting pod's whether they are
//! ready. It does not know what is reserved: see `framework::reservation` for the protocol.

use std::{collections::BTreeSet, time::Duration};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Change, Key, Name, ObjectRef};

use crate::{
    cache::Cache,
    framework::{Readiness, Reservation},
    plugins::PluginId,
};

#[derive(Default)]
pub(crate) struct Reservations {
    by_pod: HashMap<Key, Reserved>,
    /// The pods whose writes are made, and that are not ready yet.
    waits: HashMap<Key, Wait>,
    /// The same pods, by the objects that they wait for.
    by_object: HashMap<ObjectRef, HashSet<Key>>,
    /// The same pods, by [`Wait::next_check`].
    checks: BTreeSet<(Duration, Key)>,
}

/// All that is reserved for one pod.
pub(crate) struct Reserved {
    pub node: Name,
    /// The time of the scheduling cycle that chose the node.
    pub made: Duration,
    pub by_plugin: ByPlugin,
    /// Its writes have not been reported as over, so they may still land.
    pub is_writing: bool,
}

/// A pod's reservations, in the order in which they were made.
pub(crate) type ByPlugin = Vec<(PluginId, Box<dyn Reservation>)>;

struct Wait {
    /// When the writes ended. Timeouts count from here.
    since: Duration,
    /// The nearest timeout, or zero if the pod is to be checked at once.
    next_check: Duration,
    objects: Vec<ObjectRef>,
}

/// The message for a pod that a plugin's write, or the wait after it, has failed. The words are
/// kube-scheduler's.
pub fn pre_bind_failure(plugin: PluginId, cause: &str) -> String {
    format!("running PreBind plugin \"{plugin}\": {cause}")
}

impl Reservations {
    pub fn of(&self, pod: &Key) -> Option<&Reserved> {
        self.by_pod.get(pod)
    }

    /// Whether the pod's writes are made, and its reservations are not ready yet.
    pub fn is_waiting(&self, pod: &Key) -> bool {
        self.waits.contains_key(pod)
    }

    pub fn add(&mut self, pod: &Key, reserved: Reserved) {
        self.by_pod.insert(pod.clone(), reserved);
    }

    /// Returns the pod's reservations, which the caller must end.
    pub fn remove(&mut self, pod: &Key) -> ByPlugin {
        self.stop_waiting(pod);
        self.by_pod.remove(pod).map(|reserved| reserved.by_plugin).unwrap_or_default()
    }

    /// Has the pod checked at once, with its timeouts counting from `since`.
    pub fn start_waiting(&mut self, pod: &Key, since: Duration) {
        self.by_pod.get_mut(pod).into_iter().for_each(|reserved| reserved.is_writing = false);
        self.stop_waiting(pod);
        self.wait(pod, Wait { since, next_check: Duration::ZERO, objects: Vec::new() });
    }

    /// Has the pods that wait for the changed object checked again.
    pub fn observe(&mut self, change: &Change) {
        if self.by_object.is_empty() {
            return;
        }
        let pods = match change {
            Change::Put(object) => self.by_object.remove(&object.reference()),
            Change::Delete(reference) => self.by_object.remove(reference),
        };
        for pod in pods.into_iter().flatten() {
            if let Some(since) = self.stop_waiting(&pod) {
                self.start_waiting(&pod, since);
            }
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.checks.first().map(|(due, _)| *due)
    }

    /// The next pod whose wait is over, with the reason if it has failed. Its reservations stay
    /// until they are removed.
    pub fn next_finished(&mut self, cache: &Cache, now: Duration) -> Option<(Key, Option<String>)> {
        while self.next_due()? <= now {
            let (_, pod) = self.checks.pop_first()?;
            let Some((since, reserved)) = self.stop_waiting(&pod).zip(self.of(&pod)) else {
                continue;
            };
            match reserved.check(cache, since, now) {
                Ok(Some(wait)) => self.wait(&pod, wait),
                Ok(None) => return Some((pod, None)),
                Err(failure) => return Some((pod, Some(failure))),
            }
        }
        None
    }

    fn wait(&mut self, pod: &Key, wait: Wait) {
        for object in &wait.objects {
            self.by_object.entry(object.clone()).or_default().insert(pod.clone());
        }
        self.checks.insert((wait.next_check, pod.clone()));
        self.waits.insert(pod.clone(), wait);
    }

    /// Returns when the wait began, if the pod was waiting.
    fn stop_waiting(&mut self, pod: &Key) -> Option<Duration> {
        let wait = self.waits.remove(pod)?;
        self.checks.remove(&(wait.next_check, pod.clone()));
        for object in &wait.objects {
            if self
                .by_object
                .get_mut(object)
                .is_some_and(|pods| pods.remove(pod) && pods.is_empty())
            {
                self.by_object.remove(object);
            }
        }
        Some(wait.since)
    }
}

impl Reserved {
    /// What the pod still has to wait for, or `None` if all of its reservations are ready.
    fn check(&self, cache: &Cache, since: Duration, now: Duration) -> Result<Option<Wait>, String> {
        let mut wait = None;
        for (plugin, reservation) in &self.by_plugin {
            match reservation.ready(cache) {
                Readiness::Ready => {}
                Readiness::Failed(cause) => return Err(pre_bind_failure(*plugin, &cause)),
                Readiness::Waiting { objects, timeout, timeout_message } => {
                    let deadline = since.saturating_add(timeout);
                    if deadline <= now {
                        return Err(pre_bind_failure(*plugin, timeout_message));
                    }
                    let wait = wait.get_or_insert(Wait {
                        since,
                        next_check: deadline,
                        objects: Vec::new(),
                    });
                    wait.next_check = wait.next_check.min(deadline);
                    wait.objects.extend(objects);
                }
            }
        }
        Ok(wait)
    }
}

#[cfg(test)]
mod tests {
    use lodesman_objects::Kind;

    use super::*;
    use crate::framework::Write;

    /// Is ready once the cache has the namespace of this name, and waits for so many seconds.
    struct AwaitsNamespace(&'static str, u64);

    impl Reservation for AwaitsNamespace {
        fn writes(&self) -> Vec<Write> {
            Vec::new()
        }

        fn ready(&self, cache: &Cache) -> Readiness {
            if cache.namespaces.contains_key(self.0) {
                return Readiness::Ready;
            }
            let (objects, timeout) = (vec![namespace(self.0)], Duration::from_secs(self.1));
            Readiness::Waiting { objects, timeout, timeout_message: self.0 }
        }

        fn release(self: Box<Self>, _: &mut Cache) -> bool {
            false
        }

        fn simulate(self: Box<Self>, _: &mut Cache) {}
    }

    fn namespace(name: &str) -> ObjectRef {
        ObjectRef::new(Kind::Namespace, Key::new("", name))
    }

    /// Returns the pod's failure, if any, and the second at which its wait ended.
    fn wait_with(arriving: &[&str]) -> (Option<String>, u64) {
        let (mut cache, mut reservations) = (Cache::default(), Reservations::default());
        let (pod, mut now) = (Key::new("default", "pod"), Duration::ZERO);
        let by_plugin: ByPlugin = vec![
            (PluginId::VolumeBinding, Box::new(AwaitsNamespace("slow", 9))),
            (PluginId::DynamicResources, Box::new(AwaitsNamespace("quick", 5))),
        ];
        reservations
            .add(&pod, Reserved { node: "node".into(), made: now, by_plugin, is_writing: true });
        reservations.start_waiting(&pod, now);
        let mut arriving = arriving.iter();
        loop {
            if let Some((_, failure)) = reservations.next_finished(&cache, now) {
                assert!(reservations.next_due().is_none() && reservations.by_object.is_empty());
                return (failure, now.as_secs());
            }
            now += Duration::from_secs(1);
            if let Some(&name) = arriving.next() {
                cache.namespaces.insert(name.into(), Default::default());
                // Any kind of change to the object has the pod checked again.
                reservations.observe(&Change::Delete(namespace(name)));
            }
        }
    }

    #[test]
    fn a_pod_waits_for_all_of_its_reservations_and_each_has_its_own_timeout() {
        let failed = |plugin, cause| Some(pre_bind_failure(plugin, cause));
        assert_eq!(wait_with(&["quick", "slow"]), (None, 2));
        assert_eq!(wait_with(&["slow"]), (failed(PluginId::DynamicResources, "quick"), 5));
        assert_eq!(wait_with(&["quick"]), (failed(PluginId::VolumeBinding, "slow"), 9));
    }
}
