//! The annotations that say when a failed request is sent again.

use lodesman_route::policy::retries::{Conditions, STATUSES};

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "proxy-next-upstream",
        "error timeout",
        "What leads to another try: `error`, `timeout`, `invalid_header`, `http_403`, `_404`, `_429`, `_500`, `_502`, `_503`, `_504`; `non_idempotent`; or `off`.",
        |policy, text| set(&mut policy.retries.on, conditions(text)),
    )
    .directive("proxy_next_upstream")
    .risk(Risk::Medium)
    .also_key(),
    annotation(
        "proxy-next-upstream-tries",
        "3",
        "The number of tries in all, at most 100. `0` is one for each endpoint.",
        |policy, text| set(&mut policy.retries.tries, count(text)),
    )
    .directive("proxy_next_upstream_tries")
    .also_key(),
    annotation(
        "proxy-next-upstream-timeout",
        "0",
        "Seconds after which no further try starts; `0` is no limit.",
        |policy, text| set(&mut policy.retries.time_limit, seconds(text)),
    )
    .directive("proxy_next_upstream_timeout")
    .also_key(),
];

pub(super) fn conditions(text: &str) -> Result<Conditions, Invalid> {
    let (mut on, mut is_off) = (Conditions::default(), false);
    for word in text.split_whitespace() {
        let status = STATUSES.iter().position(|status| word == format!("http_{status}"));
        *match (word, status) {
            (_, Some(index)) => &mut on.statuses[index],
            ("error", _) => &mut on.error,
            ("timeout", _) => &mut on.timeout,
            ("invalid_header", _) => &mut on.invalid_header,
            ("non_idempotent", _) => &mut on.any_method,
            ("off", _) => &mut is_off,
            _ => return Err(expected("a condition such as error, timeout or http_502", word)),
        } = true;
    }
    Ok(if is_off { Conditions::default() } else { on })
}
