//! The `auth-*` annotations that are about an auth server.

use crate::{
    Policy, Template,
    annotations::{Declaration, Risk::*, declare, set, value::*},
    policy::backend_tls::on_or_true,
    remote::RemoteUrl,
};

pub(crate) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "auth-url",
        "",
        "Asked about each request: 2xx lets it in, 401 and 403 are passed on, all else is a 500.",
        |policy, text| {
            set(&mut policy.external_auth.url, RemoteUrl::parse(text, &policy.variables))
        },
    )
    .risk(High)
    .guards_route(),
    declare::<Policy>(
        "lodesman/auth-ssl-secret",
        "",
        "The Secret whose `ca.crt` judges its certificate, in place of the controller's authorities.",
        |policy, text| set(&mut policy.external_auth.tls.secret, reference(text)),
    )
    .risk(Medium)
    .guards_route()
    .needs("auth-url"),
    declare::<Policy>(
        "lodesman/auth-ssl-verify",
        "on",
        "`off` accepts any certificate from it.",
        |policy, text| set(&mut policy.external_auth.tls.is_off, on_or_true(text).map(|on| !on)),
    )
    .guards_route()
    .needs("auth-url"),
    declare::<Policy>("auth-method", "", "Its method, in place of `GET`.", |policy, text| {
        policy.external_auth.set_method(text)
    })
    .guards_route()
    .needs("auth-url"),
    declare::<Policy>(
        "auth-signin",
        "",
        "Where a 401 redirects to. The request's URL is added to the query.",
        |policy, text| policy.external_auth.set_signin(text, &policy.variables),
    )
    .risk(High)
    .needs("auth-url"),
    declare::<Policy>(
        "auth-signin-redirect-param",
        "",
        "The parameter that holds that URL, in place of `rd`.",
        |policy, text| policy.external_auth.set_signin_parameter(text),
    )
    .risk(Medium)
    .needs("auth-signin"),
    declare::<Policy>(
        "auth-response-headers",
        "",
        "The headers that the backend gets from the auth server, and never from a client.",
        |policy, text| policy.external_auth.set_response_headers(text),
    )
    .risk(Medium)
    .guards_route()
    .needs("auth-url"),
    declare::<Policy>(
        "auth-proxy-set-headers",
        "",
        "A ConfigMap of headers for the auth server.",
        |policy, text| set(&mut policy.external_auth.header_map, reference(text)),
    )
    .risk(Medium)
    .guards_route()
    .needs("auth-url"),
    declare::<Policy>(
        "auth-request-redirect",
        "",
        "Sent as `X-Auth-Request-Redirect`, in place of the request's path and query.",
        |policy, text| {
            let value = Template::parse(text, &policy.variables).map_err(Invalid::from);
            set(&mut policy.external_auth.request_redirect, value)
        },
    )
    .risk(Medium)
    .needs("auth-url"),
    declare::<Policy>(
        "auth-always-set-cookie",
        "false",
        "Passes on the auth server's cookies with an error too.",
        |policy, text| set(&mut policy.external_auth.always_sets_cookie, boolean(text)),
    )
    .needs("auth-url"),
    declare::<Policy>(
        "auth-cache-key",
        "",
        "Requests for which this is the same share one answer, as with `$http_authorization`.",
        |policy, text| policy.external_auth.set_cache_key(text, &policy.variables),
    )
    .risk(Medium)
    .guards_route()
    .needs("auth-url"),
    declare::<Policy>(
        "auth-cache-duration",
        "200 202 401 5m",
        "Which answers are kept, and for how long. Commas separate several entries.",
        |policy, text| policy.external_auth.set_cache_duration(text),
    )
    .risk(Medium)
    .guards_route()
    .needs("auth-cache-key"),
    declare::<Policy>(
        "enable-global-auth",
        "true",
        "Asks `global-auth-url`, if there is no `auth-url`.",
        |policy, text| set(&mut policy.external_auth.skips_global, boolean(text).map(|asks| !asks)),
    )
    .guards_route(),
];
