//! How a route's requests are shared between versions.
//!
//! Both forms, `service-*` and `canary-*`, compile to one shape: rules that are asked in order,
//! each leading to a draw, and a draw for the requests that no rule matches.

mod annotations;
mod canary;
mod condition;
mod deck;
pub(crate) mod grammar;
mod group;
mod guess;
mod names;
mod outage;
mod record;
mod remarks;
pub(crate) mod split;
mod sticky;

use std::{hash::BuildHasher, sync::Arc, time::Instant};

pub(crate) use annotations::ANNOTATIONS;
pub(crate) use canary::Canary;
use condition::Condition;
pub use deck::Dealer;
pub(crate) use group::{MatchMode, Rules};
use lodesman_objects::Name;
pub(crate) use names::Services;
pub use names::release_errors;
pub use outage::Outage;
use smallvec::SmallVec;

use crate::{
    Backend, Endpoint, Endpoints, RequestHead, Turn,
    pattern::StepLimit,
    policy::{Shared, balancing::Balancing},
};

#[derive(Clone, Debug)]
pub(crate) struct Release {
    pub members: Box<[Member]>,
    rules: Box<[Rule]>,
    otherwise: Draw,
    /// The first member is the primary of `canary-*` Ingresses, and has whatever they don't take.
    has_primary: bool,
}

/// One version that a route can choose.
#[derive(Clone, Debug)]
pub struct Member {
    pub backend: Arc<Backend>,
    pub is_stable: bool,
    /// The metrics' `service` label: for a `canary-*` Ingress it names the primary's Service.
    pub service_label: Name,
    /// Stands for this member of this route, and stays the same when the route is compiled again.
    pub id: u64,
    /// Likewise, and also when another member becomes the stable one.
    pub version_id: u64,
    /// `service-upstream`.
    uses_cluster_ip: bool,
    /// A canary Ingress brings its own; other members have the route's.
    pub(crate) own_balancing: Option<Shared<Balancing>>,
    pub(crate) can_be_pinned: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The member that the rule was written for. While it is not ready, the rule does not match.
    pub owner: usize,
    /// A canary's `never`, which holds all the same, as it leads away from its owner.
    is_opt_out: bool,
    pub condition: Condition,
    then: Draw,
}

/// A weight for each member.
#[derive(Clone, Debug)]
pub(crate) struct Draw {
    /// Names the deck, so that it outlives a recompilation that leaves the draw as it was.
    id: u64,
    weights: Box<[u64]>,
}

pub(crate) type Weights = SmallVec<[u64; 4]>;

impl Release {
    /// All requests to one backend, or to none.
    pub fn single(route: u64, backend: Option<Arc<Backend>>) -> Self {
        let members: Box<[_]> =
            backend.map(|backend| Member::new(route, backend, true)).into_iter().collect();
        let otherwise = Draw::only(&members, 0);
        Self { otherwise, members, rules: Box::default(), has_primary: false }
    }

    pub fn through_cluster_ips(mut self, is_on: bool) -> Self {
        self.members.iter_mut().for_each(|member| member.uses_cluster_ip = is_on);
        self
    }

    /// The rule that decides for this request, if any, and the draw that follows.
    pub fn draw_for(&self, request: &RequestHead) -> Result<(Option<&Rule>, &Draw), StepLimit> {
        let _budget = crate::Budget::open();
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
    /// Terminating pods are the last resort, for when no member with a weight has a ready one.
    pub fn live_weights(&self, draw: &Draw) -> Weights {
        let live = self.weights_of(draw, Member::is_ready);
        match live.iter().any(|&weight| weight > 0) {
            true => live,
            false => self.weights_of(draw, |member| member.backend.is_ready()),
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

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    fn draws(&self) -> impl Iterator<Item = &Draw> {
        self.rules.iter().map(|rule| &rule.then).chain([&self.otherwise])
    }
}

impl Member {
    pub(crate) fn new(route: u64, backend: Arc<Backend>, is_stable: bool) -> Self {
        let service_label = backend.service.name.clone();
        Self::labelled(route, backend, is_stable, service_label)
    }

    fn labelled(route: u64, backend: Arc<Backend>, is_stable: bool, service_label: Name) -> Self {
        let id = identity((route, &backend.service, &backend.port, is_stable, &service_label));
        Self {
            version_id: identity((route, &backend.service)),
            backend,
            is_stable,
            service_label,
            id,
            uses_cluster_ip: false,
            own_balancing: None,
            can_be_pinned: true,
        }
    }

    pub fn endpoints(&self) -> Arc<Endpoints> {
        self.cluster_ip().unwrap_or_else(|| self.backend.endpoints())
    }

    /// A mesh may answer for a cluster IP that has no pods of its own.
    pub fn is_ready(&self) -> bool {
        self.backend.has_lasting_endpoint() || self.cluster_ip().is_some()
    }

    /// See [`Rotation::next`](crate::Rotation::next).
    pub fn next_endpoint(
        &self,
        tried: impl Fn(&Endpoint) -> bool,
        now: impl FnOnce() -> Instant,
    ) -> Option<(Endpoint, Turn)> {
        match self.cluster_ip() {
            Some(only) => Some((only.first()?.clone(), Turn::Usual)),
            None => self.backend.next_endpoint(tried, now),
        }
    }

    fn cluster_ip(&self) -> Option<Arc<Endpoints>> {
        self.uses_cluster_ip.then(|| self.backend.cluster_ip())?
    }
}

impl Draw {
    fn new(members: &[Member], weight: impl Fn(usize) -> u64) -> Self {
        let weights: Box<[u64]> = (0..members.len()).map(weight).collect();
        let ids: Vec<_> = members.iter().map(|member| member.id).collect();
        Self { id: identity((ids, &weights)), weights }
    }

    fn only(members: &[Member], chosen: usize) -> Self {
        Self::new(members, |member| u64::from(member == chosen))
    }
}

/// A hash that stands for `value` for the life of the process, and that no author can aim at.
pub(crate) fn identity(value: impl std::hash::Hash) -> u64 {
    static HASHER: std::sync::LazyLock<std::hash::RandomState> =
        std::sync::LazyLock::new(Default::default);
    HASHER.hash_one(value)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
