//! The auth server of all routes, and the paths that need no authentication.

use std::sync::Arc;

use lodesman_objects::{ConfigMap, Name};

use crate::{
    Policy, Settings, Template,
    annotations::{Closes, Declaration, Resolver, declare, set, value::*},
    policy::{backend_tls::on_or_true, external_auth::ExternalAuth},
    remote::RemoteUrl,
    snippet,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct GlobalAuth {
    pub global: ExternalAuth,
    open_paths: Vec<Name>,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "no-auth-locations",
        "/.well-known/acme-challenge",
        "Rules whose path starts with one of these ask for no password and no auth server.",
        |settings, text| {
            set(&mut settings.auth.open_paths, Ok(list(text).map(Name::from).collect::<Vec<_>>()))
        },
    ),
    declare::<Settings>(
        "global-auth-url",
        "",
        "The `auth-url` of every Ingress that has none.",
        |settings, text| {
            set(&mut settings.auth.global.url, RemoteUrl::parse(text, &settings.policy.variables))
        },
    )
    .guards_route(),
    declare::<Settings>(
        "global-auth-ssl-secret",
        "",
        "Its `lodesman/auth-ssl-secret`.",
        |settings, text| set(&mut settings.auth.global.tls.secret, reference(text)),
    )
    .guards_route(),
    declare("global-auth-ssl-verify", "on", "Its `lodesman/auth-ssl-verify`.", |settings, text| {
        set(&mut settings.auth.global.tls.is_off, on_or_true(text).map(|on| !on))
    }),
    declare::<Settings>("global-auth-method", "", "Its `auth-method`.", |settings, text| {
        settings.auth.global.set_method(text)
    })
    .guards_route(),
    declare("global-auth-signin", "", "Its `auth-signin`.", |settings, text| {
        settings.auth.global.set_signin(text, &settings.policy.variables)
    }),
    declare(
        "global-auth-signin-redirect-param",
        "",
        "Its `auth-signin-redirect-param`.",
        |settings, text| settings.auth.global.set_signin_parameter(text),
    ),
    declare::<Settings>(
        "global-auth-response-headers",
        "",
        "Its `auth-response-headers`.",
        |settings, text| settings.auth.global.set_response_headers(text),
    )
    .guards_route(),
    declare(
        "global-auth-request-redirect",
        "",
        "Its `auth-request-redirect`.",
        |settings, text| {
            let value = Template::parse(text, &settings.policy.variables).map_err(Invalid::from);
            set(&mut settings.auth.global.request_redirect, value)
        },
    ),
    declare(
        "global-auth-always-set-cookie",
        "false",
        "Its `auth-always-set-cookie`.",
        |settings, text| set(&mut settings.auth.global.always_sets_cookie, boolean(text)),
    ),
    declare("global-auth-cache-key", "", "Its `auth-cache-key`.", |settings, text| {
        settings.auth.global.set_cache_key(text, &settings.policy.variables)
    }),
    declare(
        "global-auth-cache-duration",
        "200 202 401 5m",
        "Its `auth-cache-duration`.",
        |settings, text| settings.auth.global.set_cache_duration(text),
    ),
    declare::<Settings>("global-auth-snippet", "", "Its `auth-snippet`.", |settings, text| {
        snippet::read_global_auth(&mut settings.auth.global.snippet, text, &settings.policy)
    })
    .guards_route(),
];

pub(super) fn resolve(settings: &mut Settings, resolver: &mut Resolver) {
    if settings.auth.global.is_on()
        && let Err(cause) = settings.auth.global.tls.resolve(resolver)
    {
        resolver.close(&mut settings.policy, Closes::Route, "global-auth-ssl-secret", cause);
    }
}

impl GlobalAuth {
    /// Unlike other keys, an empty `no-auth-locations` is not the default: it opens no path.
    pub(super) fn finish(&mut self, map: &ConfigMap) {
        if map.data.get("no-auth-locations").is_some_and(|paths| paths.trim().is_empty()) {
            self.open_paths.clear();
        }
    }

    /// The policy of a rule with this path.
    pub fn policy_for(&self, path: &str, policy: &Arc<Policy>) -> Arc<Policy> {
        let mut policy = policy.clone();
        if policy.authenticates() && self.open_paths.iter().any(|open| path.starts_with(&**open)) {
            let open = Arc::make_mut(&mut policy);
            // `auth-response-headers` stays, as the backend believes them on this path too.
            open.external_auth.url = None;
            open.basic_auth.users = None;
            // `/admin/../open` must not pass for a request with the same guards on both readings.
            open.add_guard("no-auth-locations");
        }
        policy
    }
}
