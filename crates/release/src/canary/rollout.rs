//! What the controller sees of one Deployment at one moment: its revisions, its pods, and the
//! proxies' figures.

use std::sync::Arc;

use lodesman_objects::{Deployment, Name, Service};

use crate::{Pod, Reading};

/// The type of the readiness gate, and of the pod condition that opens it.
pub const GATE: &str = "lodesman/canary";

#[derive(Clone, Copy)]
pub struct Rollout<'a> {
    pub deployment: &'a Deployment,
    pub revisions: &'a [Revision],
    pub pods: &'a [RolloutPod],
    /// The Services that select the Deployment's pods.
    pub services: &'a [Arc<Service>],
    pub readings: &'a Result<Vec<Reading>, String>,
}

/// One of the Deployment's ReplicaSets.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    pub hash: Name,
    pub number: u64,
    pub desired: usize,
    pub ready: usize,
    pub images: Vec<String>,
}

/// A pod of the Deployment that is neither finished nor being deleted.
#[derive(Clone, Debug)]
pub struct RolloutPod {
    pub pod: Pod,
    pub revision: Name,
    pub gate: Gate,
    pub are_containers_ready: bool,
    pub request: Option<Request>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Absent,
    Shut,
    Open,
}

/// What a person asks of the controller. It is written into the condition of the held pods' gates,
/// so that asking takes no right in the controller's namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub kind: RequestKind,
    /// A timestamp with nine decimals, so that ids sort by time.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestKind {
    Promote,
    RollBack,
    Retry,
}

impl Request {
    pub fn new(kind: RequestKind, now: jiff::Timestamp) -> Self {
        Self { kind, id: format!("{now:.9}") }
    }

    /// Reads the reason and the message of a gate's condition.
    pub fn parse(reason: &str, message: &str) -> Option<Self> {
        let kinds = [RequestKind::Promote, RequestKind::RollBack, RequestKind::Retry];
        let kind = kinds.into_iter().find(|kind| kind.reason() == reason)?;
        (message.len() <= 64).then(|| Self { kind, id: message.into() })
    }
}

impl RequestKind {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Promote => "PromotionRequested",
            Self::RollBack => "RollbackRequested",
            Self::Retry => "RetryRequested",
        }
    }
}

impl<'a> Rollout<'a> {
    /// The revision that the Deployment is rolling out. Going by the Deployment's own note of it
    /// ensures that its annotations are no older than the revision.
    pub fn current(&self) -> Option<&'a Revision> {
        self.revisions.iter().find(|revision| revision.number == self.deployment.revision)
    }

    pub fn pods_of(&self, revision: &Name) -> impl Iterator<Item = &'a RolloutPod> + use<'a> {
        let revision = revision.clone();
        self.pods.iter().filter(move |pod| pod.revision == revision)
    }

    pub fn others_than(&self, revision: &Name) -> impl Iterator<Item = &'a RolloutPod> + use<'a> {
        let revision = revision.clone();
        self.pods.iter().filter(move |pod| pod.revision != revision)
    }

    pub fn has_gate(&self, revision: &Name, gate: Gate) -> bool {
        self.pods_of(revision).any(|pod| pod.gate == gate)
    }
}

/// Whether a route leads to one of the Services. `None` if the replicas' answers leave that open.
pub fn is_routed(
    services: &[Arc<Service>],
    readings: &Result<Vec<Reading>, String>,
) -> Option<bool> {
    let readings = readings.as_deref().unwrap_or_default();
    let mut lists = readings.iter().map(|each| each.figures.as_ref().ok()?.services.as_ref());
    let is_ours = |name: &Name| services.iter().any(|service| service.key.name == *name);
    if lists.clone().flatten().flatten().any(is_ours) {
        return Some(true);
    }
    (services.is_empty() || !readings.is_empty() && lists.all(|it| it.is_some())).then_some(false)
}
