//! How a route's requests are shared between its backends, which are called members.
//!
//! Rules are tried in order. The first that matches gives a draw, which is a weight for each
//! member. Requests that match no rule get the `otherwise` draw. Every form of canary compiles to
//! this.

use std::{sync::Arc, time::Instant};

use smallvec::SmallVec;

use crate::{
    backend::{Backend, CanaryPods, Endpoints},
    budget::{Budget, StepLimit},
    condition::Condition,
    endpoint::Endpoint,
    hash::identity,
    name::Name,
    policy::{Shared, balancing::Balancing},
    protocol::{BackendProtocol, BackendTls},
    request::RequestHead,
    rotation::Turn,
};

/// A route's members, and the rules that share its requests between them.
#[derive(Clone, Debug)]
pub struct TrafficSplit {
    pub members: Box<[Member]>,
    pub rules: Box<[SplitRule]>,
    pub otherwise: Draw,
    /// The first member is a primary. It gets the weight of any other member that is not ready.
    pub has_primary: bool,
}

/// One backend that a route can choose, and how the route speaks to it.
#[derive(Clone, Debug)]
pub struct Member {
    pub backend: Arc<Backend>,
    pub is_stable: bool,
    /// The metrics' `service` label: for a `canary-*` Ingress it names the primary's Service.
    pub service_label: Name,
    /// Identifies this member of this route. It stays the same when the route is compiled again.
    pub id: u64,
    /// Like `id`, but it also stays the same when another member becomes the stable one.
    pub version_id: u64,
    /// Set if the member stands for a Deployment's new pods. See [`Self::for_canary`].
    pub revision: Option<Name>,
    /// Requests go to the Service's cluster IP, not to its pods.
    pub uses_cluster_ip: bool,
    /// Replaces the route's balancing for this member, as for a canary Ingress.
    pub own_balancing: Option<Shared<Balancing>>,
    pub can_be_pinned: bool,
    pub protocol: BackendProtocol,
    /// How the backend is verified, if `protocol` uses TLS. `None` verifies nothing.
    pub tls: Option<Arc<BackendTls>>,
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
        Self { otherwise, members, rules: Box::default(), has_primary: false }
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
    pub fn live_weights(&self, draw: &Draw) -> Weights {
        let live = self.weights_of(draw, Member::is_ready);
        match live.iter().any(|&weight| weight > 0) {
            true => live,
            false => self.weights_of(draw, |member| {
                member.backend.is_ready() || member.backend.has_canaries()
            }),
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

impl Member {
    pub fn new(route: u64, backend: Arc<Backend>, is_stable: bool) -> Self {
        let service_label = backend.service.name.clone();
        Self::labelled(route, backend, is_stable, service_label)
    }

    pub fn labelled(
        route: u64,
        backend: Arc<Backend>,
        is_stable: bool,
        service_label: Name,
    ) -> Self {
        let id = identity((route, &backend.service, &backend.port, is_stable, &service_label));
        Self {
            version_id: identity((route, &backend.service)),
            backend,
            is_stable,
            service_label,
            id,
            revision: None,
            uses_cluster_ip: false,
            own_balancing: None,
            can_be_pinned: true,
            protocol: BackendProtocol::Http,
            tls: None,
        }
    }

    /// This member, narrowed to a Deployment's new pods. It is counted as a version of its own.
    pub fn for_canary(&self, canary: &CanaryPods) -> Self {
        Self {
            backend: canary.backend.clone(),
            version_id: self.version_id_of(canary),
            revision: Some(canary.revision.clone()),
            // The cluster IP leads to no held pod.
            uses_cluster_ip: false,
            ..self.clone()
        }
    }

    /// The `version_id` of [`Self::for_canary`].
    pub fn version_id_of(&self, canary: &CanaryPods) -> u64 {
        identity((self.version_id, &canary.revision))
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
