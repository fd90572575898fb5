//! A Deployment, reduced to what a canary of its pods needs to know.

use std::time::Duration;

use crate::{Key, Labels, Name, Selector};

#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    pub key: Key,
    pub uid: Name,
    /// Only those whose names begin with [`Self::CANARY`], sorted by name.
    pub annotations: Vec<(Name, Name)>,
    /// The names of such annotations on the pod template, where they have no effect.
    pub misplaced: Vec<Name>,
    pub pod_labels: Labels,
    pub selector: Selector,
    pub replicas: u32,
    pub is_recreate: bool,
    /// Its `maxUnavailable` comes to 0, so no old pod goes before a new one is ready.
    pub keeps_capacity: bool,
    pub progress_deadline: Duration,
    /// The number in `deployment.kubernetes.io/revision`, or 0.
    pub revision: u64,
    /// Kubernetes' own controller has seen the latest `spec`.
    pub is_observed: bool,
    /// Some pods are not of the latest template, or that is not known yet.
    pub is_rolling: bool,
    pub has_ready_pods: bool,
}

impl Deployment {
    /// The annotation that asks for canaries. The names of their other settings begin with it.
    pub const CANARY: &str = "lodesman/canary";

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.iter().find(|(each, _)| **each == *name).map(|(_, value)| &**value)
    }

    /// A value that cannot be read counts as a yes, so that a typo lets no revision through.
    pub fn wants_canary(&self) -> bool {
        self.annotation(Self::CANARY).is_some_and(|it| !it.trim().eq_ignore_ascii_case("false"))
    }
}
