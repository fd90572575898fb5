//! ingress-nginx's annotations and keys that Lodesman does not support.
//!
//! Most only get a warning. One that would have restricted access closes its routes instead.

use crate::ingress::{policy::Closes, value::*};

const ANNOTATIONS: &str = "
    auth-keepalive auth-keepalive-requests auth-keepalive-share-vars auth-keepalive-timeout
    enable-modsecurity enable-opentelemetry enable-owasp-core-rules enable-rewrite-log
    fastcgi-index fastcgi-params-configmap http2-push-preload modsecurity-snippet
    modsecurity-transaction-id opentelemetry-operation-name opentelemetry-trust-incoming-span
    stream-snippet";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ANNOTATIONS.split_whitespace()
}

pub(super) fn unsupported_annotation(name: &str, value: &str) -> Closes {
    match name {
        "modsecurity-snippet" if turns_rule_engine_on(value) => Closes::Route,
        _ => Closes::Nothing,
    }
}

/// What must close for an unsupported ConfigMap key. A key applies to every route.
pub(crate) fn unsupported_key(name: &str, value: &str) -> Closes {
    let guards = match name {
        "http-snippet" => {
            value.split(|c: char| c.is_whitespace() || matches!(c, ';' | '{' | '}')).any(|word| {
                matches!(word, "deny" | "ssl_verify_client")
                    || word.starts_with("auth_")
                    || word.starts_with("access_by_lua")
            })
        }
        // Ignoring it would serve on addresses that the operator meant to keep closed.
        "bind-address" => list(value).any(|address| !matches!(address, "0.0.0.0" | "::" | "[::]")),
        "modsecurity-snippet" => unsupported_annotation(name, value) != Closes::Nothing,
        _ => false,
    };
    if guards { Closes::Route } else { Closes::Nothing }
}

fn turns_rule_engine_on(snippet: &str) -> bool {
    let lines = snippet.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    words.windows(2).any(|pair| {
        pair[0].eq_ignore_ascii_case("SecRuleEngine")
            && pair[1].trim_matches(['"', '\'']).eq_ignore_ascii_case("on")
    })
}
