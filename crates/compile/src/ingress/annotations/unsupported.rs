//! ingress-nginx's annotations and keys that Lodesman does not support.
//!
//! Most only get a warning. One that would have restricted access closes its routes instead.

use crate::ingress::{policy::Closes, value::*};

const ANNOTATIONS: &str = "
    auth-keepalive auth-keepalive-requests auth-keepalive-share-vars auth-keepalive-timeout
    enable-modsecurity enable-owasp-core-rules enable-rewrite-log
    http2-push-preload modsecurity-snippet
    modsecurity-transaction-id
    stream-snippet";

/// The annotations of ingress-nginx that have no declaration.
pub fn names() -> impl Iterator<Item = &'static str> {
    ANNOTATIONS.split_whitespace()
}

pub(super) fn unsupported_annotation(name: &str, value: &str) -> Closes {
    match name {
        "modsecurity-snippet" if turns_rule_engine_on(value) => Closes::Route,
        _ => Closes::Nothing,
    }
}

/// Whether requests fare the same with and without an annotation that is not supported.
pub(crate) fn changes_no_request(name: &str, value: &str) -> bool {
    match name {
        "auth-keepalive-share-vars" | "enable-modsecurity" | "enable-owasp-core-rules" => {
            !is_true(value)
        }
        // Connections to an auth server are always kept, and nginx no longer pushes.
        "auth-keepalive" | "auth-keepalive-requests" | "auth-keepalive-timeout" => true,
        "enable-rewrite-log" | "http2-push-preload" | "modsecurity-transaction-id" => true,
        _ => false,
    }
}

/// What must close for an unsupported ConfigMap key. A key applies to every route.
pub(crate) fn unsupported_key(name: &str, value: &str) -> Closes {
    let guards = match name {
        // Ignoring it would serve on addresses that the operator meant to keep closed.
        "bind-address" => list(value).any(|address| !matches!(address, "0.0.0.0" | "::" | "[::]")),
        "modsecurity-snippet" => unsupported_annotation(name, value) != Closes::Nothing,
        _ => false,
    };
    if guards { Closes::Route } else { Closes::Nothing }
}

pub(crate) fn turns_rule_engine_on(snippet: &str) -> bool {
    let lines = snippet.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    words.windows(2).any(|pair| {
        pair[0].eq_ignore_ascii_case("SecRuleEngine")
            && pair[1].trim_matches(['"', '\'']).eq_ignore_ascii_case("on")
    })
}
