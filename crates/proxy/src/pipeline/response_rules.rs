//! Applies the rules that settings, annotations and snippets make for a response's headers.

use std::time::SystemTime;

use http::StatusCode;
use lodesman_http::Headers;
use lodesman_route::{ResponseRules, policy::response::cookie_flags::CookieFlags};
use smallvec::SmallVec;

use crate::request::{RequestContext, headers::is_kept_back};

/// Removes the backend's headers that the client must not get, and rewrites cookies and redirects.
pub(super) fn filter(context: &mut RequestContext, headers: &mut Headers) {
    if context.is_standard() {
        if context.settings.log.reads_response {
            context.extras().backend_headers.clone_from(headers);
        }
        return;
    }
    if context.needs_all_backend_headers() {
        context.extras().backend_headers.clone_from(headers);
        let passed = || context.response_rules().flat_map(|level| &level.passed);
        headers.retain(|header| !is_kept_back(header) || passed().any(|name| header.is(name)));
    }
    if let Some(policy) = context.policy().filter(|policy| !policy.replacements.is_empty()) {
        policy.replacements.apply(&context.scope(&context.routed_head()), headers);
    }
    if let Some(rules) = context.response_rules().rev().find_map(|it| it.cookie_flags.as_ref()) {
        CookieFlags::apply(rules, headers);
    }
    for name in context.response_rules().flat_map(|level| &level.hidden) {
        if !context
            .response_rules()
            .any(|level| level.passed.contains(name) && !level.hidden.contains(name))
        {
            headers.remove(name);
        }
    }
}

/// Adds the headers that rules, filters and CORS ask for, to a backend's response or to the proxy's own.
pub(super) fn apply(context: &mut RequestContext, status: StatusCode, headers: &mut Headers) {
    if context.is_standard() {
        let of_member = context.chosen().is_some_and(|member| member.filters.is_some());
        if of_member || context.policy().is_some_and(|policy| policy.filters.is_some()) {
            context.scope(&context.own_head()).filter_response(headers);
        }
        return;
    }
    if context.response_rules().any(|level| !level.is_empty()) {
        if context.response_rules().any(ResponseRules::reads_response) {
            context.extras().sent_headers.clone_from(headers);
        }
        let (head, levels) =
            (context.routed_head(), context.response_rules().collect::<SmallVec<[_; 3]>>());
        ResponseRules::apply(&levels, &context.scope(&head), status, headers, SystemTime::now());
    }
    if let Some(policy) = context.policy().filter(|policy| policy.cors.is_enabled()) {
        policy.cors.decorate(&context.own_head(), headers);
    }
}
