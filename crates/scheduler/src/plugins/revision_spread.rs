//! RevisionSpread, Lodesman's own plugin: a topology spread constraint counts only the pods of the
//! pod's own revision.
//!
//! Without it, the old pods of a rolling update count too. The new pods avoid their domains, and
//! are left unevenly spread once the old ones have gone.

use std::borrow::Cow;

use lodesman_objects::{Operator, Pod, Requirement, Selector, SpreadConstraint};

use crate::{framework::Definition, point::Point};

/// The plugin has no code of its own to run: PodTopologySpread calls [`RevisionSpread::narrow`].
pub(super) const PLUGIN: Definition = Definition::passive(&[Point::PreFilter, Point::PreScore]);

/// Which of a pod's spread constraints count only the pods of its own revision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RevisionSpread {
    pub hard: bool,
    pub soft: bool,
}

/// The labels that name the revision of a Deployment, a StatefulSet and an Argo Rollout.
const REVISION_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];

impl RevisionSpread {
    /// Adds the pod's revision label to the constraint's selector. A selector that does not match
    /// the pod itself is left alone, since it selects another workload with other revisions.
    pub(super) fn narrow(self, constraint: &mut Cow<SpreadConstraint>, pod: &Pod) {
        let applies = if constraint.is_hard { self.hard } else { self.soft };
        let is_own = |each: &&Selector| applies && !each.is_empty() && each.matches(&pod.labels);
        let Some(selector) = constraint.selector.as_ref().filter(is_own) else { return };
        let revision = pod.labels.iter().filter(|(key, _)| REVISION_LABELS.contains(&&**key));
        let missing = revision
            .map(|(key, value)| Requirement {
                key: key.clone(),
                operator: Operator::In([value.clone()].into()),
            })
            .filter(|requirement| !selector.0.contains(requirement));
        let narrowed = Selector(selector.0.iter().cloned().chain(missing).collect());
        constraint.to_mut().selector = Some(narrowed);
    }
}
