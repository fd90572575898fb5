//! How a route's requests are shared between its backends, which are called members.
//!
//! Rules are tried in order. The first that matches gives a draw, which is a weight for each
//! member. Requests that match no rule get the `otherwise` draw. Every form of canary compiles to
//! this.

use std::sync::Arc;

use smallvec::SmallVec;

pub use crate::policy::member::Member;
use crate::{
    backend::Backend,
    budget::{Budget, StepLimit},
    condition::Condition,
    hash::identity,
    request::RequestHead,
};

/// A route's members, and the rules that share its requests between them.
#[derive(Clone, Debug)]
pub struct TrafficSplit {
    pub members: Box<[Member]>,
    pub rules: Box<[SplitRule]>,
    pub otherwise: Draw,
    /// The first member is a primary. It gets the weight of any other member that is not ready.
    pub has_primary: bool,
    /// A member's share never goes to another. If the member cannot serve, that share fails.
    pub keeps_shares: bool,
}

/// A condition, and the draw for the requests that meet it.
#[derive(Clone, Debug)]
pub struct SplitRule {
    /// The member that the rule was written for. While it is not ready, the rule does not match.
    pub owner: usize,
    /// The rule leads away from its owner, as a canary's `never` does. So it matches even while the
    /// owner is not ready.
    pub is_opt_out: bool,
    pub condition: Condition,
    pub then: Draw,
}

/// A weight for each member.
#[derive(Clone, Debug)]
pub struct Draw {
    /// Identifies the draw's deck, so that the deck survives a compilation that leaves the draw
    /// unchanged.
    pub id: u64,
    pub weights: Box<[u64]>,
}

pub type Weights = SmallVec<[u64; 4]>;

impl TrafficSplit {
    /// All requests to one backend, or to none.
    pub fn single(route: u64, backend: Option<Arc<Backend>>) -> Self {
        let members: Box<[_]> =
            backend.map(|backend| Member::new(route, backend, true)).into_iter().collect();
        let otherwise = Draw::only(&members, 0);
        Self { otherwise, members, rules: Box::default(), has_primary: false, keeps_shares: false }
    }

    /// The rule that decides for this request, if any, and the draw that follows.
    pub fn draw_for(
        &self,
        request: &RequestHead,
    ) -> Result<(Option<&SplitRule>, &Draw), StepLimit> {
        let _budget = Budget::open();
        for rule in &self.rules {
            if rule.condition.holds(request)?
                && (rule.is_opt_out || self.members[rule.owner].is_ready())
            {
                return Ok((Some(rule), &rule.then));
            }
        }
        Ok((None, &self.otherwise))
    }

    /// The draw's weights, with 0 for members that have no ready endpoint. The weight of such a
    /// canary goes back to its primary.
    ///
    /// Terminating pods and a canary's held pods are the last resort, for when no member with a
    /// weight has a ready one.
    ///
    /// A split that keeps its shares has the same weights whatever is ready.
    pub fn live_weights(&self, draw: &Draw) -> Weights {
        if self.keeps_shares {
            return draw.weights.iter().copied().collect();
        }
        let live = self.weights_of(draw, Member::is_ready);
        match live.iter().any(|&weight| weight > 0) {
            true => live,
            false => self.weights_of(draw, Member::has_any_pod),
        }
    }

    fn weights_of(&self, draw: &Draw, is_live: impl Fn(&Member) -> bool) -> Weights {
        let mut live: Weights = (self.members.iter().zip(&draw.weights))
            .map(|(member, &weight)| if weight > 0 && is_live(member) { weight } else { 0 })
            .collect();
        if self.has_primary {
            let unused = draw.weights.iter().sum::<u64>() - live.iter().sum::<u64>();
            if unused > 0 && is_live(&self.members[0]) {
                live[0] += unused;
            }
        }
        live
    }

    pub fn rules(&self) -> &[SplitRule] {
        &self.rules
    }

    pub(crate) fn draws(&self) -> impl Iterator<Item = &Draw> {
        self.rules.iter().map(|rule| &rule.then).chain([&self.otherwise])
    }
}

impl Draw {
    pub fn new(members: &[Member], weight: impl Fn(usize) -> u64) -> Self {
        let weights: Box<[u64]> = (0..members.len()).map(weight).collect();
        let ids: Vec<_> = members.iter().map(|member| member.id).collect();
        Self { id: identity((ids, &weights)), weights }
    }

    pub fn only(members: &[Member], chosen: usize) -> Self {
        Self::new(members, |member| u64::from(member == chosen))
    }
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
