//! The annotations that Lodesman honours.

use super::{Declaration, Risk::*, declare, set, value::*};
use crate::{
    BackendProtocol, Policy,
    release::{MatchMode, grammar},
    rewrite::Rewrite,
};

pub static ANNOTATIONS: &[Declaration<Policy>] = &[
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
    .risk(Medium),
    declare::<Policy>(
        "canary-by-header-pattern",
        "",
        "A regular expression that is searched for in that header.",
        |policy, text| set(&mut policy.canary.header_pattern, pattern(text)),
    )
    .risk(Medium),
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
    declare(
        "use-regex",
        "false",
        "Makes every path of the host a case-insensitive regular expression, anchored at the start.",
        |policy, text| set(&mut policy.use_regex, boolean(text)),
    ),
    declare::<Policy>(
        "rewrite-target",
        "",
        "Replaces the whole path, with `$1` to `$9` for captures. A full URL redirects.",
        |policy, text| set(&mut policy.rewrite, Rewrite::parse(text).map_err(Invalid::from)),
    )
    .risk(Medium),
    declare::<Policy>(
        "x-forwarded-prefix",
        "",
        "Sent as `X-Forwarded-Prefix` with a rewritten request.",
        |policy, text| set(&mut policy.forwarded_prefix, header_value(text)),
    )
    .risk(Medium),
    declare(
        "default-backend",
        "",
        "The Service that answers, on its first port, when the route has no ready endpoint.",
        |policy, text| set(&mut policy.default_backend, service_name(text)),
    ),
    declare("backend-protocol", "HTTP", "`HTTP`, `HTTPS`, `GRPC` or `GRPCS`.", |policy, text| {
        use BackendProtocol::*;
        let protocols = [("HTTP", Http), ("HTTPS", Https), ("GRPC", Grpc), ("GRPCS", Grpcs)];
        set(&mut policy.protocol, one_of(text, &protocols))
    }),
    declare::<Policy>(
        "proxy-body-size",
        "1m",
        "The largest request body; `0` is unlimited.",
        |policy, text| set(&mut policy.body_limit, size_limit(text)),
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "proxy-connect-timeout",
        "5",
        "Seconds to wait for a connection to an endpoint.",
        |policy, text| set(&mut policy.timeouts.connect, seconds(text)),
    )
    .also_key(),
    declare::<Policy>(
        "proxy-read-timeout",
        "60",
        "Seconds that a backend may stay silent.",
        |policy, text| set(&mut policy.timeouts.read, seconds(text)),
    )
    .also_key(),
    declare::<Policy>(
        "proxy-send-timeout",
        "60",
        "Seconds that a backend may take no more of the request.",
        |policy, text| set(&mut policy.timeouts.send, seconds(text)),
    )
    .also_key(),
    declare::<Policy>(
        "ssl-redirect",
        "true",
        "Redirects HTTP to HTTPS when the host has a `tls` section.",
        |policy, text| set(&mut policy.ssl_redirect, boolean(text)),
    )
    .also_key(),
    declare::<Policy>(
        "force-ssl-redirect",
        "false",
        "Redirects HTTP to HTTPS even when it has none.",
        |policy, text| set(&mut policy.force_ssl_redirect, boolean(text)),
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "preserve-trailing-slash",
        "false",
        "Keeps a final slash in that redirect.",
        |policy, text| set(&mut policy.preserve_trailing_slash, boolean(text)),
    )
    .risk(Medium)
    .also_key(),
];
