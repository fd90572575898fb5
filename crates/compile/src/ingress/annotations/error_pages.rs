//! The annotations that have a Service make the pages for errors.

use http::StatusCode;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "custom-http-errors",
        "",
        "The statuses whose page comes from the Service in `default-backend`, or else from `--default-backend-service`.",
        |policy, text| set(&mut policy.error_pages.statuses, statuses(text)),
    ),
    annotation(
        "disable-proxy-intercept-errors",
        "false",
        "Leaves a backend's own responses alone, so that only the proxy's errors get a page.",
        |policy, text| set(&mut policy.error_pages.spares_backends, boolean(text)),
    ),
];

pub(crate) fn statuses(text: &str) -> Result<Vec<StatusCode>, Invalid> {
    list(text).map(|code| status(code, 300..=599)).collect()
}
