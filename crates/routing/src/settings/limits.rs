//! Whom rate and connection limits count, and how they refuse.

use http::StatusCode;

use crate::{
    Settings, Template,
    annotations::{Declaration, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub struct LimitSettings {
    pub rate_status: StatusCode,
    pub connection_status: StatusCode,
    pub(crate) client: Template,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "limit-req-status-code",
        "503",
        "The status for a request over `limit-rps` or `limit-rpm`.",
        |settings, text| set(&mut settings.limits.rate_status, status(text, 400..=599)),
    ),
    declare(
        "limit-conn-status-code",
        "503",
        "The status for one over `limit-connections`.",
        |settings, text| set(&mut settings.limits.connection_status, status(text, 400..=599)),
    ),
    declare(
        "limit-conn-zone-variable",
        "$binary_remote_addr",
        "What tells clients apart, for all three. A request for which it is empty is not limited.",
        |settings, text| set(&mut settings.limits.client, settings.policy.template(text)),
    ),
];
