//! The ConfigMap keys that say how long connections last, to clients and to backends, and how many
//! threads serve them.

use std::num::NonZeroUsize;

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

/// The flow-control windows of all of a connection's streams must fit in 31 bits.
const MOST_HTTP2_STREAMS: u32 = 16_384;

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
        "upstream-keepalive-time",
        "1h",
        "A backend connection that has been open for this long is replaced.",
        |settings, text| set(&mut settings.upstream_keepalive_time, duration(text)),
    ),
    key(
        "http2-max-concurrent-streams",
        "128",
        "Requests that a client may have under way on one HTTP/2 connection.",
        |settings, text| set(&mut settings.http2_streams, number(text, 1..=MOST_HTTP2_STREAMS)),
    ),
    key(
        "client-header-timeout",
        "60",
        "Seconds that a client may take for its TLS handshake, or to send a request's head.",
        |settings, text| match seconds(text)? {
            limit if limit.is_zero() => Err(expected("at least one second", text)),
            limit => set(&mut settings.client_header_timeout, Ok(limit)),
        },
    ),
    key(
        "client-body-timeout",
        "60",
        "Seconds that a client may pause while it sends a request's body.",
        |settings, text| set(&mut settings.client_body_timeout, seconds(text)),
    ),
    key(
        "worker-processes",
        "auto",
        "How many threads take new connections; `auto` is one for each usable CPU. `--workers` overrides it.",
        |settings, text| {
            let count = (text != "auto").then(|| text.parse::<NonZeroUsize>()).transpose();
            set(&mut settings.workers, count.map_err(|_| expected("auto or a number from 1", text)))
        },
    ),
    key(
        "worker-shutdown-timeout",
        "240s",
        "How long open connections may go on after SIGTERM and the grace period.",
        |settings, text| set(&mut settings.drain_deadline, duration(text)),
    ),
];
