//! The ConfigMap keys that say how long connections last, to clients and to backends.

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key("keep-alive", "75", "Seconds that an idle client stays connected.", |settings, text| {
        set(&mut settings.keep_alive, seconds(text))
    }),
    key(
        "keep-alive-requests",
        "1000",
        "Requests served on one client connection.",
        |settings, text| set(&mut settings.keep_alive_requests, count(text)),
    ),
    key(
        "upstream-keepalive-connections",
        "320",
        "Idle backend connections that each worker keeps.",
        |settings, text| set(&mut settings.upstream_keepalive_connections, count(text)),
    ),
    key(
        "upstream-keepalive-timeout",
        "60",
        "Seconds that an idle backend connection is kept.",
        |settings, text| set(&mut settings.upstream_keepalive_timeout, seconds(text)),
    ),
    key(
        "upstream-keepalive-requests",
        "10000",
        "Requests sent on one backend connection.",
        |settings, text| set(&mut settings.upstream_keepalive_requests, count(text)),
    ),
    key(
        "client-body-timeout",
        "60",
        "Seconds that a client may pause while it sends a request's body.",
        |settings, text| set(&mut settings.client_body_timeout, seconds(text)),
    ),
    key(
        "worker-shutdown-timeout",
        "240s",
        "How long open connections may go on after SIGTERM and the grace period.",
        |settings, text| set(&mut settings.drain_deadline, duration(text)),
    ),
];
