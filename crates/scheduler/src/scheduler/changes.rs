//! Applies each change in the cluster to the cache and the queue, and wakes the pods that it may
//! help.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Change, Key, Kind, Labels, Life, Name, Object, ObjectRef, Pod, nearest};

use super::Scheduler;
use crate::{
    framework::Event,
    queue::{Entry, QueueState},
};

/// How many other schedulers' names are remembered. Users choose them, so there must be a limit.
const FOREIGN_NAME_LIMIT: usize = 1024;

/// A pending pod whose `schedulerName` is close to a profile's name, and so is probably a typo.
#[derive(Debug, PartialEq)]
pub struct MisspeltScheduler {
    pub pod: Key,
    pub scheduler_name: Name,
    pub nearest: Name,
}

impl Scheduler {
    /// Takes in one change from a watch or a file.
    pub fn apply(&mut self, change: Change, now: Duration) {
        self.reservations.observe(&change);
        let regroups = match change {
            Change::Put(object) => self.put(object, now),
            Change::Delete(reference) => self.delete(reference, now),
        };
        if regroups {
            self.notify(&Event::Grouping, now);
        }
    }

    /// The misspelt names that were seen since the last call. Each name is returned only once.
    pub fn take_misspellings(&mut self) -> Vec<MisspeltScheduler> {
        std::mem::take(&mut self.misspellings)
    }

    /// Returns whether the change is an [`Event::Grouping`], as does `delete`.
    fn put(&mut self, object: Object, now: Duration) -> bool {
        let cache = &mut self.cache;
        match object {
            Object::Pod(pod) => self.put_pod(pod, now),
            Object::Node(node) => {
                let former = cache.put_node(node.clone());
                if former.as_ref() != Some(&node) {
                    self.notify(&Event::Node(former.as_deref(), Some(&node)), now);
                }
            }
            Object::Storage(object) => {
                let former = cache.storage.put(object.clone());
                if former.as_ref() != Some(&object) {
                    self.notify(&Event::Storage(former.as_ref(), Some(&object)), now);
                }
            }
            Object::Device(object) => self.put_device_object(object, now),
            Object::Namespace(namespace) => {
                let former =
                    cache.namespaces.insert(namespace.key.name.clone(), namespace.labels.clone());
                return former.as_ref() != Some(&namespace.labels);
            }
            Object::Service(service) => {
                return cache.owners.set_service(&service.key, service.selector.clone());
            }
            Object::PodOwner(kind, owner) => {
                return cache.owners.set_controller(
                    kind,
                    owner.key.clone(),
                    Some(owner.selector.clone()),
                );
            }
            Object::DisruptionBudget(budget) => {
                cache
                    .budgets
                    .entry(budget.key.namespace.clone())
                    .or_default()
                    .insert(budget.key.name.clone(), budget);
            }
            _ => {}
        }
        false
    }

    fn delete(&mut self, ObjectRef { kind, key }: ObjectRef, now: Duration) -> bool {
        let cache = &mut self.cache;
        match kind {
            Kind::Pod => self.delete_pod(&key, now),
            Kind::Node if cache.remove_node(&key.name) => {
                self.notify(&Event::Node(None, None), now)
            }
            Kind::ResourceClaim
            | Kind::DeviceClass
            | Kind::ResourceSlice
            | Kind::DeviceTaintRule => self.delete_device_object(kind, &key, now),
            Kind::Namespace => {
                cache.budgets.remove(&key.name);
                return cache.namespaces.remove(&key.name).is_some();
            }
            Kind::Service => return cache.owners.set_service(&key, Labels::default()),
            Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController => {
                return cache.owners.set_controller(kind, key, None);
            }
            Kind::PodDisruptionBudget => {
                _ = cache.budgets.get_mut(&key.namespace).map(|budgets| budgets.remove(&key.name))
            }
            _ => {
                if let Some(former) = cache.storage.remove(kind, &key) {
                    self.notify(&Event::Storage(Some(&former), None), now);
                }
            }
        }
        false
    }

