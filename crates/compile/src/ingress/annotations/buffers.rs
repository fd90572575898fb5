//! The annotations that only size nginx's buffers. They are accepted and change nothing, because
//! responses are streamed and a response head may always be 64 KiB.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    value::*,
};

const RESPONSE_HEAD_LIMIT: u64 = 64 << 10;

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    size("proxy-buffer-size", "A response's head may always be 64 KiB.").differs(head_too_large),
    size("proxy-busy-buffers-size", "Responses stream."),
    size("proxy-max-temp-file-size", "Responses never go to disk."),
    annotation("proxy-buffers-number", "", "Responses stream.", |_, text| count(text).map(drop))
        .also_key()
        .inert(),
    annotation(
        "proxy-buffering",
        "",
        "Responses always stream at the client's pace. Only `limit-rate` needs this to be `on`.",
        |policy, text| set(&mut policy.limits.is_buffered, switch(text)),
    )
    .also_key()
    .inert(),
];

const fn size(name: &'static str, help: &'static str) -> Declaration<IngressPolicy> {
    annotation(name, "", help, |_, text| size_limit(text).map(drop)).also_key().inert()
}

/// For `check`: a larger buffer lets nginx take a larger response head than we do.
fn head_too_large(size: &str) -> Option<String> {
    let message = "a response whose head is over 64 KiB gets 502";
    (size_limit(size).ok()?? > RESPONSE_HEAD_LIMIT).then(|| message.into())
}
