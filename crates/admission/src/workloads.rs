//! Keeps what is needed to make further replicas of a workload, for `simulate --headroom`.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lodesman_objects::{Key, Object, ObjectRef, Severity, convert::Findings, nearest};

use crate::{batch::PodBatch, claims::Claims, classes::Classes, devices::DeviceClaims};

/// The Deployments and StatefulSets that were admitted.
#[derive(Default)]
pub struct Workloads {
    pub(crate) classes: Classes,
    pub(crate) claims: Claims,
    pub(crate) device_claims: DeviceClaims,
    pub(crate) batches: HashMap<ObjectRef, PodBatch>,
    /// The names of the pods that exist.
    pub(crate) taken: HashSet<Key>,
}

impl Workloads {
    /// An endless supply of new pods, each with the volume claims and device claims made for it.
    pub fn further_replicas<'a>(
        &'a self,
        workload: &ObjectRef,
    ) -> Result<impl Iterator<Item = Vec<Object>> + use<'a>, String> {
        let batch = self.batches.get(workload).ok_or_else(|| self.not_found(workload))?;
        let mut findings = Findings::new(workload.clone());
        if let Some(node) = batch.pod(batch.first, &self.classes, &mut findings).node {
            return Err(format!(
                "{workload} has the nodeName {node}, so no scheduler places its pods"
            ));
        }
        let templates = self.claims.templates(&batch.claims, &batch.template, &mut findings);
        if let Some(error) = findings.diagnostics.iter().find(|it| it.severity == Severity::Error) {
            return Err(format!("{workload} can make no pod: {}", error.message));
        }
        let numbers = (batch.first..).filter(|&number| !self.taken.contains(&batch.key(number)));
        Ok(numbers.map(move |number| {
            let mut pod = batch.pod(number, &self.classes, &mut findings.scratch());
            let mut objects = self.device_claims.create(&mut pod);
            objects.extend(templates.iter().flat_map(|each| self.claims.create(each, &pod)));
            objects.push(Object::Pod(Arc::new(pod)));
            objects
        }))
    }

    fn not_found(&self, workload: &ObjectRef) -> String {
        let name = nearest(&workload.key.name, self.batches.keys().map(|it| &*it.key.name));
        let namesakes = self.batches.keys().filter(|it| Some(&*it.key.name) == name);
        let advice = namesakes.min().map(|meant| format!("; did you mean {meant}?"));
        format!("there is no {workload}{}", advice.unwrap_or_default())
    }
}
