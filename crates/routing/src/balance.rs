//! From a version to its endpoint, where that is not simply the next in turn.

mod cookie;
mod ewma;
pub(crate) mod hash;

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

pub(crate) use self::{cookie::Cookie, ewma::Latencies};
use crate::{
    Dealer, Endpoint, Escape, Member, Scope, backend::Endpoints, policy::affinity::Affinity,
    release::identity,
};

/// How one request's tries are placed.
pub struct Steering(Method);

enum Method {
    Affinity {
        cookie: Cookie,
        /// The client is to stay on its pod even if that fails.
        stays: bool,
        /// The client came without a cookie.
        is_new: bool,
        /// What the cookie must say to lead to the last try's pod.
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
                let is_named = affinity(scope)?.is_persistent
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
                // The faster of two, so that the workers do not all rush to one endpoint. One that
                // has no average yet wins every other time.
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
        cookie.pin(&route.release.members, scope.member?, pod).then_some(())?;
        affinity(scope)?.cookie(&cookie.to_string(), route, scope.request, now)
    }

    /// In words, for `explain`.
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

/// A Service that stands in for the route's own, and a `legacy` canary, have none.
fn affinity<'s>(scope: &Scope<'s>) -> Option<&'s Affinity> {
    let (route, member) = (scope.route?, scope.member?);
    let is_version = || route.release.members.iter().any(|each| each.id == member.id);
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
