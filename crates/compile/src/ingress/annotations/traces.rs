//! The annotations for OpenTelemetry tracing.

use std::sync::Arc;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "enable-opentelemetry",
        "",
        "Turns tracing on or off for this Ingress, whatever the ConfigMap's key says.",
        |policy, text| set(&mut policy.traces.is_enabled, boolean(text)),
    ),
    annotation(
        "opentelemetry-trust-incoming-span",
        "",
        "Whether a client's `traceparent` is continued, whatever the ConfigMap's key says.",
        |policy, text| set(&mut policy.traces.trusts_incoming, boolean(text)),
    ),
    annotation(
        "opentelemetry-operation-name",
        "",
        "The name of this Ingress's spans. It may hold variables.",
        |policy, text| {
            let name = policy.template(text).map(Arc::new);
            set(&mut policy.traces.operation, name)
        },
    )
    .risk(Risk::Medium),
];
