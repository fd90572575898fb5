//! The JSON that is written to a ResourceClaim, and the writes that take it back.

use std::sync::Arc;

use lodesman_objects::{
    Key, Kind, Name, ObjectRef,
    devices::{
        AllocatedDevice, Allocation, Alternative, Consumer, DeviceToleration, ResourceClaim,
    },
};
use serde_json::{Map, Value, json};

use crate::{
    cache::Devices,
    framework::{Undo, Verb, Write},
};

const CONSUMERS: &str = "/status/reservedFor";

pub(super) fn claim_path(Key { namespace, name }: &Key) -> String {
    format!("/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims/{name}")
}

/// The API server ignores metadata in a write to the status, so this takes a request of its own.
pub(super) fn protect(claim: &ResourceClaim) -> Write {
    let metadata = json!({
        "uid": claim.uid, "resourceVersion": claim.version,
        "finalizers": [ResourceClaim::FINALIZER],
    });
    let (path, patch) = (claim_path(&claim.key), json!({"metadata": metadata}));
    Write { verb: Verb::Patch, path, patch, proof: "/metadata/finalizers" }
}

/// Creates the claim for a pod's extended resources, whose requests have only a class and a count.
pub(super) fn create(claim: &ResourceClaim) -> Write {
    let requests = claim.spec.requests.iter().flat_map(|request| &request.alternatives);
    let requests = requests.map(|Alternative { name, class, count, .. }| {
        json!({"name": name, "exactly": {"deviceClassName": class, "count": count}})
    });
    let owners = claim.owner.iter().map(|(name, uid)| {
        json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true})
    });
    let patch = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
        "metadata": {
            "name": claim.key.name, "ownerReferences": Value::from_iter(owners),
            "annotations": {ResourceClaim::EXTENDED_RESOURCES: "true"},
            "finalizers": [ResourceClaim::FINALIZER],
        },
        "spec": {"devices": {"requests": Value::from_iter(requests)}},
    });
    let proof = "/metadata/ownerReferences";
    Write { verb: Verb::Create, path: claim_path(&claim.key), patch, proof }
}

/// Gives the claim its devices and its first consumer.
pub(super) fn allocate(claim: &ResourceClaim, allocation: &Value, pod: &Consumer) -> Write {
    let mut write = join(claim, pod);
    write.patch["metadata"]["resourceVersion"] = json!(claim.version);
    write.patch["status"]["allocation"] = allocation.clone();
    write
}

/// Adds a consumer. This names no version, or the pods of a shared claim would all conflict. The
/// API server merges the list, and refuses the entry if the claim has lost its allocation.
pub(super) fn join(claim: &ResourceClaim, pod: &Consumer) -> Write {
    let entry = json!({"resource": pod.resource, "name": pod.name, "uid": pod.uid});
    let patch = json!({"metadata": {"uid": claim.uid}, "status": {"reservedFor": [entry]}});
    Write { verb: Verb::Patch, path: claim_path(&claim.key) + "/status", patch, proof: CONSUMERS }
}

/// Takes the pod out of `reservedFor`. As with Kubernetes' claim controller, the last consumer takes
/// the allocation with it, unless the missing finalizer shows that no scheduler made that.
pub(super) fn leave(claim: &Key, pod: &Consumer) -> Undo {
    let (path, uid) = (claim_path(claim), pod.uid.clone());
    undo(claim, move |stored| {
        let consumers = stored.pointer(CONSUMERS)?.as_array()?;
        consumers.iter().find(|each| each["uid"] == *uid)?;
        let finalizers = stored["metadata"]["finalizers"].as_array();
        let is_protected =
            finalizers.into_iter().flatten().any(|each| each == ResourceClaim::FINALIZER);
        let status = match consumers.len() == 1 && is_protected {
            true => no_allocation(),
            false => json!({"reservedFor": [{"$patch": "delete", "uid": uid}]}),
        };
        Some(set_status(&path, stored, status))
    })
}

/// Frees the claim's devices, unless the claim has changed since we saw it.
pub(super) fn deallocate(claim: &ResourceClaim) -> Undo {
    let (path, version) = (claim_path(&claim.key), json!(claim.version));
    undo(&claim.key, move |stored| {
        let is_unchanged = stored["metadata"]["resourceVersion"] == version;
        is_unchanged.then(|| set_status(&path, stored, no_allocation()))
    })
}

