//! The annotations that size nginx's buffers. Responses are streamed, so only the limit on their
//! head has any meaning here.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    value::*,
};

/// Browsers refuse a head long before this size, and a larger one would hold up a worker.
const LARGEST_HEAD: u64 = 1 << 20;

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "proxy-buffer-size",
        "64k",
        "The largest head of a response from an HTTP backend or an auth server, up to `1m`. Less than `64k` counts as `64k`.",
        set_head_limit,
    )
    .directive("proxy_buffer_size")
    .also_key(),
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

fn set_head_limit(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let size = size_limit(text)?.unwrap_or(0);
    policy.sending.head_limit = size.min(LARGEST_HEAD) as usize;
    match size > LARGEST_HEAD {
        true => Err(remark("it counts as 1m: a response whose head is over 1 MiB gets 502".into())),
        false => Ok(()),
    }
}
