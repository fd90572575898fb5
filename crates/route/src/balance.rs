//! Picks a backend's endpoint by cookie affinity, by a hash or by latency.
//!
//! Plain round robin needs none of this, and is in `rotation`. The submodules `deck` and `sticky`
//! make the choice before this one: which member of a traffic split gets the request.
//! Between the two, `revision` chooses between a Deployment's old and new pods.

mod cookie;
pub(crate) mod deck;
mod ewma;
pub(crate) mod revision;
mod set_cookie;
mod sticky;

use std::{
    cmp::Reverse,
    time::{Duration, Instant, SystemTime},
};

use http::{HeaderValue, StatusCode};
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};
use smallvec::SmallVec;

use self::{cookie::Cookie, deck::Dealer};
use crate::{
    backend::Endpoints,
    endpoint::Endpoint,
    hash::{self, identity},
    policy::affinity::Affinity,
    scope::Scope,
    split::Member,
    template::escape::Escape,
};

/// Picks the endpoint for each try of one request.
pub struct Steering(Method);

enum Method {
    Affinity {
        cookie: Cookie,
        /// The client is to stay on its pod even if that fails.
        stays: bool,
        /// The client came without a cookie.
        is_new: bool,
        /// The pod that the cookie has to name, so that it leads to the pod of the last try.
        pod: Option<u64>,
    },
    Hash {
        key: u64,
        subset: usize,
    },
    Ewma,
}

type Indexes = SmallVec<[usize; 32]>;

impl Steering {
    /// `None` for round robin.
    pub fn of(scope: &Scope, dealer: &mut Dealer) -> Option<Box<Self>> {
        let (route, member) = (scope.route?, scope.member?);
        let balancing = member.own_balancing.as_ref().unwrap_or(&route.policy.balancing);
        let method = if let Some(affinity) = affinity(scope) {
            let cookie = Cookie::of(scope.request, &affinity.name);
            let stays = cookie.is_some() && !affinity.changes_on_failure;
            let is_new = cookie.is_none();
            let cookie = cookie.unwrap_or_else(|| Cookie::new(dealer.rng.random()));
            Method::Affinity { pod: cookie.pod(member), cookie, stays, is_new }
        } else if let Some(key) = &balancing.hash_by {
            let subset = if balancing.has_subsets { balancing.subset_size as usize } else { 1 };
            Method::Hash { key: hash::fixed(key.bytes(scope, Escape::None)), subset }
        } else {
            balancing.is_ewma.then_some(Method::Ewma)?
        };
        Some(Box::new(Self(method)))
    }

    /// Whether a cookie or a key decides the pod, which then gets the request even if it is set aside.
    pub fn is_pinned(&self) -> bool {
        matches!(self.0, Method::Hash { .. } | Method::Affinity { is_new: false, .. })
    }

    /// The endpoint of the next try. Those that were `tried` are passed over while there are others.
    pub fn next(
        &mut self,
        scope: &Scope,
        endpoints: &Endpoints,
        tried: impl Fn(&Endpoint) -> bool,
        dealer: &mut Dealer,
        now: Instant,
    ) -> Option<Endpoint> {
        let member = scope.member?;
        let mut open: Indexes = (0..endpoints.len()).filter(|&at| !tried(&endpoints[at])).collect();
        if open.is_empty() || matches!(self.0, Method::Affinity { stays: true, .. }) {
            open = (0..endpoints.len()).collect();
        }
        let chosen = match &mut self.0 {
            Method::Affinity { cookie, pod, .. } => {
                let chosen = pinned(endpoints, &open, cookie.key, *pod)?;
                // Only a pod's name in the cookie can bring the client back to a canary.
                let is_named = affinity(scope)?.is_persistent
                    || member.revision.is_some()
                    || Some(chosen) != highest(endpoints, 0..endpoints.len(), cookie.key);
                *pod = is_named.then(|| endpoints.marks()[chosen].tag);
                chosen
            }
            Method::Hash { key, subset: 1 } => highest(endpoints, open, *key)?,
            Method::Hash { key, subset } => {
                let mut subset = top(endpoints, *key, *subset);
                subset.retain(|at| open.contains(at));
                let drawn = subset.choose(&mut dealer.rng).copied();
                drawn.or_else(|| highest(endpoints, open, *key))?
            }
            Method::Ewma => {
                // Take the faster of two random endpoints, so that the workers do not all rush to
                // the fastest. An endpoint without an average wins half of the time.
                let (drawn, _) = open.partial_shuffle(&mut dealer.rng, 2);
                let pair = [*drawn.first()?, *drawn.last()?];
                let averages = pair
                    .map(|at| dealer.latencies.average(latency_id(member, &endpoints[at]), now));
                pair[usize::from(matches!(averages, [Some(first), Some(last)] if last < first))]
            }
        };
        Some(endpoints[chosen].clone())
    }