pub(super) fn undo(
    claim: &Key,
    correction: impl Fn(&Value) -> Option<Write> + Send + Sync + 'static,
) -> Undo {
    let object = ObjectRef::new(Kind::ResourceClaim, claim.clone());
    Undo { object, path: claim_path(claim), correction: Arc::new(correction) }
}

/// `status.allocation`.
pub(super) fn allocation_json(
    claim: &ResourceClaim,
    allocation: &Allocation,
    devices: &Devices,
) -> Value {
    let alternatives = || claim.spec.requests.iter().flat_map(|request| &request.alternatives);
    let results = allocation.devices.iter().map(|device| {
        result_json(device, alternatives().find(|each| each.name == device.request), devices)
    });
    let is_chosen =
        |each: &&Alternative| allocation.devices.iter().any(|it| it.request == each.name);
    let chosen: Vec<_> = alternatives().filter(is_chosen).collect();
    let config = config_json(claim, &chosen, devices);
    let devices = object([("results", results.collect()), ("config", config.into())]);
    let nodes = allocation.nodes.as_ref().map(|nodes| &nodes.written);
    object([("devices", devices), ("nodeSelector", json!(nodes))])
}

fn result_json(
    device: &AllocatedDevice,
    request: Option<&Alternative>,
    devices: &Devices,
) -> Value {
    let tolerations = request.into_iter().flat_map(|request| &request.tolerations);
    let consumed = device.consumed.iter().map(|(name, amount)| (&**name, &*amount.written));
    object([
        ("request", json!(device.request)),
        ("driver", json!(device.id.driver)),
        ("pool", json!(device.id.pool)),
        ("device", json!(device.id.device)),
        ("adminAccess", json!(device.has_admin_access.then_some(true))),
        ("tolerations", tolerations.map(toleration_json).collect()),
        ("bindingConditions", json!(device.binding_conditions)),
        ("bindingFailureConditions", json!(device.failure_conditions)),
        ("shareID", json!(device.share)),
        ("consumedCapacity", consumed.collect()),
        ("skipNodeOperations", json!(devices.skipped_operations(&device.id))),
    ])
}

fn toleration_json(toleration: &DeviceToleration) -> Value {
    let operator = if toleration.value.is_some() { "Equal" } else { "Exists" };
    object([
        ("key", json!(toleration.key)),
        ("operator", operator.into()),
        ("value", json!(toleration.value)),
        ("effect", json!(toleration.effect)),
        ("tolerationSeconds", json!(toleration.seconds)),
    ])
}

/// Drivers let later entries override earlier ones, so the classes' come before the claim's.
fn config_json(claim: &ResourceClaim, chosen: &[&Alternative], devices: &Devices) -> Vec<Value> {
    let entry = |source: &str, requests: Value, opaque: &Value| {
        object([("source", source.into()), ("requests", requests), ("opaque", opaque.clone())])
    };
    let mut entries = Vec::new();
    for (index, first) in chosen.iter().enumerate() {
        if chosen[..index].iter().any(|earlier| earlier.class == first.class) {
            continue;
        }
        let users = chosen.iter().filter(|each| each.class == first.class);
        let names = || users.clone().map(|each| &*each.name).collect();
        let config = devices.class(&first.class).into_iter().flat_map(|class| &class.config);
        entries.extend(config.map(|opaque| entry("FromClass", names(), opaque)));
    }
    for (requests, opaque) in &claim.spec.config {
        let is_named = |name: &str| requests.iter().any(|each: &Name| **each == *name);
        let covers = |each: &&&Alternative| {
            is_named(&each.name) || each.name.split_once('/').is_some_and(|(it, _)| is_named(it))
        };
        // kube-scheduler repeats an entry for each request that it covers, and drivers get the same.
        let copies = if requests.is_empty() { 1 } else { chosen.iter().filter(covers).count() };
        entries.extend((0..copies).map(|_| entry("FromClaim", json!(requests), opaque)));
    }
    entries
}

/// An object of the fields that are not empty, since a null in a patch would mean a deletion.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let is_set = |(_, value): &(&str, Value)| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    };
    let fields = fields.into_iter().filter(is_set).map(|(name, value)| (name.to_owned(), value));
    Value::Object(fields.collect::<Map<_, _>>())
}

fn no_allocation() -> Value {
    json!({"allocation": null, "reservedFor": null, "devices": null})
}

fn set_status(path: &str, stored: &Value, status: Value) -> Write {
    let version = &stored["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
    Write { verb: Verb::Patch, path: format!("{path}/status"), patch, proof: CONSUMERS }
}
