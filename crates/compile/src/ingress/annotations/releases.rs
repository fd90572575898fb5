//! The annotations for canary releases, both within one Ingress and with a second Ingress.

use std::sync::Arc;

use lodesman_route::policy::record::RecordHead;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    split::{grammar, rules::MatchMode},
    value::*,
};

pub(crate) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "service-match",
        "",
        "Rules that send a request to a Service by header, cookie or query.",
        |policy, text| set(&mut policy.rules.matches, Ok(grammar::matches(text))),
    )
    .extension()
    .untrimmed()
    .risk(Risk::Medium),
    annotation(
        "service-weight",
        "",
        "The relative weights of the Services that share a path.",
        |policy, text| set(&mut policy.rules.weights, Ok(grammar::weights(text))),
    )
    .extension()
    .untrimmed(),
    annotation(
        "lodesman/match-mode",
        "gate",
        "`gate`: only matching requests are split by weight. `pin`: a match wins, and the rest are split.",
        |policy, text| {
            let modes = [("gate", MatchMode::Gate), ("pin", MatchMode::Pin)];
            set(&mut policy.rules.mode, one_of(text, &modes))
        },
    ),
    annotation(
        "lodesman/sticky-by",
        "",
        "Keeps a client on one Service, by a hash of `cookie(\"NAME\")`, `header(\"NAME\")`, `query(\"NAME\")` or `client-ip`.",
        |policy, text| set(&mut policy.sticky_by, Ok(Arc::new(grammar::sticky_by(text)?))),
    ),
    annotation(
        "lodesman/release",
        "",
        "The record that `lodesman release` keeps. It changes no routing.",
        |policy, text| set(&mut *policy.record, Ok(record_head(text))),
    ),
    annotation(
        "lodesman/runs",
        "",
        "The runs that `lodesman release run` has handed to the release controller. It changes no routing.",
        |_, _| Ok(()),
    ),
    annotation(
        "canary",
        "false",
        "Makes this Ingress a canary of the route with the same host, path and path type.",
        |policy, text| set(&mut policy.canary.enabled, boolean(text)),
    )
    .canary_brings()
    .if_invalid(serve_nothing),
    annotation(
        "canary-by-header",
        "",
        "A header that sends a request to the canary with the value `always`, and to the primary with `never`.",
        |policy, text| set(&mut policy.canary.header, header_name(text)),
    )
    .canary_brings()
    .if_invalid(withhold_canary)
    .risk(Risk::Medium),
    annotation(
        "canary-by-header-value",
        "",
        "The value of that header that sends a request to the canary, in place of `always`.",
        |policy, text| set(&mut policy.canary.header_value, header_value(text)),
    )
    .canary_brings()
    .if_invalid(withhold_canary)
    .risk(Risk::Medium)
    .needs("canary-by-header"),
    annotation(
        "canary-by-header-pattern",
        "",
        "A regular expression. A request goes to the canary if that header contains a match.",
        |policy, text| set(&mut policy.canary.header_pattern, pattern(text)),
    )
    .canary_brings()
    .if_invalid(withhold_canary)
    .risk(Risk::Medium)
    .needs("canary-by-header"),
    annotation(
        "canary-by-cookie",
        "",
        "A cookie that sends a request to the canary with the value `always`, and to the primary with `never`.",
        |policy, text| set(&mut policy.canary.cookie, token(text)),
    )
    .canary_brings()
    .if_invalid(withhold_canary)
    .risk(Risk::Medium),
    annotation(
        "canary-weight",
        "0",
        "The canary's share of requests, out of `canary-weight-total`.",
        |policy, text| set(&mut policy.canary.weight, count(text)),
    )
    .canary_brings()
    .if_invalid(drop_weight),
    annotation(
        "canary-weight-total",
        "100",
        "The total that `canary-weight` is a share of. Less than 100 counts as 100.",
        |policy, text| set(&mut policy.canary.total, count(text).map(|total| total.max(100))),
    )
    .canary_brings()
    .if_invalid(drop_weight),
];

/// The record changes no routing, so a damaged one is read as empty.
fn record_head(text: &str) -> RecordHead {
    serde_json::from_str(text).map(RecordHead::checked).unwrap_or_default()
}

/// If a bad `canary` were read as "false", the Ingress could take over its primary's route.
fn serve_nothing(policy: &mut IngressPolicy) -> &'static str {
    policy.canary.enabled = true;
    policy.canary.is_withheld = true;
    "the Ingress serves nothing"
}

fn withhold_canary(policy: &mut IngressPolicy) -> &'static str {
    policy.canary.is_withheld = true;
    "the canary gets no traffic"
}

fn drop_weight(policy: &mut IngressPolicy) -> &'static str {
    policy.canary.has_broken_weight = true;
    "only its header and cookie lead to the canary"
}
