//! Says which new revisions are not held. The webhook and the supervisor both ask here, so they
//! agree.

use lodesman_objects::Deployment;

use super::{rollout::Revision, state::CanaryState};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exemption {
    Passed,
    Recreate,
    /// No other revision has pods that a canary would protect, as in a first deployment.
    NothingToProtect,
    Unrouted,
}

impl Exemption {
    /// `None` means that the revision's pods are held. That is also so if it is unknown whether a
    /// route leads to them.
    pub fn of(
        hash: &str,
        (deployment, state): (&Deployment, &CanaryState),
        revisions: &[Revision],
        is_routed: Option<bool>,
    ) -> Option<Self> {
        // Until the controller has seen the Deployment, whatever serves counts as passed.
        let is_serving = |each: &Revision| *each.hash == *hash && each.ready > 0;
        if state.has_passed(hash) || state.passed.is_empty() && revisions.iter().any(is_serving) {
            Some(Self::Passed)
        } else if state.holds(hash) {
            None
        } else if deployment.is_recreate {
            Some(Self::Recreate)
        } else if stable_beside(hash, state, revisions).is_none() {
            Some(Self::NothingToProtect)
        } else {
            (is_routed == Some(false)).then_some(Self::Unrouted)
        }
    }
}

/// The revision that a canary of `hash` is compared with, and that an undo should return to.
pub(super) fn stable_beside<'r>(
    hash: &str,
    state: &CanaryState,
    revisions: &'r [Revision],
) -> Option<&'r Revision> {
    let others = revisions.iter().filter(|each| *each.hash != *hash && each.desired > 0);
    let protected = others.filter(|each| each.ready > 0 || state.has_passed(&each.hash));
    protected.max_by_key(|each| (state.has_passed(&each.hash), each.number))
}
