//! Hands an error to a backend that makes pages for errors.

use http::{HeaderName, HeaderValue, StatusCode, header};

use crate::telemetry::Record;

/// Tells the backend whose error it covers.
pub(super) fn describe(record: &mut Record, status: StatusCode) {
    let Some(route) = record.route.clone() else { return };
    let backend = route.members().next().map(|member| &member.backend);
    let text = |text: &str| HeaderValue::from_str(text).ok();
    let headers = [
        ("x-code", text(status.as_str())),
        ("x-format", record.head.headers.get(header::ACCEPT).cloned()),
        ("x-namespace", route.ingress.as_ref().and_then(|key| text(&key.namespace))),
        ("x-ingress-name", route.ingress.as_ref().and_then(|key| text(&key.name))),
        ("x-service-name", backend.and_then(|backend| text(&backend.service.name))),
        ("x-service-port", backend.and_then(|backend| text(&backend.port.to_string()))),
    ];
    let headers = headers.map(|(name, value)| (HeaderName::from_static(name), value));
    record.extras().to_backend.extend(headers);
}
