//! Tells whether a workload's pods were made from its present template, or would be replaced.
//!
//! The template that they were made from may be known, from their ReplicaSet or from an earlier
//! definition of the workload. Otherwise we compare the pods themselves, and allow for what admission
//! adds to a pod. Only what matters to scheduling is compared.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::core::v1 as core;
use lodesman_objects::{Name, Pod, ResourceName, convert::Findings};

use crate::{
    batch::{PodBatch, add_label},
    classes::Classes,
};

pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION_LABELS: [&str; 2] = [TEMPLATE_HASH, "controller-revision-hash"];

/// Divides the pods into those of the batch's template and the outdated. `origin` gives the
/// template that a pod was made from. A pod without a controller is never outdated.
pub(crate) fn partition<'p>(
    pods: &[&'p Arc<Pod>],
    batch: &PodBatch,
    classes: &Classes,
    findings: &Findings,
    origin: impl Fn(&Pod) -> Option<core::PodTemplateSpec>,
) -> (Vec<&'p Arc<Pod>>, Vec<&'p Arc<Pod>>) {
    let mut revisions = HashMap::new();
    pods.iter().copied().partition(|pod| {
        let Some(owner) = &pod.owner else { return true };
        let revision: [Option<Name>; 2] = REVISION_LABELS.map(|it| pod.labels.get(it).cloned());
        let admit = |mut template| {
            for label in REVISION_LABELS {
                pod.labels.get(label).inspect(|value| add_label(&mut template, label, value));
            }
            let batch = PodBatch::new(&batch.workload, template, owner.clone());
            batch.pod(0, classes, &mut findings.scratch())
        };
        let (wanted, is_unchanged) =
            revisions.entry((owner.clone(), revision)).or_insert_with(|| {
                let mut former = origin(pod);
                former.iter_mut().for_each(|former| classes.borrow_priority(former, pod));
                let wanted = admit(batch.template.clone());
                let is_same = |it: Pod| (&it.spec, &it.labels) == (&wanted.spec, &wanted.labels);
                let is_unchanged = former.map(admit).map(is_same);
                (wanted, is_unchanged)
            });
        is_unchanged.unwrap_or_else(|| could_come_from(pod, wanted, &batch.template))
    })
}

fn could_come_from(pod: &Pod, wanted: &Pod, template: &core::PodTemplateSpec) -> bool {
    let (has, wants) = (&*pod.spec, &*wanted.spec);
    let has_sidecars = has.images.len() > wants.images.len();
    let mut resources = has.requests.iter().chain(wants.requests.iter());
    let has_requests = resources.all(|(name, _)| {
        let (has, wants) = (has.requests.get(&name), wants.requests.get(&name));
        let may_be_default = wants == 0 && !matches!(name, ResourceName::Scalar(_));
        has == wants || has > wants && (has_sidecars || may_be_default)
    });
    let names_priority = template.spec.as_ref().is_some_and(|it| it.priority_class_name.is_some());
    let mut labels = template.metadata.iter().flat_map(|it| it.labels.iter().flatten());
    has_requests
        && labels.all(|(key, value)| pod.labels.get(key).is_some_and(|own| **own == **value))
        && (has.priority == wants.priority || !names_priority)
        && wants.images.iter().all(|image| has.images.contains(image))
        && wants.tolerations.iter().all(|it| has.tolerations.contains(it))
        && wants.volumes.iter().all(|it| has.volumes.contains(it))
        && (&has.node_selector, &has.node_affinity) == (&wants.node_selector, &wants.node_affinity)
        && (&has.spread, &has.pod_terms) == (&wants.spread, &wants.pod_terms)
        && (&has.host_ports, &has.resource_claims) == (&wants.host_ports, &wants.resource_claims)
        && has.scheduler_name == wants.scheduler_name
}
