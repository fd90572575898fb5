//! Completes the request to an auth server once all annotations are read: its TLS, its headers
//! and the sign-in URL.

use std::sync::Arc;

use lodesman_http::HeaderName;
use lodesman_route::{
    Template,
    hash::identity,
    policy::external_auth::{AuthSnippet, ExternalAuth},
    template::VARIABLE_LIMIT,
    template::Variables,
};

use crate::ingress::{
    policy::{Closes, IngressPolicy, options::AuthOptions},
    resolver::{Resolver, Unusable},
    settings::IngressSettings,
    value::settable,
};

const DEFAULT_PARAMETER: &str = "rd";
/// Auth servers trust these headers to describe the request, so a client's own are removed.
const DESCRIPTIONS: [&str; 4] =
    ["x-original-uri", "x-forwarded-uri", "x-forwarded-method", "x-forwarded-prefix"];

pub(crate) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let settings = resolver.settings;
    if policy.external_auth.is_on() {
        policy.auth.snippet = policy.blocks.auth.clone();
        let tls = policy.auth.tls.clone();
        if let Err(cause) = tls.resolve(&mut policy.external_auth.tls, resolver) {
            resolver.close(policy, Closes::Route, "lodesman/auth-ssl-secret", cause);
        }
    } else {
        if policy.auth.skips_global || !settings.auth.global.is_on() {
            return;
        }
        *policy.external_auth = settings.auth.global.clone();
        *policy.auth = settings.auth.options.clone();
        policy.add_guard("global-auth-url");
    }
    if let Some(id) = policy.auth.snippet.as_ref().map(|block| block.id) {
        policy.add_guard(id);
    }
    let mut auth = ExternalAuth::clone(&policy.external_auth);
    auth.signin = signin_url(&policy.auth, &policy.variables);
    auth.snippet = policy.auth.snippet.as_ref().map(|block| {
        Arc::new(AuthSnippet { script: block.script.clone(), timeouts: block.timeouts.clone() })
    });
    match gather_headers(&mut auth, &policy.auth, &policy.variables, resolver) {
        Ok(()) => *policy.external_auth = auth,
        Err(cause) => drop(resolver.close(policy, Closes::Route, "auth-proxy-set-headers", cause)),
    }
}

/// The sign-in URL. A parameter with the request's own URL is added, unless it has one already.
fn signin_url(options: &AuthOptions, variables: &Variables) -> Option<Template> {
    let url = options.signin.as_ref()?;
    let name = options.signin_parameter.as_deref().unwrap_or(DEFAULT_PARAMETER);
    let query = url.split_once('?').map(|(_, query)| query);
    let mut pairs = query.unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
    if pairs.any(|(key, value)| key == name && !value.is_empty()) {
        return Template::parse(url, variables).ok();
    }
    let mark = query.map_or("?", |query| if query.is_empty() { "" } else { "&" });
    let back = "$pass_access_scheme://$http_host$escaped_request_uri";
    Template::parse(&format!("{url}{mark}{name}={back}"), variables).ok()
}

/// Collects the headers for the auth server: first the proxy's own, then the ConfigMap's, then the
/// snippet's. Where a name repeats, the last wins.
fn gather_headers(
    auth: &mut ExternalAuth,
    options: &AuthOptions,
    variables: &Variables,
    resolver: &mut Resolver,
) -> Result<(), Unusable> {
    for (name, value) in standard_headers(auth, resolver.settings) {
        set_header(
            auth,
            HeaderName::from_static(name),
            Template::parse(value, &Variables::default())?,
        );
    }
    if let Some(redirect) = options.request_redirect.clone() {
        set_header(auth, HeaderName::from_static("X-Auth-Request-Redirect"), redirect);
    }
    let map = options.header_map.as_ref().map(|name| resolver.config_map(name)).transpose()?;
    if let Some(map) = &map {
        let variables: usize = map.data.values().map(|text| text.matches('$').count()).sum();
        if variables.max(map.data.len()) > VARIABLE_LIMIT {
            let key = &map.key;
            return Err(format!(
                "the ConfigMap {key} has over {VARIABLE_LIMIT} headers or variables"
            )
            .into());
        }
    }
    for (map, (name, value)) in map.iter().flat_map(|map| map.data.iter().map(move |it| (map, it)))
    {
        let unfit = |cause| format!("the ConfigMap {} cannot be used: {cause}", map.key);
        let value = Template::parse(value.trim(), variables).map_err(unfit)?;
        set_header(auth, settable(name).map_err(unfit)?, value);
    }
    let snippet = options.snippet.clone();
    for (name, value) in snippet.iter().flat_map(|block| &block.to_backend) {
        set_header(auth, name.clone(), value.clone());
    }
    let (map, snippet) = (map.as_ref().map(|map| &map.data), snippet.map(|block| block.id));
    auth.id = identity((auth.id, &auth.method, &auth.lifetimes, map, snippet, auth.tls.id));
    Ok(())
}

fn standard_headers(
    auth: &ExternalAuth,
    settings: &IngressSettings,
) -> Vec<(&'static str, &'static str)> {
    let appends = settings.forwarding.appends_to_chain();
    let mut headers = DESCRIPTIONS.map(|name| (name, "")).to_vec();
    headers.extend([
        ("X-Request-ID", "$req_id"),
        ("X-Original-URL", "$scheme://$http_host$request_uri"),
        ("X-Original-Method", "$request_method"),
        ("X-Sent-From", "nginx-ingress-controller"),
        ("X-Real-IP", "$remote_addr"),
        ("X-Forwarded-For", if appends { "$full_x_forwarded_for" } else { "$remote_addr" }),
        ("X-Auth-Request-Redirect", "$request_uri"),
    ]);
    if auth.method.is_some() {
        headers.extend([("X-Original-URI", "$request_uri"), ("X-Scheme", "$pass_access_scheme")]);
    }
    // These headers are meant for the backend. The auth server might answer them with 304 or 416.
    let conditions = ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since"];
    headers.extend(conditions.into_iter().chain(["if-range", "range"]).map(|name| (name, "")));
    headers
}

fn set_header(auth: &mut ExternalAuth, name: HeaderName, value: Template) {
    auth.headers.retain(|(each, _)| *each != name);
    auth.headers.push((name, value));
}
