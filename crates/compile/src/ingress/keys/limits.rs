//! The ConfigMap keys that say whom rate and connection limits count, and how they refuse.

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "limit-req-status-code",
        "503",
        "The status for a request over `limit-rps` or `limit-rpm`.",
        |settings, text| set(&mut settings.limits.rate_status, status(text, 400..=599)),
    ),
    key(
        "limit-conn-status-code",
        "503",
        "The status for a request over `limit-connections`.",
        |settings, text| set(&mut settings.limits.connection_status, status(text, 400..=599)),
    ),
    key(
        "limit-conn-zone-variable",
        "$binary_remote_addr",
        "The value that tells clients apart, for `limit-rps`, `limit-rpm` and `limit-connections`. A request for which it is empty is not limited.",
        |settings, text| {
            let client = settings.policy.template(text);
            set(&mut settings.limits.client, client)
        },
    ),
];
