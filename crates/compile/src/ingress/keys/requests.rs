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
        |settings, text| set_large_buffers(&mut settings.head_limits, text),
    ),
    key(
        "client-header-buffer-size",
        "1k",
        "Is added to the limit on the whole head. A line may be this long too.",
        |settings, text| {
            let size = size_limit(text)?.filter(|size| *size <= LARGEST_HEAD);
            let size = size.ok_or_else(|| expected("a size from 1 to 64m", text))?;
            set(&mut settings.head_limits.first, Ok(size as usize))
        },
    ),
    key(
        "retry-non-idempotent",
        "false",
        "Adds `non_idempotent` to every route's `proxy-next-upstream`.",
        |settings, text| set(&mut settings.policy.retries.always_any_method, boolean(text)),
    ),
];

fn set_large_buffers(limits: &mut HeadLimits, text: &str) -> Result<(), Invalid> {
    let refusal = || expected("a number and a size such as `4 16k`, from 1k to 64m in all", text);
    let (number, size) = text.split_once(char::is_whitespace).ok_or_else(refusal)?;
    let line = size_limit(size.trim())?.ok_or_else(refusal)?;
    let head = line.saturating_mul(count(number)?.into());
    if !(1 << 10..=LARGEST_HEAD).contains(&head) {
        return Err(refusal());
    }
    (limits.large, limits.all_large) = (line as usize, head as usize);
    Ok(())
}
