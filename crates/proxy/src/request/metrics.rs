//! Counts a request in its worker's metrics, and in the tallies by which a release is judged.

use std::time::Instant;

use lodesman_http::Headers;
use lodesman_route::{Member, Route};

use super::{RequestContext, refusal};
use crate::telemetry::{Tracked, histograms::Measure, outcome::Outcome, series::Counts};

/// Call this once the version is chosen. Only routes with several versions, and Services with a
/// canary, are tallied.
#[inline]
pub(crate) fn begin(context: &mut RequestContext) {
    context.tracked = None;
    if let Some((route, member)) = tallied(context) {
        let slot = context.client.worker.handle().series.lock().tallies.begin(route, member);
        let first_attempt = context.attempts.len();
        context.tracked = slot.map(|slot| Tracked::Waiting { slot, first_attempt });
    }
}

/// Call this in place of [`begin`] if the chosen version cannot take its share.
pub(crate) fn count_unserved(context: &RequestContext) {
    if let Some((route, member)) = tallied(context) {
        context.client.worker.handle().series.lock().tallies.count_unserved(route, member);
    }
}

#[inline]
fn tallied(context: &RequestContext) -> Option<(&Route, &Member)> {
    let route = context.route.as_deref()?;
    let member = context.canary.as_deref().or_else(|| route.version(context.member?))?;
    (route.versions().len() > 1 || context.canary.is_some() || member.backend.has_canaries())
        .then_some((route, member))
}

/// Call this after the last attempt, with the response's headers if there is a response. It must
/// come before a custom error page is fetched, since the page could hide a failure.
#[inline]
pub(crate) fn count_head(context: &mut RequestContext, headers: Option<&Headers>) {
    if let Some(tracked) = context.tracked {
        let tallies = &mut context.client.worker.handle().series.lock().tallies;
        context.tracked = tallies.count_head(tracked, &context.attempts, headers, Instant::now);
    }
}

/// Counts a request that has ended.
pub(super) fn count_end(context: &RequestContext, now: Instant) {
    let worker = &context.client.worker;
    let mut series = worker.handle().series.lock();
    series.requests += 1;
    if let Some(tracked) = context.tracked {
        series.tallies.count_end(tracked, &context.attempts, context.was_cut_off, now);
    }
    if let Some(cause) = refusal::cause(context) {
        *series.refusals.entry((cause, context.status)).or_default() += 1;
    }
    if worker.shared.disable_request_metrics {
        return;
    }
    let config = &worker.shared.metrics;
    let is_counted = |route: &&Route| route.source.is_some() || config.counts_unclaimed;
    let Some(route) = context.route.as_deref().filter(is_counted) else { return };
    // An error page may come with status 200, which must not make a failing version look healthy.
    let replaced = context.replaced();
    let status = replaced.map_or(context.status, |replaced| replaced.status.as_u16());
    let labels = (route, context.chosen(), Outcome::new(&context.head.method, status));
    series.count(labels, &config.buckets, |Counts { histograms, errors }| {
        let buckets = &config.buckets;
        let (sent, duration) = (context.sent_head + context.sent_body, now - context.started);
        histograms.observe(buckets, Measure::RequestDuration, duration.as_secs_f64());
        histograms.observe(buckets, Measure::RequestSize, context.received as f64);
        histograms.observe(buckets, Measure::ResponseSize, sent as f64);
        histograms.observe(buckets, Measure::BytesSent, sent as f64);
        let Some(attempt) = context.attempts.last() else {
            // On a standard route, a Service that cannot take its share fails it.
            *errors += u64::from(route.policy.is_standard && status >= 500);
            return;
        };
        histograms.observe(buckets, Measure::ConnectDuration, attempt.connect_time.as_secs_f64());
        let response_time = replaced.map_or(now, |it| it.at).duration_since(attempt.started);
        histograms.observe(buckets, Measure::ResponseDuration, response_time.as_secs_f64());
        if let Some(time) = attempt.header_time.filter(|_| !attempt.has_failed) {
            histograms.observe(buckets, Measure::HeaderDuration, time.as_secs_f64());
        }
        let is_error =
            context.was_cut_off || attempt.status.is_some_and(|status| status.is_server_error());
        *errors += u64::from(is_error);
    });
}
