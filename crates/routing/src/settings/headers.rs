//! Headers on every route.

use http::{HeaderName, HeaderValue, header};
use lodesman_objects::Name;

use crate::{
    Settings, Template,
    annotations::{Declaration, Resolver, declare, set, value::*},
    policy::{headers::settable, response::SetHeader},
};

#[derive(Clone, Debug, Default)]
pub struct GlobalHeaders {
    pub server_tokens: bool,
    /// The value of `Strict-Transport-Security`.
    pub hsts: Option<HeaderValue>,
    has_hsts: bool,
    max_age: u32,
    includes_subdomains: bool,
    preloads: bool,
    to_clients: Option<Name>,
    to_backends: Option<Name>,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare("add-headers", "", "A ConfigMap of headers for every response.", |settings, text| {
        set(&mut settings.headers.to_clients, reference(text))
    }),
    declare(
        "proxy-set-headers",
        "",
        "A ConfigMap of headers for every backend.",
        |settings, text| set(&mut settings.headers.to_backends, reference(text)),
    ),
    declare("hide-headers", "", "Backends' headers that no client gets.", |settings, text| {
        set(&mut settings.response.hidden, settable_names(text))
    }),
    declare(
        "global-allowed-response-headers",
        "",
        "The names that `custom-headers` may set.",
        |settings, text| set(&mut settings.allowed_response_headers, settable_names(text)),
    ),
    declare(
        "enable-underscores-in-headers",
        "false",
        "Passes on request headers with `_` in the name, unless they pose as one that the proxy sets.",
        |settings, text| set(&mut settings.forwarding.allows_underscores, boolean(text)),
    ),
    declare("server-tokens", "false", "Sends a `Server` header.", |settings, text| {
        set(&mut settings.headers.server_tokens, boolean(text))
    }),
    declare(
        "allow-backend-server-header",
        "false",
        "Passes on the backend's.",
        |settings, text| {
            let passed = boolean(text)?.then_some(header::SERVER);
            set(&mut settings.response.passed, Ok(Vec::from_iter(passed)))
        },
    ),
    declare("hsts", "true", "Sends `Strict-Transport-Security` over HTTPS.", |settings, text| {
        set(&mut settings.headers.has_hsts, boolean(text))
    }),
    declare("hsts-max-age", "31536000", "That header's `max-age`.", |settings, text| {
        set(&mut settings.headers.max_age, count(text))
    }),
    declare("hsts-include-subdomains", "true", "Adds `includeSubDomains`.", |settings, text| {
        set(&mut settings.headers.includes_subdomains, boolean(text))
    }),
    declare("hsts-preload", "false", "Adds `preload`.", |settings, text| {
        set(&mut settings.headers.preloads, boolean(text))
    }),
];

pub(super) fn resolve(settings: &mut Settings, resolver: &mut Resolver) {
    let GlobalHeaders { to_clients, to_backends, .. } = settings.headers.clone();
    for (name, value) in read("add-headers", to_clients, &settings.policy.variables, resolver) {
        settings.response.set.push(SetHeader::new(name, value));
    }
    for (name, value) in
        read("proxy-set-headers", to_backends, &settings.policy.variables, resolver)
    {
        settings.policy.headers.set(name, value);
    }
}

impl GlobalHeaders {
    pub(super) fn finish(&mut self) {
        let subdomains = if self.includes_subdomains { "; includeSubDomains" } else { "" };
        let preload = if self.preloads { "; preload" } else { "" };
        let value = format!("max-age={}{subdomains}{preload}", self.max_age);
        self.hsts = HeaderValue::try_from(value).ok().filter(|_| self.has_hsts);
    }
}

fn settable_names(text: &str) -> Result<Vec<HeaderName>, Invalid> {
    Ok(list(text).map(settable).collect::<Result<_, _>>()?)
}

/// One bad entry costs only its own header.
fn read(
    key: &str,
    reference: Option<Name>,
    variables: &[Name],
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
