//! Runs a route's rules on the headers of a response, in nginx's order.

use std::time::SystemTime;

use http::StatusCode;
use lodesman_http::{Headers, header};

use crate::{
    policy::{
        headers::is_framing,
        response::{Expires, ExpiresRule, ResponseRules, SetHeader},
    },
    scope::Scope,
};

/// The types that get a `charset` besides `text/html`, unless `charset_types` names others.
const CHARSET_TYPES: [&str; 5] =
    ["text/xml", "text/plain", "text/vnd.wap.wml", "application/javascript", "application/rss+xml"];

impl ResponseRules {
    /// `levels` are ordered from the outermost to the innermost: global rules, the route's, an
    /// `if`'s.
    pub fn apply(
        levels: &[&Self],
        scope: &Scope,
        status: StatusCode,
        headers: &mut Headers,
        now: SystemTime,
    ) {
        for rule in levels.iter().flat_map(|level| &level.set) {
            rule.apply(scope, status, headers);
        }
        add_charset(levels, status, headers);
        let is_usual = Self::is_usual(status);
        let expires = levels.iter().rev().find_map(|level| level.expires.as_ref());
        if let Some(expires) = expires.filter(|_| is_usual).and_then(|rule| rule.value(scope)) {
            expires.apply(headers, now);
        }
        // ingress-nginx gives a route with an auth server an `add_header` of its own, so that route
        // does not inherit those of the `http-snippet`.
        let has_own = scope.route.is_some_and(|route| route.policy.external_auth.is_on());
        let added = levels
            .iter()
            .skip(has_own.into())
            .rev()
            .map(|level| &level.add)
            .find(|add| !add.is_empty());
        for rule in added.into_iter().flatten().filter(|rule| is_usual || rule.is_always) {
            let is_single =
                [header::CONTENT_TYPE, header::ETAG, header::LAST_MODIFIED].contains(&rule.name);
            match rule.value.header(scope) {
                Some(value) if is_single => headers.insert(&rule.name, value),
                Some(value) => headers.append(&rule.name, value),
                None if is_single => headers.remove(&rule.name),
                None => {}
            }
        }
    }
}

fn add_charset(levels: &[&ResponseRules], status: StatusCode, headers: &mut Headers) {
    let charset = levels.iter().rev().find_map(|level| level.charset.as_deref());
    let Some(charset) = charset.filter(|name| !name.is_empty()) else { return };
    let Some(value) = headers.text(&header::CONTENT_TYPE) else { return };
    let found = value.split(';').next().unwrap_or_default().trim();
    let is_found = |each: &str| each == "*" || each.eq_ignore_ascii_case(found);
    let is_listed = match levels.iter().rev().find_map(|level| level.charset_types.as_ref()) {
        Some(types) => types.iter().any(|each| is_found(each)),
        None => CHARSET_TYPES.into_iter().any(is_found),
    };
    if (is_listed || is_found("text/html"))
        && !matches!(status.as_u16(), 301 | 302)
        && !value.to_ascii_lowercase().contains("charset=")
    {
        let value = format!("{value}; charset={charset}");
        headers.insert(&header::CONTENT_TYPE, value);
    }
}

impl ExpiresRule {
    fn value(&self, scope: &Scope) -> Option<Expires> {
        match self {
            Self::Fixed(expires) => Some(*expires),
            Self::Computed(text) => Expires::parse(text.header(scope)?.to_str().ok()?),
        }
    }
}

impl SetHeader {
    fn apply(&self, scope: &Scope, status: StatusCode, headers: &mut Headers) {
        let is_of_type = |wanted: &String| {
            let found = headers.text(&header::CONTENT_TYPE);
            let found = found.and_then(|value| value.split(';').next());
            found.is_some_and(|found| found.trim().eq_ignore_ascii_case(wanted))
        };
        let holds = (self.statuses.is_empty() || self.statuses.contains(&status))
            && (self.types.is_empty() || self.types.iter().any(is_of_type));
        match holds.then(|| self.value.header(scope)) {
            None => {}
            Some(Some(value)) if self.appends => headers.append(&self.name, value),
            Some(Some(value)) => headers.insert(&self.name, value),
            Some(None) if self.is_prefix => headers.retain(|header| {
                !header.name_starts_with(self.name.as_str()) || is_framing(header.known())
            }),
            Some(None) => headers.remove(&self.name),
        }
    }
}
