//! How long connections last, to clients and to backends.

use crate::{
    Settings,
    annotations::{Declaration, declare, set, value::*},
};

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "keep-alive",
        "75",
        "Seconds that an idle client stays connected.",
        |settings, text| set(&mut settings.keep_alive, seconds(text)),
    ),
    declare(
        "keep-alive-requests",
        "1000",
        "Requests served on one client connection.",
        |settings, text| set(&mut settings.keep_alive_requests, count(text)),
    ),
    declare(
        "upstream-keepalive-connections",
        "320",
        "Idle backend connections that each worker keeps.",
        |settings, text| set(&mut settings.upstream_keepalive_connections, count(text)),
    ),
    declare(
        "upstream-keepalive-timeout",
        "60",
        "Seconds that an idle backend connection is kept.",
        |settings, text| set(&mut settings.upstream_keepalive_timeout, seconds(text)),
    ),
    declare(
        "upstream-keepalive-requests",
        "10000",
        "Requests sent on one backend connection.",
        |settings, text| set(&mut settings.upstream_keepalive_requests, count(text)),
    ),
    declare(
        "client-body-timeout",
        "60",
        "Seconds that a client may pause in a body.",
        |settings, text| set(&mut settings.client_body_timeout, seconds(text)),
    ),
    declare(
        "worker-shutdown-timeout",
        "240s",
        "How long open connections may go on after SIGTERM and the grace period.",
        |settings, text| set(&mut settings.drain_deadline, duration(text)),
    ),
];
