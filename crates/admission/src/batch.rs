//! Makes pods, and their volume claims, from a workload's template.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use lodesman_objects::{
    Key, Kind, Name, Object, Pod, PodSpec,
    convert::{FieldRef, Findings},
};

use crate::{claims::Claims, classes::Classes};

/// All that the pods of one workload are made from.
#[derive(Clone)]
pub(crate) struct PodBatch {
    pub workload: Key,
    pub template: core::PodTemplateSpec,
    pub owner: (Kind, Name),
    /// A StatefulSet's `volumeClaimTemplates`.
    pub claims: Vec<core::PersistentVolumeClaim>,
    /// The number in the first pod's name.
    pub first: usize,
    /// A pod that a cluster has made from this template. Unlike the template, it has what admission
    /// webhooks add, such as sidecars.
    pub model: Option<Arc<Pod>>,
}

impl PodBatch {
    pub fn new(workload: &Key, template: core::PodTemplateSpec, owner: (Kind, Name)) -> Self {
        let workload = workload.clone();
        Self { workload, template, owner, claims: Vec::new(), first: 0, model: None }
    }

    pub fn key(&self, number: usize) -> Key {
        self.workload.sibling(format!("{}-{number}", self.workload.name))
    }

    pub fn pod(&self, number: usize, classes: &Classes, findings: &mut Findings) -> Pod {
        let (key, mut template) = (self.key(number), self.template.clone());
        if self.owner.0 == Kind::StatefulSet {
            self.give_identity(&mut template, &key.name, number);
        }
        let (metadata, spec) = (template.metadata.unwrap_or_default(), template.spec);
        let (found, at) = (core::Pod { metadata, spec, status: None }, FieldRef::SPEC);
        let mut pod = classes.admit(found, key, at.field("template").field("spec"), findings);
        pod.owner = Some(self.owner.clone());
        if let Some(model) = &self.model {
            let (volumes, gates) = (pod.spec.volumes.clone(), pod.spec.gates.clone());
            pod.spec = Arc::new(PodSpec { volumes, gates, ..PodSpec::clone(&model.spec) });
            pod.labels = model.labels.iter().chain(pod.labels.iter()).cloned().collect();
        }
        pod
    }

    /// The pods with these numbers, and then their claims.
    pub fn create(
        &self,
        numbers: &[usize],
        classes: &Classes,
        claims: &Claims,
        findings: &mut Findings,
    ) -> Vec<Object> {
        let mut pods = Vec::<Arc<Pod>>::new();
        for &number in numbers {
            // All pods have the same problems as their template, so report only those of the first.
            let mut ignored = findings.scratch();
            let findings = if pods.is_empty() { &mut *findings } else { &mut ignored };
            pods.push(Arc::new(self.pod(number, classes, findings)));
        }
        if pods.is_empty() {
            return Vec::new();
        }
        let templates = claims.templates(&self.claims, &self.template, findings);
        let claims =
            pods.iter().flat_map(|pod| templates.iter().flat_map(|each| claims.create(each, pod)));
        pods.iter().cloned().map(Object::Pod).chain(claims).collect()
    }

    fn give_identity(&self, template: &mut core::PodTemplateSpec, name: &str, number: usize) {
        add_label(template, "statefulset.kubernetes.io/pod-name", name);
        add_label(template, "apps.kubernetes.io/pod-index", &number.to_string());
        let volumes = template.spec.get_or_insert_default().volumes.get_or_insert_default();
        for claim in self.claims.iter().filter_map(|claim| claim.metadata.name.as_ref()) {
            volumes.retain(|volume| volume.name != *claim);
            let claim_name = format!("{claim}-{name}");
            let source = core::PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
            let persistent_volume_claim = Some(source);
            volumes.push(core::Volume { persistent_volume_claim, ..<_>::default() });
        }
    }
}

pub(crate) fn add_label(template: &mut core::PodTemplateSpec, key: &str, value: &str) {
    let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
    labels.insert(key.into(), value.into());
}
