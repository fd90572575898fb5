//! How much one client may ask of an Ingress.

mod ledger;
mod pace;

use std::time::Duration;

use self::ledger::Rate;
pub use self::{
    ledger::{Ledger, Rates},
    pace::Pace,
};
use crate::{
    Escape, Policy, Scope, Settings,
    annotations::{Declaration, Resolver, declare, set, value::*},
    ranges::Ranges,
    release::identity,
};

#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// Here and below, 0 is no limit.
    per_second: u32,
    per_minute: u32,
    burst_multiplier: u32,
    connections: u32,
    exempt: Ranges,
    pace: Pace,
    /// `proxy-buffering`, without which nginx does not pace a response.
    pub(super) is_buffered: bool,
}

/// The limits on one request. Its keys stay the same when the Ingress is compiled again.
pub struct Allowance {
    pub rates: Option<(u64, Rates)>,
    /// How many requests may be under way at once.
    pub connections: Option<(u64, u32)>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare("limit-rps", "", "Requests a second from one client.", |policy, text| {
        set(&mut policy.limits.per_second, count(text))
    }),
    declare("limit-rpm", "", "Requests a minute from one client.", |policy, text| {
        set(&mut policy.limits.per_minute, count(text))
    }),
    declare(
        "limit-burst-multiplier",
        "5",
        "A client may run ahead of each rate by this many times its number.",
        |policy, text| set(&mut policy.limits.burst_multiplier, count(text)),
    ),
    declare(
        "limit-connections",
        "",
        "Requests that one client may have under way at once.",
        |policy, text| set(&mut policy.limits.connections, count(text)),
    ),
    declare::<Policy>(
        "limit-allowlist",
        "",
        "The addresses and ranges that those limits leave alone.",
        |policy, text| set(&mut policy.limits.exempt, Ranges::parse(text)),
    )
    .alias("limit-whitelist"),
    declare::<Policy>(
        "limit-rate",
        "0",
        "KiB a second for each response; `0` is unlimited. It needs `proxy-buffering: \"on\"`.",
        |policy, text| set(&mut policy.limits.pace.bytes_per_second, kibibytes(text)),
    )
    .also_key(),
    declare::<Policy>(
        "limit-rate-after",
        "0",
        "KiB of each response that are sent at full speed first.",
        |policy, text| set(&mut policy.limits.pace.free_bytes, kibibytes(text)),
    )
    .also_key(),
];

pub(super) fn resolve(policy: &Policy, resolver: &mut Resolver) {
    let (own, global) = (&policy.limits, &resolver.settings.policy.limits);
    if ![0, global.pace.bytes_per_second].contains(&own.pace.bytes_per_second) && !own.is_buffered {
        let message = "this has no effect without `proxy-buffering: \"on\"`";
        resolver.warn_moot("limit-rate", message);
    }
}

impl Limits {
    pub fn counts_requests(&self) -> bool {
        self.per_second | self.per_minute | self.connections != 0
    }

    /// `None` for a client that is not limited.
    pub fn allowance(&self, scope: &Scope, settings: &Settings) -> Option<Allowance> {
        let client = settings.limits.client.bytes(scope, Escape::None);
        if client.is_empty() || self.exempt.contains(scope.request.origin.client) {
            return None;
        }
        let key = identity((&scope.route?.ingress, client));
        let rate =
            |count, seconds| Rate::new(count, Duration::from_secs(seconds), self.burst_multiplier);
        // A debt is kept as a time, which would be wrong under another rate.
        let rates = (self.per_second | self.per_minute != 0).then(|| {
            let key = identity((key, self.per_second, self.per_minute));
            (key, Rates([rate(self.per_second, 1), rate(self.per_minute, 60)]))
        });
        let connections = (self.connections != 0).then_some((key, self.connections));
        Some(Allowance { rates, connections })
    }

    pub fn pace(&self) -> Option<Pace> {
        (self.is_buffered && self.pace.bytes_per_second != 0).then_some(self.pace)
    }
}

fn kibibytes(text: &str) -> Result<u64, Invalid> {
    Ok(u64::from(count(text)?) << 10)
}
