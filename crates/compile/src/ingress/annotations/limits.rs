//! The annotations that limit how much one client may ask for.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    resolver::Resolver,
    value::{addresses::ranges, *},
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation("limit-rps", "", "The most requests a second from one client.", |policy, text| {
        set(&mut policy.limits.per_second, count(text))
    }),
    annotation("limit-rpm", "", "The most requests a minute from one client.", |policy, text| {
        set(&mut policy.limits.per_minute, count(text))
    }),
    annotation(
        "limit-burst-multiplier",
        "5",
        "The size of a burst, as a multiple of the rate. With `limit-rps: 10` and 5, a client may be 50 requests ahead.",
        |policy, text| set(&mut policy.limits.burst_multiplier, count(text)),
    ),
    annotation(
        "limit-connections",
        "",
        "The most requests that one client may have in progress at once.",
        |policy, text| set(&mut policy.limits.connections, count(text)),
    ),
    annotation(
        "limit-allowlist",
        "",
        "The addresses and ranges that are exempt from the three limits above.",
        |policy, text| set(&mut policy.limits.exempt, ranges(text)),
    )
    .alias("limit-whitelist"),
    annotation(
        "limit-rate",
        "0",
        "KiB a second for each response; `0` is unlimited. It needs `proxy-buffering: \"on\"`.",
        |policy, text| set(&mut policy.limits.pace.bytes_per_second, kibibytes(text)),
    )
    .also_key(),
    annotation(
        "limit-rate-after",
        "0",
        "KiB of each response that are sent at full speed first.",
        |policy, text| set(&mut policy.limits.pace.free_bytes, kibibytes(text)),
    )
    .also_key(),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let (own, global) = (&policy.limits, &resolver.settings.policy.limits);
    if ![0, global.pace.bytes_per_second].contains(&own.pace.bytes_per_second) && !own.is_buffered {
        let message = "this has no effect without `proxy-buffering: \"on\"`";
        resolver.warn_moot("limit-rate", message);
    }
}

fn kibibytes(text: &str) -> Result<u64, Invalid> {
    Ok(u64::from(count(text)?) << 10)
}
