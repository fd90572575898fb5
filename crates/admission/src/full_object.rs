//! Rebuilds the full JSON of a Pod or Node from its manifest. Scheduler extenders are sent whole
//! objects, and our own types keep only some of the fields.

use k8s_openapi::api::core::v1 as core;
use lodesman_objects::{Object, Pod, convert::Findings, manifest::Entry};
use serde::Deserialize;
use serde_json::{Value, to_value};

use crate::defaults;

/// A pod, or the workload that one was made from.
#[derive(Deserialize)]
struct Workload {
    spec: WorkloadSpec,
}

#[derive(Deserialize)]
struct WorkloadSpec {
    template: Option<core::PodTemplateSpec>,
}

/// The entry's Pod or Node as an API server would return it, or `None` for any other kind.
pub fn full_object(entry: &Entry) -> Option<Value> {
    // Any problems were reported when the entry was first read, so they are dropped here.
    let findings = &mut Findings::new(entry.reference.clone());
    match entry.object.as_ref()? {
        Object::Node(_) => to_value(entry.decode::<core::Node>(findings)?).ok(),
        Object::Pod(pod) => {
            let written = match entry.decode::<Workload>(findings)?.spec.template {
                Some(core::PodTemplateSpec { metadata, spec }) => {
                    core::Pod { metadata: metadata.unwrap_or_default(), spec, status: None }
                }
                None => entry.decode(findings)?,
            };
            to_value(complete(written, pod)).ok()
        }
        _ => None,
    }
}

fn complete(mut full: core::Pod, pod: &Pod) -> core::Pod {
    let labels = pod.labels.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    full.metadata.name = Some(pod.key.name.to_string());
    full.metadata.namespace = Some(pod.key.namespace.to_string());
    full.metadata.labels = Some(labels.collect());
    let spec = full.spec.get_or_insert_default();
    defaults::apply(spec, None);
    spec.priority = Some(pod.spec.priority);
    spec.scheduler_name = Some(pod.spec.scheduler_name.to_string());
    full
}
