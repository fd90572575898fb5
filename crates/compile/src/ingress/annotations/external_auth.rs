//! The `auth-*` annotations that are about an auth server.

mod resolve;

use lodesman_objects::Reason;
use lodesman_route::{
    Template,
    hash::identity,
    policy::{
        external_auth::{ExternalAuth, Lifetimes},
        remote::RemoteUrl,
    },
    template::Variables,
};

pub(super) use self::resolve::resolve;
use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::{IngressPolicy, options::AuthOptions},
    resolver::Resolver,
    risk::Risk,
    value::{
        url::{keeps_no_client_port, remote_url},
        *,
    },
};

pub(crate) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "auth-url",
        "",
        "The URL of an auth server that is asked about each request. A 2xx lets the request in, 401 and 403 go to the client, and anything else gives 500.",
        |policy, text| {
            let url = remote_url(text, &policy.variables);
            set(&mut policy.external_auth.url, url)
        },
    )
    .reads_request()
    .differs(keeps_no_client_port)
    .risk(Risk::High)
    .guards_route(),
    annotation(
        "lodesman/auth-ssl-secret",
        "",
        "The Secret whose `ca.crt` verifies the auth server, in place of the controller's authorities.",
        |policy, text| set(&mut policy.auth.tls.secret, reference(text)),
    )
    .risk(Risk::Medium)
    .guards_route()
    .needs("auth-url"),
    annotation(
        "lodesman/auth-ssl-verify",
        "on",
        "`off` accepts any certificate from the auth server.",
        |policy, text| set(&mut policy.auth.tls.is_off, on_or_true(text).map(|on| !on)),
    )
    .restores_upstream()
    .guards_route()
    .needs("auth-url"),
    annotation(
        "auth-method",
        "",
        "The method of the request to the auth server, in place of `GET`.",
        |policy, text| set_method(&mut policy.external_auth, text),
    )
    .guards_route()
    .needs("auth-url"),
    annotation(
        "auth-signin",
        "",
        "The URL that a client is redirected to when the auth server answers 401. The request's own URL is added to its query.",
        |policy, text| policy.auth.set_signin(text, &policy.variables),
    )
    .risk(Risk::High)
    .needs("auth-url"),
    annotation(
        "auth-signin-redirect-param",
        "",
        "The query parameter that holds the request's own URL, in place of `rd`.",
        |policy, text| policy.auth.set_signin_parameter(text),
    )
    .risk(Risk::Medium)
    .needs("auth-signin"),
    annotation(
        "auth-response-headers",
        "",
        "The headers that the backend gets from the auth server, and never from a client.",
        |policy, text| set_response_headers(&mut policy.external_auth, text),
    )
    .risk(Risk::Medium)
    .guards_route()
    .needs("auth-url"),
    annotation(
        "auth-proxy-set-headers",
        "",
        "A ConfigMap of headers for the auth server.",
        |policy, text| set(&mut policy.auth.header_map, reference(text)),
    )
    .risk(Risk::Medium)
    .guards_route()
    .needs("auth-url"),
    annotation(
        "auth-request-redirect",
        "",
        "Sent as `X-Auth-Request-Redirect`, in place of the request's path and query.",
        |policy, text| {
            let value = Template::parse(text, &policy.variables).map_err(Invalid::from);
            set(&mut policy.auth.request_redirect, value)
        },
    )
    .risk(Risk::Medium)
    .needs("auth-url"),
    annotation(
        "auth-always-set-cookie",
        "false",
        "Passes the auth server's cookies to the client even when the response is an error.",
        |policy, text| set(&mut policy.external_auth.always_sets_cookie, boolean(text)),
    )
    .needs("auth-url"),
    annotation(
        "auth-cache-key",
        "",
        "Text with variables, such as `$http_authorization`. Requests with the same value share one answer of the auth server.",
        |policy, text| {
            let variables = policy.variables.clone();
            set_cache_key(&mut policy.external_auth, text, &variables)
        },
    )
    .risk(Risk::Medium)
    .guards_route()
    .needs("auth-url"),
    annotation(
        "auth-cache-duration",
        "200 202 401 5m",
        "The statuses of the auth server that are cached, and for how long. Commas separate several entries.",
        |policy, text| set_cache_duration(&mut policy.external_auth, text),
    )
    .risk(Risk::Medium)
    .guards_route()
    .needs("auth-cache-key"),
    annotation(
        "enable-global-auth",
        "true",
        "Uses the ConfigMap's `global-auth-url` if the Ingress has no `auth-url`.",
        |policy, text| set(&mut policy.auth.skips_global, boolean(text).map(|asks| !asks)),
    )
    .guards_route(),
];

