//! Finds the routes that answer 503 although one of their versions is healthy.
//!
//! A request never falls to a member of weight 0, so somebody must be told that one is standing by.
//! This depends on endpoints, which change without a compilation, so it is no diagnostic: it is
//! read from the table whenever somebody asks.

use std::{collections::BTreeMap, fmt};

use super::{RouteTable, route::Route};
use crate::{
    name::{Name, Source},
    split::Member,
};

/// The routes of one Ingress that fail for the same cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub source: Source,
    /// By name, sorted.
    routes: Vec<String>,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    /// The Services that have a weight, but no ready endpoint.
    empty: Vec<Name>,
    /// The Services that are ready, but have no share.
    healthy: Vec<Name>,
    /// Requests that match a rule may still be served.
    has_rules: bool,
}

impl RouteTable {
    /// As the endpoints stand now, sorted by Ingress.
    pub fn outages(&self) -> Vec<Outage> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for route in self.routes() {
            if let (Some(source), Some(cause)) = (&route.source, Cause::of(route)) {
                found.entry((source.clone(), cause)).or_default().push(route.name());
            }
        }
        let outages = found.into_iter().map(|((source, cause), mut routes)| {
            routes.sort_unstable();
            routes.dedup();
            Outage { source, routes, cause }
        });
        outages.collect()
    }
}

impl Cause {
    fn of(route: &Route) -> Option<Self> {
        let (traffic, policy) = (&route.traffic, &route.policy);
        let serves = |(member, weight): (&Member, u64)| {
            weight > 0 && (!traffic.keeps_shares || member.is_ready() || member.has_any_pod())
        };
        if traffic.members.len() < 2
            || traffic.members.iter().zip(traffic.live_weights(&traffic.otherwise)).any(serves)
            // These answer 500, and the route's status says why.
            || policy.fault.is_some()
            || traffic.members.iter().any(|member| member.fault.is_some())
            || policy.is_standard && traffic.otherwise.weights.iter().all(|&weight| weight == 0)
            || route.fallback.as_ref().is_some_and(|fallback| fallback.backend.is_ready())
            // These are answered before a version is chosen.
            || policy.closed_by.is_some()
            || policy.redirects.fixed().is_some()
        {
            return None;
        }
        let (mut empty, mut healthy) = (Vec::new(), Vec::new());
        for (member, &weight) in traffic.members.iter().zip(&traffic.otherwise.weights) {
            let name = member.backend.service.name.clone();
            if weight > 0 {
                empty.push(name);
            } else if member.is_ready() {
                healthy.push(name);
            }
        }
        let has_rules = traffic.rules.iter().any(|rule| traffic.members[rule.owner].is_ready());
        (!healthy.is_empty()).then_some(Self { empty, healthy, has_rules })
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cause { empty, healthy, has_rules } = &self.cause;
        match &self.routes[..] {
            [first, others @ ..] if !others.is_empty() => {
                write!(f, "{first} and {} more of its routes answer 503", others.len())?;
            }
            only => write!(f, "{} answers 503", only.concat())?,
        }
        if *has_rules {
            f.write_str(" to requests that match no rule")?;
        }
        let has = if empty.len() == 1 { "has" } else { "have" };
        let is = if healthy.len() == 1 { "is" } else { "are" };
        let why = if *has_rules { "gated or of weight 0" } else { "of weight 0" };
        let (empty, healthy) = (empty.join("` and `"), healthy.join("` and `"));
        write!(f, ": `{empty}` {has} no ready endpoint, and `{healthy}` {is} healthy but {why}")
    }
}
