//! Does to the pods and workloads in manifest files what a cluster's control plane would do.
//!
//! `simulate` and `explain pod` can run on files alone, where no API server has filled in defaults
//! and no controller has created pods. [`admit`] stands in for both: it applies defaults and
//! PriorityClasses, and creates the pods and claims of workloads.
//!
//! An object may depend on one in another file, so the `files` crate calls this once it has read
//! them all. A real cluster's pods and nodes are only a [`Backdrop`] here, and are not admitted again.

mod backdrop;
mod batch;
mod budget;
mod claims;
mod classes;
mod controllers;
mod daemon_sets;
mod defaults;
mod devices;
mod full_object;
mod revisions;
#[cfg(test)]
mod tests;
mod validate;
mod workloads;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use k8s_openapi::api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy};
use lodesman_objects::{
    Key, Kind, Object, ObjectRef, Report,
    convert::{FieldRef, Findings},
    devices::DeviceObject,
    manifest::Entry,
};

pub use self::{
    backdrop::Backdrop, controllers::workload_of, full_object::full_object, workloads::Workloads,
};
use self::{
    claims::Claims,
    classes::Classes,
    devices::DeviceClaims,
    validate::{plain, read},
};

/// Converts the entries of the scheduling kinds, and adds entries for the objects that a cluster
/// would create. Unless `kinds` includes pods, it only converts Deployments as they stand.
///
/// It takes out the entries that a cluster would delete, and returns the live objects that it would.
pub fn admit(
    entries: &mut Vec<Entry>,
    kinds: &[Kind],
    backdrop: &Backdrop,
    reports: &mut Vec<Report>,
) -> (Workloads, Vec<ObjectRef>) {
    if !kinds.contains(&Kind::Pod) {
        for entry in entries.iter_mut().filter(|each| each.reference.kind == Kind::Deployment) {
            entry.object = read(entry, reports, plain::<apps::Deployment>);
        }
        return <_>::default();
    }
    let classes = Classes::read(entries, reports);
    let mut claims = Claims::read(entries, backdrop, reports);
    claims.written.extend(backdrop.keys(Kind::PersistentVolumeClaim));
    let mut device_claims = DeviceClaims::read(entries, &backdrop.live, reports);
    device_claims.written.extend(backdrop.keys(Kind::ResourceClaim));
    for entry in entries.iter_mut() {
        entry.object = match entry.reference.kind {
            Kind::Pod => read(entry, reports, |pod, findings| {
                let key = entry.reference.key.clone();
                Object::Pod(Arc::new(classes.admit(pod, key, FieldRef::SPEC, findings)))
            }),
            Kind::Node => read(entry, reports, node),
            Kind::ReplicaSet => read(entry, reports, plain::<apps::ReplicaSet>),
            Kind::StatefulSet => read(entry, reports, plain::<apps::StatefulSet>),
            Kind::ReplicationController => {
                read(entry, reports, plain::<core::ReplicationController>)
            }
            _ => continue,
        };
    }

    let (mut pods, mut nodes) = (Vec::new(), Vec::new());
    for object in backdrop.live.iter().chain(entries.iter().flat_map(|entry| &entry.object)) {
        match object {
            Object::Pod(pod) => pods.push(pod.clone()),
            Object::Node(node) => nodes.push(node.clone()),
            _ => {}
        }
    }
    let mut workloads = Workloads { classes, claims, device_claims, ..<_>::default() };
    let mut deleted = Vec::new();
    if kinds.contains(&Kind::Deployment) {
        let (created, removed) =
            controllers::reconcile(entries, &pods, &nodes, backdrop, &mut workloads, reports);
        let goes = |object: &&Object| goes_with(object, &removed);
        deleted.extend(backdrop.live.iter().filter(goes).map(Object::reference));
        entries.retain(|entry| entry.object.as_ref().filter(goes).is_none());
        entries.extend(created);
        pods.retain(|pod| !removed.contains(&pod.key));
    }
    for entry in entries.iter_mut().filter(|each| each.reference.kind == Kind::PodDisruptionBudget)
    {
        entry.object = read(entry, reports, |found: policy::PodDisruptionBudget, findings| {
            plain(budget::with_status(found, &pods, findings), findings)
        });
    }
    let generated = workloads.device_claims.generate(entries, reports);
    entries.extend(generated);
    entries.extend(missing_namespaces(entries, backdrop));
    (workloads, deleted)
}

/// Whether the object is one of the pods, or a device claim that was made for one.
fn goes_with(object: &Object, pods: &HashSet<Key>) -> bool {
    match object {
        Object::Pod(pod) => pods.contains(&pod.key),
        Object::Device(DeviceObject::Claim(claim)) => (claim.owner.as_ref())
            .is_some_and(|(pod, _)| pods.contains(&claim.key.sibling(pod.clone()))),
        _ => false,
    }
}

fn node(found: core::Node, findings: &mut Findings) -> Object {
    let node = plain(found, findings);
    if matches!(&node, Object::Node(node) if node.pod_limit == 0) {
        findings
            .warning(FieldRef::STATUS, "this node has room for no pods")
            .help("give status.allocatable, such as {cpu: 4, memory: 16Gi, pods: 110}");
    }
    node
}

/// Creates the Namespaces that pods are in but the files lack. In a cluster they would exist, and a
/// namespace selector could match them by name.
fn missing_namespaces(entries: &[Entry], backdrop: &Backdrop) -> Vec<Entry> {
    let of_kind = |kind| entries.iter().filter(move |entry| entry.reference.kind == kind);
    let written = of_kind(Kind::Namespace).map(|entry| entry.reference.key.clone());
    let written: HashSet<_> =
        written.chain(backdrop.keys(Kind::Namespace)).map(|key| key.name).collect();
    let mut added = BTreeSet::new();
    let firsts = of_kind(Kind::Pod).filter(|entry| {
        let namespace = &entry.reference.key.namespace;
        !written.contains(namespace) && added.insert(namespace)
    });
    let namespace = |entry: &Entry| {
        let key = Key::new("", entry.reference.key.namespace.clone());
        let mut findings = Findings::new(ObjectRef::new(Kind::Namespace, key));
        entry.derive(plain(core::Namespace::default(), &mut findings))
    };
    firsts.map(namespace).collect()
}
