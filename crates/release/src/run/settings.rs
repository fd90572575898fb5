//! What a run was asked to do. None of it changes while the run goes on.

use std::time::Duration;

use lodesman_objects::Name;

use crate::Terms;

#[derive(Clone, Debug)]
pub struct RunSettings {
    pub ingress: Name,
    /// The Service with the new version.
    pub service: Name,
    /// What stands before the slash in the names of annotations.
    pub prefix: Name,
    pub terms: Terms,
    /// Whether a promotion follows the last step.
    pub promotes: bool,
    /// `--force`: go on although the Service has no ready endpoint, or is in a rollout.
    pub is_forced: bool,
    /// How long the replicas may take to apply a change.
    pub patience: Duration,
}

impl RunSettings {
    /// The time between two looks at the cluster.
    pub(super) fn pause(&self) -> Duration {
        (self.terms.interval / 10).clamp(Duration::from_millis(100), Duration::from_secs(1))
    }
}
