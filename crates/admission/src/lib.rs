//! What a control plane would make of the pods in some files: defaults, classes and controllers.
//!
//! These objects depend on others, in any file, so they are read only once all files are known.

mod budget;
mod claims;
mod classes;
mod controllers;
mod defaults;
mod full_object;
#[cfg(test)]
mod tests;
mod validate;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use k8s_openapi::api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy};
use lodesman_objects::{
    Key, Kind, Object, ObjectRef, Pod, Report,
    convert::{FieldRef, Findings},
    manifest::Entry,
};

pub use self::full_object::full_object;
use self::{
    claims::Claims,
    classes::Classes,
    validate::{plain, read},
};

/// Gives the deferred entries their objects, and adds those that a cluster would create.
pub fn admit(entries: &mut Vec<Entry>, kinds: &[Kind], reports: &mut Vec<Report>) {
    if !kinds.contains(&Kind::Pod) {
        return;
    }
    let classes = Classes::read(entries, reports);
    let claims = Claims::read(entries, reports);
    for entry in entries.iter_mut() {
        entry.object = match entry.reference.kind {
            Kind::Pod => read(entry, reports, |pod, findings| {
                let key = entry.reference.key.clone();
                Object::Pod(Arc::new(classes.admit(pod, key, FieldRef::SPEC, findings)))
            }),
            Kind::Node => read(entry, reports, node),
            Kind::Namespace => read(entry, reports, plain::<core::Namespace>),
            Kind::ReplicaSet => read(entry, reports, plain::<apps::ReplicaSet>),
            Kind::StatefulSet => read(entry, reports, plain::<apps::StatefulSet>),
            Kind::ReplicationController => {
                read(entry, reports, plain::<core::ReplicationController>)
            }
            _ => continue,
        };
    }

    let written: Vec<_> = pods(entries).cloned().collect();
    for entry in entries.iter_mut().filter(|each| each.reference.kind == Kind::PodDisruptionBudget)
    {
        entry.object = read(entry, reports, |found: policy::PodDisruptionBudget, findings| {
            plain(budget::with_status(found, &written, findings), findings)
        });
    }
    if kinds.contains(&Kind::Deployment) {
        entries.extend(controllers::expand(entries, &written, &classes, &claims, reports));
    }
    entries.extend(missing_namespaces(entries));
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

fn pods(entries: &[Entry]) -> impl Iterator<Item = &Arc<Pod>> {
    entries.iter().filter_map(|entry| match &entry.object {
        Some(Object::Pod(pod)) => Some(pod),
        _ => None,
    })
}

/// A pod's namespace exists, and so a namespace selector can find it by its name.
fn missing_namespaces(entries: &[Entry]) -> Vec<Entry> {
    let of_kind = |kind| entries.iter().filter(move |entry| entry.reference.kind == kind);
    let written: HashSet<_> = of_kind(Kind::Namespace).map(|e| &e.reference.key.name).collect();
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
