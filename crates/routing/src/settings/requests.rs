//! The size of a request's head, and retries on all routes.

use crate::{
    Settings,
    annotations::{Declaration, declare, set, value::*},
};

const LARGEST_HEAD: u64 = 64 << 20;

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeadLimits {
    pub line: usize,
    pub head: usize,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "large-client-header-buffers",
        "4 8k",
        "`NUMBER SIZE`: each line of a request's head may have that size, and the head that many times as much.",
        |settings, text| set(&mut settings.head_limits, head_limits(text)),
    ),
    declare(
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
