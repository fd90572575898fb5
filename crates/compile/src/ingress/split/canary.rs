//! Builds the traffic split between a primary Ingress and its `canary-*` Ingresses.

use std::sync::Arc;

use http::HeaderValue;
use lodesman_http::HeaderName;
use lodesman_objects::Name;
use lodesman_route::{
    Backend, Member, Policy, TrafficSplit,
    condition::{Condition, RequestValue, Test},
    pattern::Pattern,
    split::{Draw, SplitRule, gcd},
};

/// If the canaries' totals have no common multiple below this, their weights are rounded to this
/// scale.
const FINEST_SCALE: u64 = 1 << 32;

/// The `canary-*` annotations of one Ingress.
#[derive(Clone, Debug, Default)]
pub(crate) struct Canary {
    pub enabled: bool,
    /// One of its rules is invalid, so it gets no traffic.
    pub is_withheld: bool,
    /// `canary-weight` or its total is invalid. The share that was meant is unknown, so it is 0.
    pub has_broken_weight: bool,
    pub header: Option<HeaderName>,
    pub header_value: Option<HeaderValue>,
    pub header_pattern: Option<Pattern>,
    pub cookie: Option<Name>,
    pub weight: u32,
    pub total: u32,
}

/// `canaries` must be sorted oldest first.
pub(crate) fn split_with_canaries(
    route: u64,
    (policy, primary): (&Policy, &Member),
    canaries: &[(&Policy, &Canary, Arc<Backend>)],
) -> TrafficSplit {
    let label = &primary.service_label;
    let others = canaries.iter().map(|(own, _, backend)| Member {
        protocol: primary.protocol,
        tls: primary.tls.clone(),
        uses_cluster_ip: primary.uses_cluster_ip || own.balancing.uses_cluster_ip,
        own_balancing: Some(own.balancing.clone()),
        can_be_pinned: !own.affinity.leaves_out_canaries && !policy.affinity.leaves_out_canaries,
        ..Member::labelled(route, backend.clone(), false, label.clone())
    });
    let canaries: Vec<&Canary> = canaries.iter().map(|(_, canary, _)| *canary).collect();
    let members: Box<[_]> = [primary.clone()].into_iter().chain(others).collect();

    let mut rules = Vec::new();
    for selectors in [Canary::header_selectors, Canary::cookie_selectors] {
        for (owner, canary) in (1..).zip(&canaries) {
            rules.extend(selectors(canary).into_iter().map(|(condition, selects)| {
                let then = Draw::only(&members, if selects { owner } else { 0 });
                SplitRule { owner, is_opt_out: !selects, condition, then }
            }));
        }
    }
    let weights = weights(&canaries);
    TrafficSplit {
        otherwise: Draw::new(&members, |member| weights[member]),
        members,
        rules: rules.into(),
        has_primary: true,
        keeps_shares: false,
    }
}

/// A condition, and whether it selects the canary or the primary.
type Selector = (Condition, bool);

impl Canary {
    pub fn has_selectors(&self) -> bool {
        self.header.is_some() || self.cookie.is_some() || self.weight > 0
    }

    fn header_selectors(&self) -> Vec<Selector> {
        let Some(source) = self.header.clone().map(RequestValue::Header) else { return Vec::new() };
        let test = match (&self.header_value, &self.header_pattern) {
            (Some(value), _) => Test::Equals(value.as_bytes().into()),
            (None, Some(pattern)) => Test::Contains(pattern.clone().into()),
            (None, None) => return always_or_never(&source),
        };
        vec![(Condition { source, test, missing_is_empty: false }, true)]
    }

    fn cookie_selectors(&self) -> Vec<Selector> {
        self.cookie
            .clone()
            .map(|name| always_or_never(&RequestValue::Cookie(name)))
            .unwrap_or_default()
    }
}

fn always_or_never(source: &RequestValue) -> Vec<Selector> {
    let selector = |value: &[u8], selects| {
        let test = Test::Equals(value.into());
        (Condition { source: source.clone(), test, missing_is_empty: false }, selects)
    };
    vec![selector(b"always", true), selector(b"never", false)]
}

/// The primary's weight, then each canary's, over a common total.
fn weights(canaries: &[&Canary]) -> Vec<u64> {
    let totals = canaries.iter().map(|canary| u64::from(canary.total.max(1)));
    let scale = totals.clone().fold(1, |scale, total| {
        (scale / gcd(scale, total)).saturating_mul(total).min(FINEST_SCALE)
    });
    let shares =
        canaries.iter().zip(totals).map(|(canary, total)| match canary.has_broken_weight {
            true => 0,
            false => u64::from(canary.weight).min(total) * scale / total,
        });
    let rest = scale.saturating_sub(shares.clone().sum());
    [rest].into_iter().chain(shares).collect()
}
