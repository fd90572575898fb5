//! The ConfigMap keys for headers on every route.

use http::HeaderValue;
use lodesman_http::{HeaderName, header};
use lodesman_objects::Name;
use lodesman_route::{Template, policy::response::SetHeader, template::Variables};

use crate::ingress::{
    declaration::{Declaration, key, set},
    resolver::Resolver,
    settings::{HeaderOptions, IngressSettings},
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key("add-headers", "", "A ConfigMap of headers for every response.", |settings, text| {
        set(&mut settings.header_options.to_clients, reference(text))
    }),
    key("proxy-set-headers", "", "A ConfigMap of headers for every backend.", |settings, text| {
        set(&mut settings.header_options.to_backends, reference(text))
    }),
    key(
        "hide-headers",
        "",
        "The headers to remove from backends' responses, separated by commas.",
        |settings, text| set(&mut settings.response.hidden, settable_names(text)),
    ),
    key(
        "global-allowed-response-headers",
        "",
        "The names that `custom-headers` may set.",
        |settings, text| set(&mut settings.allowed_response_headers, settable_names(text)),
    ),
    key(
        "enable-underscores-in-headers",
        "false",
        "Passes on request headers with `_` in the name, except those that imitate one that the proxy sets, such as `X_Real_IP`.",
        |settings, text| set(&mut settings.forwarding.allows_underscores, boolean(text)),
    ),
    key(
        "ignore-invalid-headers",
        "true",
        "Drops request headers whose names have anything but letters, digits and `-`. If off, only those that imitate one that the proxy sets are dropped.",
        |settings, text| set(&mut settings.forwarding.allows_odd_names, Ok(!boolean(text)?)),
    ),
    key(
        "generate-request-id",
        "true",
        "Makes up an `X-Request-ID` for a request that has none.",
        |settings, text| set(&mut settings.headers.omits_request_id, Ok(!boolean(text)?)),
    ),
    key(
        "proxy-add-original-uri-header",
        "false",
        "Sends backends `X-Original-URI`, which is the path and query before any rewrite.",
        |settings, text| set(&mut settings.header_options.adds_original_uri, boolean(text)),
    ),
    key("server-tokens", "false", "Sends a `Server` header.", |settings, text| {
        set(&mut settings.headers.server_tokens, boolean(text))
    }),
    key(
        "allow-backend-server-header",
        "false",
        "Passes on the backend's `Server` header, if `server-tokens` is on.",
        |settings, text| {
            let passed = boolean(text)?.then_some(header::SERVER);
            set(&mut settings.response.passed, Ok(Vec::from_iter(passed)))
        },
    ),
    key("hsts", "true", "Sends `Strict-Transport-Security` over HTTPS.", |settings, text| {
        set(&mut settings.header_options.has_hsts, boolean(text))
    }),
    key(
        "hsts-max-age",
        "31536000",
        "The `max-age` of `Strict-Transport-Security`.",
        |settings, text| set(&mut settings.header_options.max_age, count(text)),
    ),
    key(
        "hsts-include-subdomains",
        "true",
        "Adds `includeSubDomains` to that header.",
        |settings, text| set(&mut settings.header_options.includes_subdomains, boolean(text)),
    ),
    key("hsts-preload", "false", "Adds `preload` to that header.", |settings, text| {
        set(&mut settings.header_options.preloads, boolean(text))
    }),
];

pub(super) fn resolve(settings: &mut IngressSettings, resolver: &mut Resolver) {
    build_hsts(settings);
    if !settings.headers.server_tokens && settings.response.passed.contains(&header::SERVER) {
        settings.response.passed.retain(|name| *name != header::SERVER);
        resolver.warn_moot("allow-backend-server-header", "it needs `server-tokens: \"true\"`");
    }
    if settings.header_options.adds_original_uri
        && let Ok(target) = Template::parse("$request_uri", &Variables::default())
    {
        settings.policy.headers.set(HeaderName::from_static("X-Original-URI"), target);
    }
    let HeaderOptions { to_clients, to_backends, .. } = settings.header_options.clone();
    for (name, value) in read("add-headers", to_clients, &settings.policy.variables, resolver) {
        settings.response.set.push(SetHeader::new(name, value));
    }
    for (name, value) in
        read("proxy-set-headers", to_backends, &settings.policy.variables, resolver)
    {
        settings.policy.headers.set(name, value);
    }
}

/// Joins the `hsts*` keys into the value of `Strict-Transport-Security`.
pub(super) fn build_hsts(settings: &mut IngressSettings) {
    let HeaderOptions { has_hsts, max_age, includes_subdomains, preloads, .. } =
        settings.header_options;
    let subdomains = if includes_subdomains { "; includeSubDomains" } else { "" };
    let preload = if preloads { "; preload" } else { "" };
    let value = format!("max-age={max_age}{subdomains}{preload}");
    settings.headers.hsts = HeaderValue::try_from(value).ok().filter(|_| has_hsts);
}

fn settable_names(text: &str) -> Result<Vec<HeaderName>, Invalid> {
    Ok(list(text).map(settable).collect::<Result<_, _>>()?)
}

/// Reads a ConfigMap of headers. A bad entry is reported and skipped, and the others still apply.
fn read(
    key: &str,
    reference: Option<Name>,
    variables: &Variables,
    resolver: &mut Resolver,
) -> Vec<(HeaderName, Template)> {
    let map = reference.map(|reference| resolver.config_map(&reference)).transpose();
    let map = map.unwrap_or_else(|cause| {
        resolver.warn(key, cause).help = Some("its headers are not sent".into());
        None
    });
    let mut headers = Vec::new();
    for (name, value) in map.iter().flat_map(|map| &map.data) {
        let value = value.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        match settable(name).and_then(|name| Ok((name, Template::parse(&value, variables)?))) {
            Ok(header) => headers.push(header),
            Err(cause) => drop(resolver.warn(key, format!("{name:?} is not sent: {cause}"))),
        }
    }
    headers
}
