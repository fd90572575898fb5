//! What the scheduler does for devices outside a scheduling cycle: it follows the changes to claims,
//! classes and slices, wakes the pods that they may help, and explains an allocation.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Change, Key, Kind, Name, Object, Pod, devices::DeviceObject};

use super::Scheduler;
use crate::{
    cycle::Cycle,
    framework::{DeviceFindings, Event},
    plugins::{
        PluginId,
        dynamic_resources::{claim_keys, claims_without},
    },
    queue::QueueState,
};

/// The queued pods, by the claims that they name.
#[derive(Default)]
pub(super) struct Claimants(HashMap<Key, HashSet<Key>>);

impl Claimants {
    pub fn add(&mut self, pod: &Pod) {
        for claim in claim_keys(pod) {
            self.0.entry(claim).or_default().insert(pod.key.clone());
        }
    }

    pub fn remove(&mut self, pod: &Pod) {
        for claim in claim_keys(pod) {
            if self.0.get_mut(&claim).is_some_and(|pods| pods.remove(&pod.key) && pods.is_empty()) {
                self.0.remove(&claim);
            }
        }
    }

    /// In the order of their names, so that a simulation gives the same answer each time.
    fn of(&self, claim: &Key) -> Vec<Key> {
        let mut pods: Vec<_> = self.0.get(claim).into_iter().flatten().cloned().collect();
        pods.sort_unstable();
        pods
    }
}

impl Scheduler {
    /// Says that the cache has no full picture of the devices, because their API is not served or
    /// may not be used. Pods with claims are then held, with `cause` in their message, and all other
    /// pods are scheduled as usual. `None` ends that.
    pub fn set_devices_unavailable(&mut self, cause: Option<&str>, now: Duration) {
        if self.cache.devices_unavailable.as_deref() != cause {
            self.cache.devices_unavailable = cause.map(Name::from);
            self.queue.keys().iter().for_each(|pod| self.review_claimant(pod, now));
        }
    }

    /// For each node, the devices that the pod would get there, or why it gets none. It is empty for
    /// a pod that needs no devices, or that is rejected before any node is asked.
    pub fn explain_devices(&self, pod: &Pod) -> Vec<(Name, DeviceFindings)> {
        let Some(profile) = self.profile_of(pod) else { return Vec::new() };
        let cycle = Cycle::new(&self.profiles[profile], pod, &self.cache);
        let findings = self.cache.nodes().iter().filter_map(|state| {
            let found = cycle.filters.iter().find_map(|(_, filter)| filter.devices(&state.node))?;
            Some((state.node.key.name.clone(), found))
        });
        findings.collect()
    }

    pub(super) fn put_device_object(&mut self, object: DeviceObject, now: Duration) {
        let former = self.cache.devices.put(object.clone());
        if former.as_ref() != Some(&object) {
            self.device_object_changed(former.as_ref(), Some(&object), now);
        }
    }

    pub(super) fn delete_device_object(&mut self, kind: Kind, key: &Key, now: Duration) {
        if let Some(former) = self.cache.devices.delete(kind, key) {
            self.device_object_changed(Some(&former), None, now);
        }
    }

    /// Does what Kubernetes' claim controller does once a pod is gone, for a simulation.
    pub(super) fn simulate_leaving_claims(&mut self, pod: &Pod, now: Duration) {
        for claim in claims_without(pod, &self.cache) {
            self.apply(Change::Put(Object::Device(DeviceObject::Claim(Arc::new(claim)))), now);
        }
    }

    fn device_object_changed(
        &mut self,
        former: Option<&DeviceObject>,
        object: Option<&DeviceObject>,
        now: Duration,
    ) {
        if let Some(DeviceObject::Claim(claim)) = object.or(former) {
            self.release_undone(now);
            self.claimants.of(&claim.key).iter().for_each(|pod| self.review_claimant(pod, now));
        }
        self.notify(&Event::Device(former, object), now);
    }

    /// Gives a pod that waits for its claims, or was rejected because of them, another chance.
    fn review_claimant(&mut self, key: &Key, now: Duration) {
        let Some(entry) = self.queue.get(key) else { return };
        if entry.state != QueueState::Gated {
            if entry.rejecting.contains(PluginId::DynamicResources) {
                self.queue.wake(key, now);
            }
        } else if self.profiles[entry.profile].pre_enqueue(&entry.pod, &self.cache).is_none() {
            self.queue.move_to(key, QueueState::Active, now);
        }
    }
}
