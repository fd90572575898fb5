//! DynamicResources' side of the reservation protocol: it allocates a pod's claims, reserves them for
//! the pod, and takes both back if the pod is not bound.
//!
//! The pod is bound only once the watch shows the writes. From then on the cached claims hold the
//! devices, so there is no moment at which they look free.

use std::{sync::Arc, time::Duration};

use const_fnv1a_hash::fnv1a_hash_str_128;
use lodesman_objects::{
    Key, Kind, Name, ObjectRef, Pod,
    devices::{AllocatedDevice, Allocation, Consumer, DeviceId, DeviceObject, ResourceClaim},
};
use serde_json::Value;

use super::{
    claims::{claim_keys, consumer, is_reserved, is_same, reaches},
    patches,
};
use crate::{
    cache::{Cache, ClaimChange},
    framework::{Readiness, Reservation, Undo, Verb, Write},
};

/// How long a pod waits for the watch to show the writes to its claims.
const WATCH_TIME: Duration = Duration::from_mins(1);

pub(super) struct DeviceReservation {
    pod: Key,
    consumer: Consumer,
    node: Name,
    claims: Vec<ClaimUse>,
    binding_timeout: Duration,
}

/// A claim as it was when the node was chosen.
pub(super) struct ClaimUse {
    claim: Arc<ResourceClaim>,
    /// The devices that we give it, also as JSON. `None` if it has some already.
    allocation: Option<(Arc<Allocation>, Value)>,
}

/// Frees a claim whose devices tie its only pod to nodes on which that pod does not fit. It has no
/// writes of its own: it is abandoned at once, and its undo does the work.
pub(super) struct Deallocation {
    pub pod: Key,
    pub claim: Arc<ResourceClaim>,
}

/// How far one claim has come, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Unseen,
    /// The driver has yet to report a device's binding conditions.
    Preparing,
    Ready,
}

impl ClaimUse {
    pub fn new(claim: Arc<ResourceClaim>, allocation: Option<Allocation>, cache: &Cache) -> Self {
        let allocation = allocation.map(|mut allocation| {
            for (index, device) in allocation.devices.iter_mut().enumerate() {
                device.share = device.share.as_ref().map(|_| share_id(&claim, index));
            }
            let written = patches::allocation_json(&claim, &allocation, &cache.devices);
            (Arc::new(allocation), written)
        });
        Self { claim, allocation }
    }

    /// Whether the claim is one that we create, for the pod's extended resources.
    fn is_new(&self) -> bool {
        self.claim.is_for_extended_resources && self.claim.version.is_none()
    }
}

impl DeviceReservation {
    /// Notes the allocations in the cache, where the filter sees them for later pods.
    pub fn new(
        pod: &Pod,
        node: Name,
        claims: Vec<ClaimUse>,
        binding_timeout: Duration,
        cache: &mut Cache,
    ) -> Self {
        for ClaimUse { claim, allocation } in &claims {
            let mut change = ClaimChange::Joining;
            if let Some((allocation, _)) = allocation {
                cache.devices.assume(&claim.key, allocation.clone());
                change = ClaimChange::Allocating;
            }
            cache.claims_in_flight.set(&claim.key, &pod.key, change);
        }
        Self { pod: pod.key.clone(), consumer: consumer(pod), node, claims, binding_timeout }
    }

