//! The ConfigMap keys that have a Service make the pages for errors.

use crate::ingress::{
    annotations::error_pages::statuses,
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

pub(crate) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "custom-http-errors",
        "",
        "The statuses whose page comes from `--default-backend-service`, for Ingresses that list none.",
        |settings, text| set(&mut settings.error_pages.statuses, statuses(text)),
    ),
    key(
        "disable-proxy-intercept-errors",
        "false",
        "Leaves backends' own responses alone, so that only the proxy's errors get a page.",
        |settings, text| set(&mut settings.error_pages.spares_backends, boolean(text)),
    ),
];