    /// Takes note of a try that has ended after `time`.
    pub fn observe(
        &self,
        (member, endpoint): (&Member, &Endpoint),
        time: Duration,
        (status, has_failed): (StatusCode, bool),
        dealer: &mut Dealer,
        now: Instant,
    ) {
        if matches!(self.0, Method::Ewma) {
            let id = latency_id(member, endpoint);
            match status.is_server_error() && !has_failed {
                true => dealer.latencies.add_server_error(id, time, now),
                false => dealer.latencies.add(id, time, has_failed, now),
            }
        }
    }

    /// The `Set-Cookie` line, if the client's cookie does not lead to the last try's pod.
    pub fn cookie(self, scope: &Scope, now: SystemTime) -> Option<HeaderValue> {
        let Method::Affinity { mut cookie, pod, .. } = self.0 else { return None };
        let route = scope.route?;
        cookie.pin(&route.traffic.members, scope.member?, pod).then_some(())?;
        affinity(scope)?.cookie(&cookie.to_string(), route, scope.request, now)
    }

    /// Says which endpoint would be picked, for `explain`.
    pub(crate) fn describe(&self, scope: &Scope) -> Option<String> {
        let endpoints = scope.member?.endpoints();
        Some(match &self.0 {
            Method::Affinity { cookie, pod, .. } => {
                let name = &affinity(scope)?.name;
                if Cookie::of(scope.request, name).is_none() {
                    return Some(format!("any, which the new cookie {name} then pins"));
                }
                let all: Indexes = (0..endpoints.len()).collect();
                let chosen = pinned(&endpoints, &all, cookie.key, *pod)?;
                format!("{}, by the cookie {name}", endpoints[chosen])
            }
            Method::Hash { key, subset } => {
                let subset = top(&endpoints, *key, *subset);
                let names: Vec<_> = subset.iter().map(|&at| endpoints[at].to_string()).collect();
                format!("{}, by `upstream-hash-by`", names.join(" or "))
            }
            Method::Ewma => "the faster of two that are drawn".into(),
        })
    }
}

/// The route's affinity, if it applies to the chosen member. It does not apply to a fallback
/// Service, or to a canary that is left out of affinity.
fn affinity<'s>(scope: &Scope<'s>) -> Option<&'s Affinity> {
    let (route, member) = (scope.route?, scope.member?);
    let is_version = || route.traffic.members.iter().any(|each| each.id == member.id);
    let affinity = &*route.policy.affinity;
    (affinity.is_on && member.can_be_pinned && !route.is_default_backend && is_version())
        .then_some(affinity)
}

fn pinned(endpoints: &Endpoints, open: &[usize], key: u64, pod: Option<u64>) -> Option<usize> {
    let open = open.iter().copied();
    let named = open.clone().find(|&at| Some(endpoints.marks()[at].tag) == pod);
    named.or_else(|| highest(endpoints, open, key))
}

fn highest(
    endpoints: &Endpoints,
    among: impl IntoIterator<Item = usize>,
    key: u64,
) -> Option<usize> {
    let marks = endpoints.marks();
    among.into_iter().max_by_key(|&at| hash::score(key, marks[at].place))
}

fn top(endpoints: &Endpoints, key: u64, count: usize) -> Indexes {
    let (marks, mut all) = (endpoints.marks(), Indexes::from_iter(0..endpoints.len()));
    if count < all.len() {
        all.select_nth_unstable_by_key(count, |&at| Reverse(hash::score(key, marks[at].place)));
        all.truncate(count);
    }
    all
}

fn latency_id(member: &Member, endpoint: &Endpoint) -> u64 {
    identity((member.id, endpoint))
}