    fn put_pod(&mut self, pod: Arc<Pod>, now: Duration) {
        let is_over = pod.life == Life::Finished || pod.life != Life::Active && pod.node.is_none();
        if is_over || self.pod(&pod.key).is_some_and(|known| known.uid != pod.uid) {
            self.delete_pod(&pod.key, now);
        }
        if is_over {
            return;
        }
        match pod.node {
            Some(_) => self.put_bound(pod, now),
            None => self.put_pending(pod, now),
        }
    }

    fn put_bound(&mut self, pod: Arc<Pod>, now: Duration) {
        self.foreign.remove(&pod.key);
        self.nominate(&pod.key, None, now);
        self.release(&pod.key, true, now);
        let was_assumed =
            self.dequeue(&pod.key).is_some_and(|entry| entry.state == QueueState::InFlight);
        let mut former = self.cache.remove_pod(&pod.key);
        self.cache.add_pod(pod.clone());
        // Someone else has bound the pod to another node than we assumed, so ours has room again.
        if let Some(former) = former.take_if(|former| former.node != pod.node) {
            self.notify(&Event::Pod(Some(&former), None), now);
        }
        // No event is raised when a pod is assumed, so waiting pods learn of its arrival only now.
        let is_new = former.is_none() || was_assumed;
        let former = former.filter(|former| differs(former, &pod));
        if is_new || former.is_some() {
            self.notify(&Event::Pod(former.as_deref(), Some(&pod)), now);
        }
    }

    pub(super) fn put_pending(&mut self, pod: Arc<Pod>, now: Duration) {
        let (key, nominated) = (pod.key.clone(), pod.nominated_node.clone());
        let Some(profile) = self.profile_of(&pod) else { return self.note_foreign(&pod) };
        let is_gated = self.profiles[profile].pre_enqueue(&pod, &self.cache).is_some();
        let Some(entry) = self.queue.get_mut(&key) else {
            // A cluster never unbinds a pod, but an edited file can, so we drop any bound version
            // first.
            self.delete_pod(&key, now);
            self.claimants.add(&pod);
            self.queue.add(pod, profile, is_gated);
            return self.nominate(&key, nominated, now);
        };
        let (former, state) = (std::mem::replace(&mut entry.pod, pod.clone()), entry.state);
        self.claimants.remove(&former);
        self.claimants.add(&pod);
        if state == QueueState::InFlight {
            return;
        }
        // The watch may not show our nomination yet, so we keep ours unless the pod's own field has
        // changed.
        let nominated =
            if former.nominated_node == nominated { entry.nominated.clone() } else { nominated };
        self.nominate(&key, nominated, now);
        if state == QueueState::Gated && !is_gated {
            self.queue.move_to(&key, QueueState::Active, now);
        } else if differs(&former, &pod) {
            self.queue.wake(&key, now);
        }
    }

    fn delete_pod(&mut self, key: &Key, now: Duration) {
        self.foreign.remove(key);
        self.nominate(key, None, now);
        if self.dequeue(key).is_some() {
            self.forget(key, now);
        } else if let Some(pod) = self.cache.remove_pod(key) {
            self.notify(&Event::Pod(Some(&pod), None), now);
        }
    }

    pub(super) fn dequeue(&mut self, key: &Key) -> Option<Entry> {
        self.queue.remove(key).inspect(|entry| self.claimants.remove(&entry.pod))
    }

    fn note_foreign(&mut self, pod: &Arc<Pod>) {
        self.foreign.insert(pod.key.clone(), pod.clone());
        let name = &pod.spec.scheduler_name;
        if self.foreign_names.len() >= FOREIGN_NAME_LIMIT
            || !self.foreign_names.insert(name.clone())
        {
            return;
        }
        // A pod that asks for `default-scheduler` means the cluster's own, however close a
        // profile's name is.
        let meant =
            nearest(name, self.profiles[..self.serving].iter().map(|profile| &*profile.name))
                .filter(|_| &**name != "default-scheduler");
        self.misspellings.extend(meant.map(|meant| MisspeltScheduler {
            pod: pod.key.clone(),
            scheduler_name: name.clone(),
            nearest: meant.into(),
        }));
    }
}

/// Whether the pod has changed in a way that plugins can see. Most updates change only its status.
fn differs(former: &Pod, pod: &Pod) -> bool {
    (&former.labels, former.life, &former.spec) != (&pod.labels, pod.life, &pod.spec)
        || former.generated_claims != pod.generated_claims
}
