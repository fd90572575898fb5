//! Begins and ends the span of a traced request.
//!
//! The span replaces the `traceparent` in the request's own head. So every server that gets the
//! request's headers, be it a backend, an auth server or a mirror, continues the trace.

use std::time::{Instant, UNIX_EPOCH};

use http::Version;
use lodesman_http::{HeaderName, header};
use lodesman_route::{Escape, Scope};
use opentelemetry_proto::tonic::{
    common::v1::KeyValue,
    trace::v1::{Span, Status, span::SpanKind, status::StatusCode},
};

use super::RequestContext;
use crate::traces::{Source, TraceContext, clipped, number_attribute, text_attribute};

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// The span of one request.
pub(crate) struct Trace {
    pub context: TraceContext,
    /// The id of the caller's span.
    parent: Option<u64>,
}

/// Call it once the request is routed. An internal redirect stays in the span that it began in.
#[inline]
pub(crate) fn begin(context: &mut RequestContext) {
    let own = context.policy().and_then(|policy| policy.traces.is_enabled);
    if own.unwrap_or(context.settings.traces.is_enabled) && context.trace.is_none() {
        start(context);
    }
}

#[inline]
pub(super) fn end(context: &RequestContext, now: Instant) {
    if let Some(trace) = context.trace.as_ref().filter(|trace| trace.context.is_sampled) {
        record(context, trace, now);
    }
}

#[inline(never)]
fn start(context: &mut RequestContext) {
    let is_unclaimed = context.route.as_ref().is_some_and(|route| route.source.is_none());
    if is_unclaimed && context.head.target.path() == b"/healthz" {
        return;
    }
    let settings = &context.settings.traces;
    let trusts = context.policy().and_then(|policy| policy.traces.trusts_incoming);
    let parent = trusts.unwrap_or(settings.trusts_incoming).then(|| {
        let mut lines = context.head.headers.get_all(&TRACEPARENT);
        TraceContext::parse(lines.next()?).filter(|_| lines.next().is_none())
    });
    let parent = parent.flatten();
    let worker = &context.client.worker;
    let trace_id = parent.map_or_else(|| worker.random::<u128>().max(1), |it| it.trace_id);
    let own = TraceContext {
        trace_id,
        span_id: worker.random::<u64>().max(1),
        is_sampled: settings.samples(trace_id, parent.map(|it| it.is_sampled)),
    };
    if parent.is_none() {
        context.head.headers.remove(&TRACESTATE);
    }
    context.head.headers.insert(&TRACEPARENT, own.header());
    context.trace = Some(Box::new(Trace { context: own, parent: parent.map(|it| it.span_id) }));
}

#[cold]
fn record(context: &RequestContext, trace: &Trace, now: Instant) {
    let (worker, export) = (&context.client.worker, &context.settings.traces.export);
    let shared = &worker.shared;
    let source = || Source {
        table: shared.table.clone(),
        resolver: shared.resolver.clone(),
        identity: shared.identity.clone(),
        stopped: shared.stopped.clone(),
    };
    if export.host.is_some() {
        shared.traces.record(worker.index, export, source, || span(context, trace, now));
    }
}

fn span(context: &RequestContext, trace: &Trace, now: Instant) -> Span {
    let head = context.own_head();
    let scope = context.scope(&head);
    let own_name = context.policy().and_then(|policy| policy.traces.operation.as_deref());
    let name = match (own_name.or(context.settings.traces.operation.as_ref()), scope.route) {
        (Some(template), _) => clipped(&template.bytes(&scope, Escape::Header)),
        (None, Some(route)) => clipped(route.path.as_bytes()),
        (None, None) => clipped(head.method.as_str().as_bytes()),
    };
    let ended = UNIX_EPOCH.elapsed().unwrap_or_default();
    let started = ended.saturating_sub(now.duration_since(context.started));
    let has_failed = context.status >= 500 || context.was_cut_off;
    Span {
        trace_id: trace.context.trace_id.to_be_bytes().into(),
        span_id: trace.context.span_id.to_be_bytes().into(),
        parent_span_id: trace.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
        trace_state: head.headers.get(&TRACESTATE).map(clipped).unwrap_or_default(),
        name,
        kind: SpanKind::Server.into(),
        start_time_unix_nano: started.as_nanos() as u64,
        end_time_unix_nano: ended.as_nanos() as u64,
        attributes: attributes(context, &scope),
        status: has_failed.then(|| Status { code: StatusCode::Error.into(), ..<_>::default() }),
        ..Span::default()
    }
}

/// The `http` and `net` names are the older ones that ingress-nginx sends, so that saved searches
/// keep working.
fn attributes(context: &RequestContext, scope: &Scope) -> Vec<KeyValue> {
    let head = scope.request;
    let flavor = match head.version {
        Version::HTTP_2 => "2.0",
        Version::HTTP_10 => "1.0",
        _ => "1.1",
    };
    let mut all = vec![
        text_attribute("http.method", head.method.as_str()),
        text_attribute("http.flavor", flavor),
        text_attribute("http.scheme", head.public_scheme()),
        text_attribute("http.host", head.authority()),
        text_attribute("http.target", head.target.path_and_query()),
        number_attribute("http.status_code", context.status),
        number_attribute("net.host.port", head.connection.public_port()),
        text_attribute("net.peer.ip", head.client_text().as_bytes()),
        number_attribute("net.peer.port", head.connection.peer().port()),
        text_attribute("lodesman.request_id", head.request_id),
    ];
    all.extend(
        head.headers.get(&header::USER_AGENT).map(|it| text_attribute("http.user_agent", it)),
    );
    all.extend(
        scope.member.map(|it| text_attribute("lodesman.service", &*it.backend.service.name)),
    );
    all.extend(context.cause.map(|cause| text_attribute("lodesman.cause", cause.label())));
    let Some(route) = scope.route else { return all };
    let server_name = if route.host.is_empty() { "_" } else { &route.host };
    all.push(text_attribute("http.server_name", server_name));
    all.push(text_attribute("http.route", &*route.path));
    if let Some(source) = &route.source {
        all.push(text_attribute("lodesman.namespace", &*source.namespace));
        all.push(text_attribute("lodesman.ingress", &*source.label()));
    }
    for (key, value) in &route.policy.traces.attributes {
        all.retain(|earlier| *earlier.key != **key);
        all.push(text_attribute(key, value.bytes(scope, Escape::Header)));
    }
    all
}
