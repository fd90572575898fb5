//! Applies a route's rate and connection limits to a request, using the counters in `rate_limits`.

use std::time::Duration;

use lodesman_route::{
    Cause, Reply,
    policy::limits::{Allowance, ZoneCharge},
};

use super::work_limit::within_budget;
use crate::{
    rate_limits::Counters,
    request::{LimitPermit, RequestContext},
};

/// Counts the request against its route's limits, and returns how long it has to wait, if at all.
/// An error is the response for a client over them.
#[inline]
pub(super) fn admit(context: &mut RequestContext) -> Result<Option<Duration>, Reply> {
    match context.policy().is_some_and(|policy| policy.limits.counts_requests()) {
        true => count(context),
        false => Ok(None),
    }
}

fn count(context: &mut RequestContext) -> Result<Option<Duration>, Reply> {
    // After an internal redirect, the request has already been counted.
    if context.extras().limit_permit.is_some() {
        return Ok(None);
    }
    let Some(limits) = context.policy().map(|policy| &policy.limits) else { return Ok(None) };
    let (head, settings) = (context.routed_head(), &context.settings);
    // A key that was cut short would be counted as another client's, or not at all.
    let (allowance, charges) = within_budget(|| {
        let scope = context.scope(&head);
        (limits.allowance(&scope, settings), limits.charges(&scope))
    })?;
    let Allowance { rates, connections } = allowance.unwrap_or_default();
    let worker = &context.client.worker;
    let counters = &worker.shared.limits;
    let now = counters.epoch.elapsed();
    let delay = charge(counters, &charges, now).filter(|_| {
        let fits =
            rates.is_none_or(|(key, rates)| counters.shard(key).ledger.admit(key, rates, now));
        if !fits {
            refund(counters, &charges);
        }
        fits
    });
    let delay = match delay {
        _ if limits.zones.is_dry_run == Some(true) => Duration::ZERO,
        Some(delay) => delay,
        None => {
            let status = limits.zones.status.unwrap_or(settings.limits.rate_status);
            return Err(Reply::from(status).because(Cause::RateLimit));
        }
    };
    if let Some((key, limit)) = connections
        && !counters.begin_request(key, limit)
    {
        let status = limits.zones.connection_status.unwrap_or(settings.limits.connection_status);
        return Err(Reply::from(status).because(Cause::ConnectionLimit));
    }
    let limit_permit = LimitPermit(connections.map(|(key, _)| (worker.clone(), key)));
    context.extras().limit_permit = Some(limit_permit);
    Ok(Some(delay).filter(|delay| !delay.is_zero()))
}

/// Counts the request in each zone, and returns the longest delay. `None` means that a zone refuses
/// it. As in nginx, it then counts in none.
fn charge(counters: &Counters, charges: &[ZoneCharge], now: Duration) -> Option<Duration> {
    let mut longest = Duration::ZERO;
    for (done, charge) in charges.iter().enumerate() {
        let delay = counters.shard(charge.key).ledger.charge(charge, now);
        let Some(delay) = delay else {
            refund(counters, &charges[..done]);
            return None;
        };
        longest = longest.max(delay);
    }
    Some(longest)
}

fn refund(counters: &Counters, charges: &[ZoneCharge]) {
    charges.iter().for_each(|charge| counters.shard(charge.key).ledger.refund(charge));
}
