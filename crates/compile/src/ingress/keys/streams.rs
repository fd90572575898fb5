//! The ConfigMap keys for TCP and UDP services.

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "proxy-stream-timeout",
        "600s",
        "How long a TCP service's connection, or a UDP session, may be silent.",
        |settings, text| set(&mut settings.streams.idle_limit, duration(text)),
    ),
    key(
        "proxy-stream-responses",
        "1",
        "A UDP session ends once each datagram has had this many replies.",
        |settings, text| set(&mut settings.streams.responses, count(text)),
    ),
    key(
        "proxy-stream-next-upstream",
        "true",
        "Tries another endpoint when a TCP connection cannot be made.",
        |settings, text| set(&mut settings.streams.retries, boolean(text)),
    ),
    key(
        "proxy-stream-next-upstream-tries",
        "3",
        "How many endpoints are tried; `0` is all.",
        |settings, text| set(&mut settings.streams.tries, count(text)),
    ),
];
