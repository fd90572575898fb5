//! The ConfigMap keys for the size of a request's head, and for retries on all routes.

use lodesman_route::settings::requests::HeadLimits;

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::*,
};

const LARGEST_HEAD: u64 = 64 << 20;

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "large-client-header-buffers",
        "4 8k",
        "`NUMBER SIZE`: each line of a request's head may be `SIZE` long, and the whole head `NUMBER` times that.",
        |settings, text| set(&mut settings.head_limits, head_limits(text)),
    ),
    key(
        "retry-non-idempotent",
        "false",
        "Adds `non_idempotent` to every route's `proxy-next-upstream`.",
        |settings, text| set(&mut settings.policy.retries.always_any_method, boolean(text)),
    ),
];

fn head_limits(text: &str) -> Result<HeadLimits, Invalid> {
    let refusal = || expected("a number and a size such as `4 16k`, from 1k to 64m in all", text);
    let (number, size) = text.split_once(char::is_whitespace).ok_or_else(refusal)?;
    let line = size_limit(size.trim())?.ok_or_else(refusal)?;
    let head = line.saturating_mul(count(number)?.into());
    let limits = HeadLimits { line: line as usize, head: head as usize };
    (1 << 10..=LARGEST_HEAD).contains(&head).then_some(limits).ok_or_else(refusal)
}
