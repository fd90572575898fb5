//! Does to the pods and workloads in manifest files what a cluster's control plane would do.
//!
//! `simulate` and `explain pod` can run on files alone, where no API server has filled in defaults
//! and no controller has created pods. [`admit`] stands in for both: it applies defaults and
//! PriorityClasses, and creates the pods and claims of workloads.
//!
//! An object may depend on one in another file, so the `files` crate calls this once it has read
//! them all. Objects from a real cluster never come through here.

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

/// Converts the entries of the scheduling kinds, and adds entries for the objects that a cluster
/// would create. Unless `kinds` includes pods, it only converts Deployments as they stand.
pub fn admit(entries: &mut Vec<Entry>, kinds: &[Kind], reports: &mut Vec<Report>) {
    if !kinds.contains(&Kind::Pod) {
        for entry in entries.iter_mut().filter(|each| each.reference.kind == Kind::Deployment) {
            entry.object = read(entry, reports, plain::<apps::Deployment>);
        }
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

/// Creates the Namespaces that pods are in but the files lack. In a cluster they would exist, and a
/// namespace selector could match them by name.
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
