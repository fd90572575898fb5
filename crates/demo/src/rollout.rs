//! A stand-in for Kubernetes, which rolls out one Deployment.
//!
//! Its pods are real servers on loopback. As in a cluster, an old pod leaves only once a new one is
//! ready, and a pod whose gate is shut is not ready. `stage` connects it to the proxy.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use lodesman_objects::{Deployment, Key, Name, Selector};
use lodesman_release::{
    Pod,
    canary::{CanaryState, Exemption, Gate, Revision, RolloutPod},
};

use crate::backend;

pub const REPLICAS: usize = 4;
const MAX_SURGE: usize = 2;

/// A version of the application.
#[derive(Clone, Copy)]
pub struct Image {
    pub name: &'static str,
    /// The `pod-template-hash` of its pods.
    pub hash: &'static str,
    /// It fails every second request.
    pub is_faulty: bool,
}

pub(crate) struct Kubernetes {
    pub deployment: Deployment,
    pub pods: Vec<SimulatedPod>,
    /// One for each revision, newest last.
    images: Vec<Image>,
}

pub(crate) struct SimulatedPod {
    pub name: String,
    pub port: u16,
    revision: Name,
    gate: Gate,
}

impl SimulatedPod {
    pub fn is_ready(&self) -> bool {
        self.gate != Gate::Shut
    }
}

impl Kubernetes {
    pub fn new(key: Key, annotations: &[(&str, &str)]) -> Self {
        let deployment = Deployment {
            uid: key.name.clone(),
            annotations: annotations.iter().map(|&(key, text)| (key.into(), text.into())).collect(),
            misplaced: Vec::new(),
            pod_labels: [("app", key.name.clone())].into_iter().collect(),
            selector: Selector::default(),
            replicas: REPLICAS as u32,
            is_recreate: false,
            keeps_capacity: true,
            progress_deadline: Duration::from_mins(10),
            revision: 0,
            is_observed: true,
            is_rolling: false,
            has_ready_pods: false,
            key,
        };
        Self { deployment, pods: Vec::new(), images: Vec::new() }
    }

    pub fn set_image(&mut self, image: Image) {
        self.images.push(image);
        self.deployment.revision += 1;
    }

    /// Takes the rollout one move further. Returns the names of the pods that it deleted.
    pub async fn reconcile(&mut self, state: &CanaryState) -> anyhow::Result<Vec<String>> {
        let Some(&image) = self.images.last() else { return Ok(Vec::new()) };
        let is_new = |pod: &SimulatedPod| *pod.revision == *image.hash;
        let spare = self.pods.iter().filter(|pod| pod.is_ready()).count().saturating_sub(REPLICAS);
        let deleted = self.pods.extract_if(.., |pod| !is_new(pod)).take(spare);
        let deleted = deleted.map(|pod| pod.name).collect();

        // The webhook asks the same question about each pod that is created.
        let exemption =
            Exemption::of(image.hash, (&self.deployment, state), &self.revisions(), Some(true));
        let created = self.pods.iter().filter(|pod| is_new(pod)).count();
        for number in (created..REPLICAS).take(REPLICAS + MAX_SURGE - self.pods.len()) {
            let is_turn = AtomicBool::new(false);
            let fails = move || image.is_faulty && is_turn.fetch_not(Ordering::Relaxed);
            self.pods.push(SimulatedPod {
                name: format!("{}-{}-{number}", self.deployment.key.name, image.hash),
                port: backend::serve(image.name, fails).await?,
                revision: image.hash.into(),
                gate: if exemption.is_some() { Gate::Absent } else { Gate::Shut },
            });
        }
        self.deployment.is_rolling = !self.pods.iter().all(is_new);
        self.deployment.has_ready_pods = self.pods.iter().any(SimulatedPod::is_ready);
        Ok(deleted)
    }

    pub fn open_gates(&mut self, names: &[String]) {
        let named = self.pods.iter_mut().filter(|pod| names.contains(&pod.name));
        named.for_each(|pod| pod.gate = Gate::Open);
    }

    pub fn revisions(&self) -> Vec<Revision> {
        let revision = |(number, image): (u64, &Image)| {
            let pods = self.pods.iter().filter(|pod| *pod.revision == *image.hash);
            Revision {
                hash: image.hash.into(),
                number,
                desired: pods.clone().count(),
                ready: pods.filter(|pod| pod.is_ready()).count(),
                images: vec![image.name.into()],
            }
        };
        (1..).zip(&self.images).map(revision).collect()
    }

    pub fn summaries(&self) -> Vec<RolloutPod> {
        let summary = |pod: &SimulatedPod| RolloutPod {
            pod: Pod {
                name: pod.name.clone(),
                why_unready: (!pod.is_ready()).then(|| "its gate is shut".into()),
                ..Pod::default()
            },
            revision: pod.revision.clone(),
            gate: pod.gate,
            are_containers_ready: true,
            request: None,
        };
        self.pods.iter().map(summary).collect()
    }
}
