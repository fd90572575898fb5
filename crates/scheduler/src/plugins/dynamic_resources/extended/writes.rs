//! Names the claim for extended resources in its pod's status, and removes both if the pod is not
//! bound.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use lodesman_objects::{Key, Kind, Name, ObjectRef, Pod, devices::ResourceClaim};
use serde_json::{Value, json};

use crate::{
    cache::{Cache, ClaimChange},
    framework::{Readiness, Reservation, Undo, Verb, Write},
    plugins::dynamic_resources::{
        patches::{claim_path, undo},
        reservation::DeviceReservation,
    },
};

const CLAIM_NAME: &str = "/status/extendedResourceClaimStatus/resourceClaimName";

pub(super) struct ExtendedReservation {
    /// Creates and allocates the claim, along with the pod's others.
    devices: DeviceReservation,
    pod: Key,
    uid: Option<Name>,
    claim: Key,
    mappings: Value,
}

/// Deletes a claim that an earlier attempt left behind. It has no writes of its own: it is abandoned
/// at once, and its undos do the work.
pub(super) struct Removal {
    pub pod: Key,
    pub claim: Key,
}

impl ExtendedReservation {
    pub fn new(devices: DeviceReservation, pod: &Pod, claim: &Key, mappings: Value) -> Self {
        Self { devices, pod: pod.key.clone(), uid: pod.uid.clone(), claim: claim.clone(), mappings }
    }
}

impl Reservation for ExtendedReservation {
    /// The pod is written last and undone first, so that it never names a claim that is not there to
    /// be found after a crash.
    fn writes(&self) -> Vec<Write> {
        let status =
            json!({"resourceClaimName": self.claim.name, "requestMappings": self.mappings});
        let write = set_status(&self.pod, json!({"uid": self.uid}), status);
        let mut writes = self.devices.writes();
        writes.push(Write { verb: Verb::PatchGated("DRAExtendedResource"), ..write });
        writes
    }

    fn ready(&self, cache: &Cache) -> Readiness {
        self.devices.ready(cache)
    }

    fn abandon(&self, is_bound: bool, cache: &mut Cache) -> Vec<Undo> {
        let mut undos = self.devices.abandon(is_bound, cache);
        if !is_bound {
            undos.retain(|each| each.object.key != self.claim);
            undos.extend(removal(&self.pod, &self.claim));
        }
        undos
    }

    fn release(self: Box<Self>, cache: &mut Cache) -> bool {
        Box::new(self.devices).release(cache)
    }

    fn simulate(self: Box<Self>, cache: &mut Cache) {
        Box::new(self.devices).simulate(cache);
    }
}

impl Reservation for Removal {
    fn writes(&self) -> Vec<Write> {
        Vec::new()
    }

    fn ready(&self, _: &Cache) -> Readiness {
        Readiness::Ready
    }

    fn abandon(&self, _: bool, cache: &mut Cache) -> Vec<Undo> {
        cache.claims_in_flight.set(&self.claim, &self.pod, ClaimChange::Leaving);
        removal(&self.pod, &self.claim).into()
    }

    /// If the claim is still there, another try would only fail in the same way at once.
    fn release(self: Box<Self>, cache: &mut Cache) -> bool {
        cache.claims_in_flight.remove(&self.claim, &self.pod);
        cache.devices.claim(&self.claim).is_none()
    }

    fn simulate(self: Box<Self>, cache: &mut Cache) {
        cache.claims_in_flight.remove(&self.claim, &self.pod);
        cache.devices.delete(Kind::ResourceClaim, &self.claim);
    }
}

/// Clears the pod's status, takes the finalizer off the claim, and deletes that. The pod is read
/// first, and if it turns out to be bound with this claim, all is left as it is.
fn removal(pod: &Key, claim: &Key) -> [Undo; 3] {
    let is_in_use = Arc::new(AtomicBool::new(false));
    let clear = {
        let (pod, name, is_in_use) = (pod.clone(), claim.name.clone(), is_in_use.clone());
        move |stored: &Value| {
            stored.pointer(CLAIM_NAME).filter(|named| **named == *name)?;
            let is_bound = stored["spec"]["nodeName"].is_string();
            is_in_use.store(is_bound, Relaxed);
            (!is_bound).then(|| set_status(&pod, version_of(stored), Value::Null))
        }
    };
    let unprotect = {
        let (path, is_in_use) = (claim_path(claim), is_in_use.clone());
        move |stored: &Value| {
            let finalizers = stored["metadata"]["finalizers"].as_array()?;
            finalizers.iter().find(|each| *each == ResourceClaim::FINALIZER)?;
            let mut metadata = version_of(stored);
            metadata["$deleteFromPrimitiveList/finalizers"] = json!([ResourceClaim::FINALIZER]);
            let (path, patch) = (path.clone(), json!({"metadata": metadata}));
            let write = Write { verb: Verb::Patch, path, patch, proof: "/metadata/finalizers" };
            (!is_in_use.load(Relaxed)).then_some(write)
        }
    };
    let path = claim_path(claim);
    let delete = move |stored: &Value| {
        let (path, patch) = (path.clone(), json!({"preconditions": version_of(stored)}));
        (!is_in_use.load(Relaxed)).then_some(Write { verb: Verb::Delete, path, patch, proof: "" })
    };
    let object = ObjectRef::new(Kind::Pod, pod.clone());
    let clear = Undo { object, path: pod_path(pod), correction: Arc::new(clear) };
    [clear, undo(claim, unprotect), undo(claim, delete)]
}

fn set_status(pod: &Key, metadata: Value, status: Value) -> Write {
    let mut patch = json!({"status": {}});
    (patch["metadata"], patch["status"]["extendedResourceClaimStatus"]) = (metadata, status);
    Write { verb: Verb::Patch, path: pod_path(pod) + "/status", patch, proof: CLAIM_NAME }
}

fn pod_path(Key { namespace, name }: &Key) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn version_of(stored: &Value) -> Value {
    json!({"resourceVersion": stored["metadata"]["resourceVersion"]})
}