    /// An error means that more waiting cannot help.
    fn progress(&self, used: &ClaimUse, cache: &Cache) -> Result<Progress, String> {
        let (key, node) = (&used.claim.key, &self.node);
        let claim = cache.devices.claim(key);
        if claim.is_none() && used.is_new() {
            return Ok(Progress::Unseen);
        }
        let claim = claim.filter(|claim| claim.uid == used.claim.uid || used.is_new());
        let claim = claim.ok_or_else(|| format!("resource claim {key} was deleted"))?;
        let allocation = claim.allocation.as_ref().filter(|_| is_reserved(claim, &self.consumer));
        let Some(allocation) = allocation else { return Ok(Progress::Unseen) };
        let id = cache.id(node).ok_or_else(|| format!("node {node:?} not found"))?;
        if !reaches(allocation, cache.view(id).node()) {
            return Err(format!("resource claim {key} is not available on node {node}"));
        }
        // Another scheduler may have given a device away just before we did. The watch shows claims
        // in the order of their writes, so whoever wrote last sees that here.
        let given = allocation.devices.iter().filter(|_| used.allocation.is_some());
        for device in given.filter(|device| device.share.is_none() && !device.has_admin_access) {
            if let Some(rival) = cache.devices.holders(&device.id).find(|holder| *holder != key) {
                return Err(format!("device {} was given to {rival} meanwhile", path(&device.id)));
            }
        }
        let mut progress = Progress::Ready;
        for AllocatedDevice { id, binding_conditions, failure_conditions, .. } in
            &allocation.devices
        {
            let is_true = |condition: &Name| {
                claim.true_conditions.iter().any(|each| (&each.0, &each.1) == (id, condition))
            };
            if let Some(failure) = failure_conditions.iter().find(|each| is_true(each)) {
                return Err(format!("resource claim {key}: device {} reports {failure}", path(id)));
            }
            if !binding_conditions.iter().all(is_true) {
                progress = Progress::Preparing;
            }
        }
        Ok(progress)
    }

    fn forget(&self, cache: &mut Cache) {
        for ClaimUse { claim, allocation } in &self.claims {
            cache.claims_in_flight.remove(&claim.key, &self.pod);
            if allocation.is_some() {
                cache.devices.forget(&claim.key);
            }
        }
    }

    fn is_cached(&self, used: &ClaimUse, cache: &Cache) -> bool {
        cache.devices.claim(&used.claim.key).is_some_and(|it| is_reserved(it, &self.consumer))
    }
}

impl Reservation for DeviceReservation {
    fn writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        for used @ ClaimUse { claim, allocation } in &self.claims {
            match allocation {
                None if is_reserved(claim, &self.consumer) => {}
                None => writes.push(patches::join(claim, &self.consumer)),
                Some((_, allocation)) => {
                    let mut write = patches::allocate(claim, allocation, &self.consumer);
                    if !claim.is_protected {
                        let prepare =
                            if used.is_new() { patches::create } else { patches::protect };
                        writes.push(prepare(claim));
                        write.verb = Verb::PatchAgain;
                    }
                    writes.push(write);
                }
            }
        }
        writes
    }

    fn ready(&self, cache: &Cache) -> Readiness {
        let least = self.claims.iter().try_fold(Progress::Ready, |least, used| {
            self.progress(used, cache).map(|progress| progress.min(least))
        });
        let (timeout, timeout_message) = match least {
            Ok(Progress::Ready) => return Readiness::Ready,
            Ok(Progress::Preparing) => (self.binding_timeout, "device binding timeout"),
            Ok(Progress::Unseen) => {
                (WATCH_TIME, "the pod's resource claims do not show its writes")
            }
            Err(cause) => return Readiness::Failed(cause),
        };
        let claims = self.claims.iter().map(|used| (Kind::ResourceClaim, used.claim.key.clone()));
        let objects = claims.chain([(Kind::Node, Key::new("", self.node.clone()))]);
        let objects = objects.map(|(kind, key)| ObjectRef::new(kind, key)).collect();
        Readiness::Waiting { objects, timeout, timeout_message }
    }

    fn abandon(&self, is_bound: bool, cache: &mut Cache) -> Vec<Undo> {
        if is_bound {
            // Someone else may have bound the pod before the watch showed our writes. They stay, since
            // the pod may be using the devices, but we must hold those until the watch has caught up.
            let unseen = self.claims.iter().filter(|used| !self.is_cached(used, cache));
            return unseen.map(|used| patches::undo(&used.claim.key, |_| None)).collect();
        }
        let leave = |ClaimUse { claim, .. }: &ClaimUse| {
            cache.claims_in_flight.set(&claim.key, &self.pod, ClaimChange::Leaving);
            patches::leave(&claim.key, &self.consumer)
        };
        self.claims.iter().map(leave).collect()
    }

    fn release(self: Box<Self>, cache: &mut Cache) -> bool {
        let is_leaving = |used: &ClaimUse| {
            let mut changes = cache.claims_in_flight.of(&used.claim.key).iter();
            changes.any(|(pod, change)| *pod == self.pod && *change == ClaimChange::Leaving)
        };
        let frees = self.claims.iter().any(|used| is_leaving(used) || !self.is_cached(used, cache));
        self.forget(cache);
        frees
    }

    fn simulate(self: Box<Self>, cache: &mut Cache) {
        self.forget(cache);
        for ClaimUse { claim, allocation } in self.claims {
            let mut claim = Arc::unwrap_or_clone(claim);
            if let Some((allocation, _)) = allocation {
                (claim.allocation, claim.is_protected) = (Some(allocation), true);
            }
            if !is_reserved(&claim, &self.consumer) {
                let others = claim.reserved_for.into_iter();
                claim.reserved_for = others.chain([self.consumer.clone()]).collect();
            }
            cache.devices.put(DeviceObject::Claim(Arc::new(claim)));
        }
    }
}

