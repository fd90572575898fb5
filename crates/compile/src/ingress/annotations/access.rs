//! The annotations that say which client addresses may reach a route.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::{addresses::ranges, *},
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "allowlist-source-range",
        "",
        "The addresses and ranges, separated by commas, that may connect. Others get 403.",
        |policy, text| set(&mut policy.access.allowed, ranges(text)),
    )
    .empty_is_invalid()
    .alias("whitelist-source-range")
    .risk(Risk::Medium)
    .also_key()
    .guards_route(),
    annotation(
        "denylist-source-range",
        "",
        "The addresses and ranges that get 403, even if the allow list has them too.",
        |policy, text| set(&mut policy.access.denied, ranges(text)),
    )
    .risk(Risk::Medium)
    .also_key()
    .guards_route(),
    annotation(
        "satisfy",
        "all",
        "With `any`, passing one check is enough: the allow list, the password or the auth server. `all` needs every one.",
        |policy, text| {
            set(&mut policy.access.satisfies_any, one_of(text, &[("all", false), ("any", true)]))
        },
    )
    .guards_route(),
    annotation(
        "lodesman/guard-other-spellings",
        "true",
        "Applies the guards of `/admin` to `/ADMIN` and `/%2561dmin` too, and those of an Exact path to that path with a final slash.",
        |policy, text| set(&mut policy.guards_other_spellings, boolean(text)),
    )
    .restores_upstream(),
];
