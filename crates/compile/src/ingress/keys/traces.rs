//! The ConfigMap keys for OpenTelemetry tracing.

use std::{net::IpAddr, ops::RangeInclusive, time::Duration};

use lodesman_objects::{FieldPath, Name};
use lodesman_route::settings::traces::Sampler;
use rustls::pki_types::DnsName;

use crate::ingress::{
    declaration::{Declaration, key, set},
    resolver::Resolver,
    settings::IngressSettings,
    value::*,
};

/// A span takes about 2 KiB while it waits.
const QUEUE_SIZES: RangeInclusive<usize> = 1..=65_536;

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "enable-opentelemetry",
        "false",
        "Traces the requests of every route.",
        |settings, text| set(&mut settings.traces.is_enabled, boolean(text)),
    ),
    key(
        "opentelemetry-trust-incoming-span",
        "true",
        "Continues the trace in a client's `traceparent`. Otherwise each request starts a new one.",
        |settings, text| set(&mut settings.traces.trusts_incoming, boolean(text)),
    ),
    key(
        "opentelemetry-operation-name",
        "",
        "The name of a span, which may hold variables. Without it, the name is the rule's path.",
        |settings, text| {
            let name = settings.policy.template(text);
            set(&mut settings.traces.operation, name)
        },
    ),
    key(
        "otlp-collector-host",
        "",
        "The name or address of the collector, which gets OTLP over gRPC without TLS.",
        |settings, text| set(&mut settings.traces.export.host, collector_host(text)),
    ),
    key("otlp-collector-port", "4317", "The collector's port.", |settings, text| {
        set(&mut settings.traces.export.port, within(text, 1..=u16::MAX))
    }),
    key("otel-service-name", "nginx", "The `service.name` of the spans.", |settings, text| {
        set(&mut settings.traces.export.service, Ok(Name::from(text)))
    }),
    key(
        "otel-sampler",
        "AlwaysOn",
        "Which new traces are recorded: `AlwaysOn`, `AlwaysOff` or `TraceIdRatioBased`.",
        |settings, text| {
            let samplers = [
                ("AlwaysOn", Sampler::AlwaysOn),
                ("AlwaysOff", Sampler::AlwaysOff),
                ("TraceIdRatioBased", Sampler::Ratio),
            ];
            set(&mut settings.traces.sampler, one_of(text, &samplers))
        },
    ),
    key(
        "otel-sampler-ratio",
        "0.01",
        "The share of traces that `TraceIdRatioBased` records, from 0 to 1.",
        |settings, text| set(&mut settings.traces.ratio, within(text, 0.0..=1.0)),
    ),
    key(
        "otel-sampler-parent-based",
        "true",
        "Records a continued trace if its `traceparent` says so, and only then.",
        |settings, text| set(&mut settings.traces.follows_parent, boolean(text)),
    ),
    key(
        "otel-max-queuesize",
        "2048",
        "The spans that may wait on each worker, up to 65,536. Any more are dropped.",
        |settings, text| set(&mut settings.traces.export.queue_limit, within(text, QUEUE_SIZES)),
    ),
    key(
        "otel-max-export-batch-size",
        "512",
        "The most spans that are sent at once.",
        |settings, text| set(&mut settings.traces.export.batch_limit, within(text, QUEUE_SIZES)),
    ),
    key(
        "otel-schedule-delay-millis",
        "5000",
        "The milliseconds that spans wait for a batch to fill.",
        |settings, text| {
            let delay = within(text, 1..=3_600_000).map(Duration::from_millis);
            set(&mut settings.traces.export.delay, delay)
        },
    ),
];

pub(super) fn resolve(settings: &mut IngressSettings, resolver: &mut Resolver) {
    if settings.traces.is_enabled && settings.traces.export.host.is_none() {
        let field = FieldPath::root("data").field("enable-opentelemetry");
        resolver.report.warn(field, "traces are propagated, but no span is exported").help =
            Some("set `otlp-collector-host`".into());
    }
}

fn collector_host(text: &str) -> Result<Name, Invalid> {
    let host = text.trim_matches(['[', ']']);
    match host.parse::<IpAddr>().is_ok() || DnsName::try_from(host).is_ok() {
        true => Ok(host.to_ascii_lowercase().into()),
        false => Err(format!(
            "expected a name or an address, without a scheme or a port, found {text:?}"
        )
        .into()),
    }
}

fn within<T>(text: &str, range: RangeInclusive<T>) -> Result<T, Invalid>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    let (least, most) = (range.start(), range.end());
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a number from {least} to {most}, found {text:?}").into())
}
