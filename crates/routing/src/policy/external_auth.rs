//! An auth server that is asked about each request, as oauth2-proxy is.

mod annotations;
mod caching;
mod inquiry;

use std::sync::Arc;

use http::{HeaderName, Method};
use lodesman_objects::Name;

pub(super) use self::annotations::ANNOTATIONS;
use self::caching::Lifetimes;
pub use self::inquiry::Inquiry;
use super::{backend_tls::RemoteTls, headers::settable};
use crate::{
    Policy, Settings, Template,
    annotations::{Closes, Resolver, value::*},
    release::identity,
    remote::RemoteUrl,
    snippet::Block,
    template::VARIABLE_LIMIT,
};

const DEFAULT_PARAMETER: &str = "rd";

/// Auth servers believe these, so a client's own never reach them.
const DESCRIPTIONS: [&str; 4] =
    ["x-original-uri", "x-forwarded-uri", "x-forwarded-method", "x-forwarded-prefix"];

/// The same options serve the `auth-*` annotations and the `global-auth-*` keys.
#[derive(Clone, Debug, Default)]
pub struct ExternalAuth {
    /// The backend gets these from the auth server, and never from the client.
    pub response_headers: Vec<HeaderName>,
    pub always_sets_cookie: bool,
    pub tls: RemoteTls,
    pub(crate) url: Option<RemoteUrl>,
    pub(crate) method: Option<Method>,
    pub(crate) request_redirect: Option<Template>,
    pub(crate) snippet: Option<Arc<Block>>,
    pub(crate) signin_parameter: Option<Name>,
    signin_text: Option<Name>,
    signin: Option<Template>,
    cache_key: Option<Template>,
    lifetimes: Lifetimes,
    header_map: Option<Name>,
    /// Each replaces the client's; one that comes to nothing removes it.
    headers: Vec<(HeaderName, Template)>,
    /// Changes with whatever could change an answer, so that an edit empties the cache.
    id: u64,
    skips_global: bool,
}

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    let settings = resolver.settings;
    if policy.external_auth.is_on() {
        policy.external_auth.snippet = policy.snippets.auth.clone();
        if let Err(cause) = policy.external_auth.tls.resolve(resolver) {
            resolver.close(policy, Closes::Route, "lodesman/auth-ssl-secret", cause);
        }
    } else {
        if policy.external_auth.skips_global || !settings.auth.global.is_on() {
            return;
        }
        *policy.external_auth = settings.auth.global.clone();
        policy.add_guard("global-auth-url");
    }
    if let Some(id) = policy.external_auth.snippet.as_ref().map(|block| block.id) {
        policy.add_guard(id);
    }
    let mut options = ExternalAuth::clone(&policy.external_auth);
    options.complete_signin(&policy.variables);
    match options.gather_headers(&policy.variables, resolver) {
        Ok(()) => *policy.external_auth = options,
        Err(cause) => drop(resolver.close(policy, Closes::Route, "auth-proxy-set-headers", cause)),
    }
}

impl ExternalAuth {
    pub fn is_on(&self) -> bool {
        self.url.is_some()
    }

    /// For an Ingress that takes requests for any host.
    pub(crate) fn check_without_host(&self, resolver: &mut Resolver) {
        if self.url.as_ref().is_some_and(RemoteUrl::needs_host) {
            let message =
                "on a rule without a host, `$host` would let a client choose the auth server";
            resolver.warn("auth-url", message).help = Some("such rules answer 500".into());
        }
    }

    pub(crate) fn set_method(&mut self, text: &str) -> Result<(), Invalid> {
        let known = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"];
        self.method = one_of(text, &known.map(|name| (name, name)))?.parse().ok();
        Ok(())
    }

    pub(crate) fn set_response_headers(&mut self, text: &str) -> Result<(), Invalid> {
        let mut names = list(text).map(settable).collect::<Result<Vec<_>, _>>()?;
        if names.contains(&http::header::HOST) {
            return Err("only the proxy sets host".to_owned().into());
        }
        names.sort_unstable_by(|one, other| one.as_str().cmp(other.as_str()));
        names.dedup();
        self.response_headers = names;
        Ok(())
    }