/// Warns of `$host` in `auth-url`. It is called for an Ingress that has a rule without a host.
pub(crate) fn check_without_host(auth: &ExternalAuth, resolver: &mut Resolver) {
    if auth.url.as_ref().is_some_and(RemoteUrl::needs_host) {
        let message = "on a rule without a host, `$host` would let a client choose the auth server";
        let warning = resolver.warn("auth-url", message);
        (warning.reason, warning.help) =
            (Reason::FailsRequests, Some("such rules answer 500".into()));
    }
}

pub(crate) fn set_method(auth: &mut ExternalAuth, text: &str) -> Result<(), Invalid> {
    let known = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"];
    auth.method = one_of(text, &known.map(|name| (name, name)))?.parse().ok();
    Ok(())
}

pub(crate) fn set_response_headers(auth: &mut ExternalAuth, text: &str) -> Result<(), Invalid> {
    let mut names = list(text).map(settable).collect::<Result<Vec<_>, _>>()?;
    if names.contains(&lodesman_http::header::HOST) {
        return Err("only the proxy sets host".to_owned().into());
    }
    names.sort_unstable_by(|one, other| one.as_str().cmp(other.as_str()));
    names.dedup();
    auth.response_headers = names;
    Ok(())
}

impl AuthOptions {
    pub(crate) fn set_signin(&mut self, text: &str, variables: &Variables) -> Result<(), Invalid> {
        Template::parse(one_word(text)?, variables)?;
        self.signin = Some(text.into());
        Ok(())
    }

    pub(crate) fn set_signin_parameter(&mut self, text: &str) -> Result<(), Invalid> {
        let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        if !text.bytes().all(is_fit) {
            return Err(expected("a query parameter's name", text));
        }
        self.signin_parameter = Some(text.into());
        Ok(())
    }
}

pub(crate) fn set_cache_key(
    auth: &mut ExternalAuth,
    text: &str,
    variables: &Variables,
) -> Result<(), Invalid> {
    auth.cache_key = Some(Template::parse(text, variables)?);
    auth.id = identity((auth.id, text));
    Ok(())
}

pub(crate) fn set_cache_duration(auth: &mut ExternalAuth, text: &str) -> Result<(), Invalid> {
    auth.lifetimes = lifetimes(text)?;
    Ok(())
}

fn lifetimes(text: &str) -> Result<Lifetimes, Invalid> {
    let mut entries = Vec::new();
    for entry in list(text) {
        let words: Vec<_> = entry.split_whitespace().collect();
        let is_status = |word: &&&str| **word == "any" || word.parse::<u32>().is_ok();
        let (statuses, time) = words.split_at(words.iter().take_while(is_status).count());
        let time = duration(&time.join(" "))
            .map_err(|_| expected("statuses and a time, such as `200 401 5m`", entry))?;
        for word in if statuses.is_empty() { &["200", "301", "302"] } else { statuses } {
            entries.push(((*word != "any").then(|| status(word, 100..=599)).transpose()?, time));
        }
    }
    Ok(Lifetimes(entries))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    fn kept(rules: &str, status: u16, lines: &[(&str, &str)]) -> Option<u64> {
        let auth = ExternalAuth { lifetimes: lifetimes(rules).unwrap(), ..Default::default() };
        let headers =
            lines.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let status = status.try_into().unwrap();
        Some(
            auth.lifetime(
                status,
                &(&headers.collect::<http::HeaderMap>()).into(),
                SystemTime::UNIX_EPOCH,
            )?
            .as_secs(),
        )
    }

    #[test]
    fn the_first_entry_for_a_status_gives_its_time() {
        let rules = "200 202 1h 30m, 401 0s, any 5s";
        assert_eq!([202, 401, 403].map(|it| kept(rules, it, &[])), [Some(5400), None, Some(5)]);
        assert_eq!([200, 202].map(|it| kept("10m", it, &[])), [Some(600), None]);
        for text in ["200", "5m 200 soon", "99 5m", "200 soon"] {
            assert!(lifetimes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_server_can_only_shorten_the_time() {
        for (line, expected) in [
            (("cache-control", "public, Max-Age=7"), Some(7)),
            (("cache-control", "max-age=999"), Some(60)),
            (("cache-control", "max-age=9, no-store"), None),
            (("cache-control", "private"), None),
            (("x-accel-expires", "0"), None),
            (("expires", "Thu, 01 Jan 1970 00:00:08 GMT"), Some(8)),
            (("expires", "-1"), None),
            (("set-cookie", "a=b"), None),
        ] {
            assert_eq!(kept("1m", 200, &[line]), expected, "{line:?}");
        }
    }
}
