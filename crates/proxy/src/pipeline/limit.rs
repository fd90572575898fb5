//! Applies a route's rate and connection limits to a request, using the counters in `rate_limits`.

use lodesman_route::{Reply, policy::limits::Allowance};

use crate::request::{LimitPermit, RequestContext};

/// Counts the request against its route's limits. An error is the response for a client over them.
#[inline]
pub(super) fn admit(context: &mut RequestContext) -> Result<(), Reply> {
    match context.policy().is_some_and(|policy| policy.limits.counts_requests()) {
        true => count(context),
        false => Ok(()),
    }
}

fn count(context: &mut RequestContext) -> Result<(), Reply> {
    // After an internal redirect, the request has already been counted.
    if context.extras().limit_permit.is_some() {
        return Ok(());
    }
    let (head, settings) = (context.routed_head(), &context.settings);
    let allowance = context
        .policy()
        .and_then(|policy| policy.limits.allowance(&context.scope(&head), settings));
    let Some(Allowance { rates, connections }) = allowance else { return Ok(()) };
    let worker = &context.client.worker;
    let counters = &worker.shared.limits;
    if let Some((key, rates)) = rates
        && !counters.shard(key).ledger.admit(key, rates, counters.epoch.elapsed())
    {
        return Err(settings.limits.rate_status.into());
    }
    if let Some((key, limit)) = connections
        && !counters.begin_request(key, limit)
    {
        return Err(settings.limits.connection_status.into());
    }
    let limit_permit = LimitPermit(connections.map(|(key, _)| (worker.clone(), key)));
    context.extras().limit_permit = Some(limit_permit);
    Ok(())
}
