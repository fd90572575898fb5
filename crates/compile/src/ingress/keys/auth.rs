//! The ConfigMap keys for an auth server on all routes, and for paths that need no authentication.

use lodesman_objects::Name;
use lodesman_route::Template;

use super::snippets::read_global_auth;
use crate::ingress::{
    annotations::external_auth::{
        set_cache_duration, set_cache_key, set_method, set_response_headers,
    },
    declaration::{Declaration, key, set},
    policy::Closes,
    resolver::Resolver,
    settings::IngressSettings,
    value::{url::remote_url, *},
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "no-auth-locations",
        "/.well-known/acme-challenge",
        "Rules whose path starts with one of these ask for no password and no auth server.",
        |settings, text| {
            set(&mut settings.auth.open_paths, Ok(list(text).map(Name::from).collect::<Vec<_>>()))
        },
    ),
    key(
        "global-auth-url",
        "",
        "The `auth-url` of every Ingress that has none.",
        |settings, text| {
            set(&mut settings.auth.global.url, remote_url(text, &settings.policy.variables))
        },
    )
    .guards_route(),
    key(
        "global-auth-ssl-secret",
        "",
        "`lodesman/auth-ssl-secret` for `global-auth-url`.",
        |settings, text| set(&mut settings.auth.options.tls.secret, reference(text)),
    )
    .guards_route(),
    key(
        "global-auth-ssl-verify",
        "on",
        "`lodesman/auth-ssl-verify` for `global-auth-url`.",
        |settings, text| set(&mut settings.auth.options.tls.is_off, on_or_true(text).map(|on| !on)),
    ),
    key("global-auth-method", "", "`auth-method` for `global-auth-url`.", |settings, text| {
        set_method(&mut settings.auth.global, text)
    })
    .guards_route(),
    key("global-auth-signin", "", "`auth-signin` for `global-auth-url`.", |settings, text| {
        settings.auth.options.set_signin(text, &settings.policy.variables)
    }),
    key(
        "global-auth-signin-redirect-param",
        "",
        "`auth-signin-redirect-param` for `global-auth-url`.",
        |settings, text| settings.auth.options.set_signin_parameter(text),
    ),
    key(
        "global-auth-response-headers",
        "",
        "`auth-response-headers` for `global-auth-url`.",
        |settings, text| set_response_headers(&mut settings.auth.global, text),
    )
    .guards_route(),
    key(
        "global-auth-request-redirect",
        "",
        "`auth-request-redirect` for `global-auth-url`.",
        |settings, text| {
            let value = Template::parse(text, &settings.policy.variables).map_err(Invalid::from);
            set(&mut settings.auth.options.request_redirect, value)
        },
    ),
    key(
        "global-auth-always-set-cookie",
        "false",
        "`auth-always-set-cookie` for `global-auth-url`.",
        |settings, text| set(&mut settings.auth.global.always_sets_cookie, boolean(text)),
    ),
    key(
        "global-auth-cache-key",
        "",
        "`auth-cache-key` for `global-auth-url`.",
        |settings, text| set_cache_key(&mut settings.auth.global, text, &settings.policy.variables),
    ),
    key(
        "global-auth-cache-duration",
        "200 202 401 5m",
        "`auth-cache-duration` for `global-auth-url`.",
        |settings, text| set_cache_duration(&mut settings.auth.global, text),
    ),
    key("global-auth-snippet", "", "`auth-snippet` for `global-auth-url`.", |settings, text| {
        read_global_auth(&mut settings.auth.options.snippet, text, &settings.policy)
    })
    .snippet()
    .guards_route(),
];

pub(super) fn resolve(settings: &mut IngressSettings, resolver: &mut Resolver) {
    if settings.auth.global.is_on()
        && let Err(cause) =
            settings.auth.options.tls.resolve(&mut settings.auth.global.tls, resolver)
    {
        resolver.close(&mut settings.policy, Closes::Route, "global-auth-ssl-secret", cause);
    }
}
