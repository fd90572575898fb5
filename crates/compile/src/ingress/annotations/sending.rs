//! The annotations for the form in which a request reaches an HTTP backend.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "proxy-request-buffering",
        "on",
        "`on` reads a request's whole body before it connects to a backend. `off` streams it.",
        |policy, text| set(&mut policy.sending.buffers, switch(text)),
    )
    .directive("proxy_request_buffering")
    .also_key(),
    annotation(
        "client-body-buffer-size",
        "64k",
        "A buffered request body that is larger than this goes to disk. Less than `64k` counts as `64k`.",
        |policy, text| {
            let bytes = size_limit(text)?.unwrap_or(0);
            set(&mut policy.sending.memory, Ok(usize::try_from(bytes).unwrap_or(usize::MAX)))
        },
    )
    .directive("client_body_buffer_size")
    .also_key(),
    annotation(
        "proxy-http-version",
        "1.1",
        "`1.1` or `1.0`, towards an HTTP backend.",
        |policy, text| {
            set(&mut policy.sending.is_http10, one_of(text, &[("1.1", false), ("1.0", true)]))
        },
    )
    .directive("proxy_http_version")
    .also_key(),
    annotation(
        "connection-proxy-header",
        "",
        "The `Connection` header that a backend gets: `close` or `keep-alive`.",
        |policy, text| {
            let choices = ["close", "keep-alive"].map(|choice| (choice, choice));
            set(&mut policy.sending.connection, one_of(text, &choices))
        },
    ),
];