impl Reservation for Deallocation {
    fn writes(&self) -> Vec<Write> {
        Vec::new()
    }

    fn ready(&self, _: &Cache) -> Readiness {
        Readiness::Ready
    }

    fn abandon(&self, _: bool, cache: &mut Cache) -> Vec<Undo> {
        cache.claims_in_flight.set(&self.claim.key, &self.pod, ClaimChange::Leaving);
        vec![patches::deallocate(&self.claim)]
    }

    /// If the claim is still allocated, another try would only fail in the same way at once.
    fn release(self: Box<Self>, cache: &mut Cache) -> bool {
        cache.claims_in_flight.remove(&self.claim.key, &self.pod);
        cache.devices.claim(&self.claim.key).is_none_or(|claim| claim.version != self.claim.version)
    }

    fn simulate(self: Box<Self>, cache: &mut Cache) {
        cache.claims_in_flight.remove(&self.claim.key, &self.pod);
        let claim = Arc::unwrap_or_clone(self.claim);
        let claim = ResourceClaim { allocation: None, reserved_for: [].into(), ..claim };
        cache.devices.put(DeviceObject::Claim(Arc::new(claim)));
    }
}

/// The pod's claims as Kubernetes' claim controller leaves them once the pod is gone.
pub(crate) fn claims_without(pod: &Pod, cache: &Cache) -> Vec<ResourceClaim> {
    let gone = consumer(pod);
    let claims = claim_keys(pod).filter_map(|key| cache.devices.claim(&key));
    let claims = claims.chain(cache.devices.extended_claims(&pod.key));
    let without = |claim: &Arc<ResourceClaim>| {
        let others = claim.reserved_for.iter().filter(|entry| !is_same(entry, &gone));
        let reserved_for: Box<[_]> = others.cloned().collect();
        let keeps_devices = !reserved_for.is_empty() || !claim.is_protected;
        let allocation = claim.allocation.clone().filter(|_| keeps_devices);
        ResourceClaim { reserved_for, allocation, ..ResourceClaim::clone(claim) }
    };
    claims.filter(|claim| is_reserved(claim, &gone)).map(without).collect()
}

fn path(DeviceId { driver, pool, device }: &DeviceId) -> String {
    format!("{driver}/{pool}/{device}")
}

/// A UUID that differs for each share, and for each time that the claim is allocated.
fn share_id(claim: &ResourceClaim, index: usize) -> Name {
    let seed = format!("{index} {:?} {:?} {}", claim.version, claim.uid, claim.key);
    let hex = format!("{:032x}", fnv1a_hash_str_128(&seed));
    let parts = (&hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
    format!("{}-{}-8{}-8{}-{}", parts.0, parts.1, parts.2, parts.3, parts.4).into()
}
