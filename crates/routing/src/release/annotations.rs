//! The annotations of both forms of a release.

use super::{MatchMode, grammar, record::RecordHead};
use crate::{
    Policy,
    annotations::{Declaration, Risk::*, declare, set, value::*},
};

pub(crate) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "service-match",
        "",
        "Rules that send a request to a Service by header, cookie or query.",
        |policy, text| set(&mut policy.rules.matches, Ok(grammar::matches(text))),
    )
    .risk(Medium),
    declare(
        "service-weight",
        "",
        "The relative weights of the Services that share a path.",
        |policy, text| set(&mut policy.rules.weights, Ok(grammar::weights(text))),
    ),
    declare(
        "lodesman/match-mode",
        "gate",
        "`gate`: only matching requests are split by weight. `pin`: a match wins, and the rest are split.",
        |policy, text| {
            let modes = [("gate", MatchMode::Gate), ("pin", MatchMode::Pin)];
            set(&mut policy.rules.mode, one_of(text, &modes))
        },
    ),
    declare(
        "lodesman/sticky-by",
        "",
        "`cookie(\"NAME\")`, `header(\"NAME\")`, `query(\"NAME\")` or `client-ip`: a hash of this value replaces the draw.",
        |policy, text| {
            set(&mut policy.rules.sticky_by, grammar::sticky_by(text).map_err(Invalid::from))
        },
    ),
    declare(
        "lodesman/release",
        "",
        "The record that `lodesman release` keeps. It changes no routing.",
        |policy, text| set(&mut policy.rules.record, Ok(RecordHead::read(text))),
    ),
    declare(
        "canary",
        "false",
        "Makes this Ingress a canary of the route with the same host, path and path type.",
        |policy, text| set(&mut policy.canary.enabled, boolean(text)),
    ),
    declare::<Policy>(
        "canary-by-header",
        "",
        "The header whose value, `always` or `never`, decides for the canary.",
        |policy, text| set(&mut policy.canary.header, header_name(text)),
    )
    .risk(Medium),
    declare::<Policy>(
        "canary-by-header-value",
        "",
        "The value of that header that selects the canary.",
        |policy, text| set(&mut policy.canary.header_value, header_value(text)),
    )
    .risk(Medium)
    .needs("canary-by-header"),
    declare::<Policy>(
        "canary-by-header-pattern",
        "",
        "A regular expression that is searched for in that header.",
        |policy, text| set(&mut policy.canary.header_pattern, pattern(text)),
    )
    .risk(Medium)
    .needs("canary-by-header"),
    declare::<Policy>(
        "canary-by-cookie",
        "",
        "The cookie whose value, `always` or `never`, decides for the canary.",
        |policy, text| set(&mut policy.canary.cookie, token(text)),
    )
    .risk(Medium),
    declare("canary-weight", "0", "The canary's share of the total.", |policy, text| {
        set(&mut policy.canary.weight, count(text))
    }),
    declare(
        "canary-weight-total",
        "100",
        "That total; less than 100 counts as 100.",
        |policy, text| set(&mut policy.canary.total, count(text).map(|total| total.max(100))),
    ),
];
