//! Chooses between the new pods of a Deployment that is being released and its Service's other
//! pods. It runs once the Service is chosen, so it holds on every route that leads there.

use std::{fmt, slice};

use super::{cookie::Cookie, sticky::Stuck};
use crate::{
    backend::{CanaryPods, Endpoints},
    budget::{Budget, StepLimit},
    condition::Condition,
    hash,
    request::RequestHead,
    split::{Member, Weights},
    table::route::Route,
};

/// The chances of one request. An index counts the backend's canaries, and the index after the
/// last of them stands for the Service's other pods.
pub(crate) struct RevisionDraw<'a> {
    pub weights: Weights,
    /// Set if the request is not left to chance.
    pub settled: Option<(usize, Settled<'a>)>,
}

pub(crate) enum Settled<'a> {
    Tester(&'a Condition),
    Stuck(Stuck<'a>),
}

impl Route {
    /// `endpoints` are those of `member`'s backend, which has at least one canary.
    pub(crate) fn revision_draw<'a>(
        &'a self,
        member: &Member,
        endpoints: &'a Endpoints,
        request: &RequestHead,
    ) -> Result<RevisionDraw<'a>, StepLimit> {
        let weights = weights(endpoints, self.is_judged());
        let _budget = Budget::open();
        for (index, canary) in endpoints.canaries.iter().enumerate().filter(|_| self.is_judged()) {
            for rule in canary.testers.iter() {
                if rule.holds(request)? {
                    return Ok(RevisionDraw {
                        weights,
                        settled: Some((index, Settled::Tester(rule))),
                    });
                }
            }
        }
        let stuck = (self.revision_by_cookie(member, &endpoints.canaries, request, &weights))
            .or_else(|| self.revision_by_hash(&endpoints.canaries, request, &weights));
        Ok(RevisionDraw {
            weights,
            settled: stuck.map(|(index, why)| (index, Settled::Stuck(why))),
        })
    }

    /// Whether a canary gets its share on this route, and has its answers counted.
    pub fn is_judged(&self) -> bool {
        self.source.is_some() && !self.is_default_backend
    }

    /// A client that is pinned to the Service stays on its side, for as long as that has a share.
    fn revision_by_cookie(
        &self,
        member: &Member,
        canaries: &[CanaryPods],
        request: &RequestHead,
        weights: &[u64],
    ) -> Option<(usize, Stuck<'_>)> {
        let affinity = &self.policy.affinity;
        let cookie = (affinity.is_on && member.can_be_pinned)
            .then(|| Cookie::of(request, &affinity.name))??;
        cookie.version(slice::from_ref(member))?;
        let pod = cookie.pod(member);
        let has_pod = |canary: &CanaryPods| {
            canary.backend.endpoints().marks().iter().any(|marks| Some(marks.tag) == pod)
        };
        let index = canaries.iter().position(has_pod).unwrap_or(canaries.len());
        (weights[index] > 0).then_some((index, Stuck::ByCookie(&affinity.name)))
    }

    /// The canaries come first in the range of hashes, so a rising share only adds clients to them.
    /// The revision is mixed in, so that it is not the same clients who try every release first.
    fn revision_by_hash(
        &self,
        canaries: &[CanaryPods],
        request: &RequestHead,
        weights: &[u64],
    ) -> Option<(usize, Stuck<'_>)> {
        let by = self.policy.sticky_by.as_deref()?;
        let value = by.read(request).filter(|value| !value.is_empty())?;
        let hash = hash::score(hash::fixed(value), hash::fixed(&*canaries.first()?.revision));
        let point = (u128::from(hash) * u128::from(weights.iter().sum::<u64>())) >> 64;
        let mut end = 0;
        let index = weights.iter().position(|&weight| {
            end += u128::from(weight);
            point < end
        })?;
        Some((index, Stuck::ByHash(by, hash)))
    }
}

fn weights(endpoints: &Endpoints, is_judged: bool) -> Weights {
    let canaries = endpoints.canaries.iter();
    let mut weights: Weights =
        canaries.clone().map(|it| if is_judged { it.millionths } else { 0 }).collect();
    let shared: u64 = weights.iter().sum();
    // With no other pod left, even a revision that has failed serves: some answer beats none.
    if endpoints.is_empty() && shared == 0 {
        weights = canaries.map(|canary| canary.backend.endpoints().len() as u64).collect();
    }
    let are_others_gone = endpoints.is_empty() || endpoints.is_terminating && shared > 0;
    weights.push(if are_others_gone { 0 } else { CanaryPods::ALL.saturating_sub(shared) });
    weights
}

impl fmt::Display for Settled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tester(rule) => write!(f, "`lodesman/canary-match`: {rule} matches"),
            Self::Stuck(why) => why.fmt(f),
        }
    }
}