    pub(crate) fn set_signin(&mut self, text: &str, variables: &[Name]) -> Result<(), Invalid> {
        self.signin = Some(Template::parse(one_word(text)?, variables)?);
        self.signin_text = Some(text.into());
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

    pub(crate) fn set_cache_key(&mut self, text: &str, variables: &[Name]) -> Result<(), Invalid> {
        self.cache_key = Some(Template::parse(text, variables)?);
        self.id = identity((self.id, text));
        Ok(())
    }

    pub(crate) fn set_cache_duration(&mut self, text: &str) -> Result<(), Invalid> {
        self.lifetimes = Lifetimes::parse(text)?;
        Ok(())
    }

    /// Adds the way back to the sign-in URL, unless it has one.
    fn complete_signin(&mut self, variables: &[Name]) {
        let Some(url) = &self.signin_text else { return };
        let name = self.signin_parameter.as_deref().unwrap_or(DEFAULT_PARAMETER);
        let query = url.split_once('?').map(|(_, query)| query);
        let mut pairs = query.unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
        if !pairs.any(|(key, value)| key == name && !value.is_empty()) {
            let mark = query.map_or("?", |query| if query.is_empty() { "" } else { "&" });
            let back = "$pass_access_scheme://$http_host$escaped_request_uri";
            self.signin = Template::parse(&format!("{url}{mark}{name}={back}"), variables).ok();
        }
    }

    /// The proxy's own headers, then the ConfigMap's, then the snippet's. The last of a name wins.
    fn gather_headers(
        &mut self,
        variables: &[Name],
        resolver: &mut Resolver,
    ) -> Result<(), String> {
        for (name, value) in self.standard_headers(resolver.settings) {
            self.set_header(HeaderName::from_static(name), Template::parse(value, &[])?);
        }
        if let Some(redirect) = self.request_redirect.clone() {
            self.set_header(HeaderName::from_static("x-auth-request-redirect"), redirect);
        }
        let map = self.header_map.as_ref().map(|name| resolver.config_map(name)).transpose()?;
        if let Some(map) = &map {
            let variables: usize = map.data.values().map(|text| text.matches('$').count()).sum();
            if variables.max(map.data.len()) > VARIABLE_LIMIT {
                let key = &map.key;
                return Err(format!(
                    "the ConfigMap {key} has over {VARIABLE_LIMIT} headers or variables"
                ));
            }
        }
        for (map, (name, value)) in
            map.iter().flat_map(|map| map.data.iter().map(move |it| (map, it)))
        {
            let unfit = |cause| format!("the ConfigMap {} cannot be used: {cause}", map.key);
            let value = Template::parse(value.trim(), variables).map_err(unfit)?;
            self.set_header(settable(name).map_err(unfit)?, value);
        }
        let snippet = self.snippet.clone();
        for (name, value) in snippet.iter().flat_map(|block| &block.to_backend) {
            self.set_header(name.clone(), value.clone());
        }
        let (map, snippet) = (map.as_ref().map(|map| &map.data), snippet.map(|block| block.id));
        self.id =
            identity((self.id, &self.method, &self.lifetimes, map, snippet, self.tls.profile.id));
        Ok(())
    }

    fn standard_headers(&self, settings: &Settings) -> Vec<(&'static str, &'static str)> {
        let appends = settings.forwarding.appends_to_chain();
        let mut headers = DESCRIPTIONS.map(|name| (name, "")).to_vec();
        headers.extend([
            ("x-request-id", "$req_id"),
            ("x-original-url", "$scheme://$http_host$request_uri"),
            ("x-original-method", "$request_method"),
            ("x-sent-from", "nginx-ingress-controller"),
            ("x-real-ip", "$remote_addr"),
            ("x-forwarded-for", if appends { "$full_x_forwarded_for" } else { "$remote_addr" }),
            ("x-auth-request-redirect", "$request_uri"),
        ]);
        if self.method.is_some() {
            headers
                .extend([("x-original-uri", "$request_uri"), ("x-scheme", "$pass_access_scheme")]);
        }
        // They are about the backend's resource, and would draw a 304 or a 416.
        let conditions = ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since"];
        headers.extend(conditions.into_iter().chain(["if-range", "range"]).map(|name| (name, "")));
        headers
    }

    fn set_header(&mut self, name: HeaderName, value: Template) {
        self.headers.retain(|(each, _)| *each != name);
        self.headers.push((name, value));
    }
}
