//! ingress-nginx's annotations and keys that Lodesman does not honour, and which of them guard.

use super::Closes;

const ANNOTATIONS: &str = "
    auth-always-set-cookie auth-cache-duration auth-cache-key auth-keepalive
    auth-keepalive-requests auth-keepalive-share-vars auth-keepalive-timeout auth-method
    auth-proxy-set-headers auth-realm auth-request-redirect auth-response-headers auth-secret
    auth-secret-type auth-signin auth-signin-redirect-param auth-tls-error-page
    auth-tls-match-cn auth-tls-pass-certificate-to-upstream auth-tls-secret
    auth-tls-verify-client auth-tls-verify-depth auth-type auth-url cors-allow-credentials
    cors-allow-headers cors-allow-methods cors-allow-origin cors-expose-headers cors-max-age
    custom-http-errors disable-proxy-intercept-errors enable-cors enable-global-auth
    enable-modsecurity enable-opentelemetry enable-owasp-core-rules enable-rewrite-log
    fastcgi-index fastcgi-params-configmap from-to-www-redirect http2-push-preload
    limit-allowlist limit-burst-multiplier limit-connections limit-rate limit-rate-after
    limit-rpm limit-rps limit-whitelist mirror-host mirror-request-body mirror-target
    modsecurity-snippet modsecurity-transaction-id opentelemetry-operation-name
    opentelemetry-trust-incoming-span proxy-cookie-domain proxy-cookie-path proxy-redirect-from
    proxy-redirect-to proxy-ssl-ciphers proxy-ssl-name proxy-ssl-protocols proxy-ssl-secret
    proxy-ssl-server-name proxy-ssl-verify proxy-ssl-verify-depth server-alias ssl-ciphers
    ssl-passthrough ssl-prefer-server-ciphers stream-snippet use-port-in-redirects";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ANNOTATIONS.split_whitespace()
}

pub(super) fn unsupported_annotation(name: &str, value: &str) -> Closes {
    match name {
        "auth-type" | "auth-secret" | "auth-url" => Closes::Route,
        "modsecurity-snippet" if turns_rule_engine_on(value) => Closes::Route,
        "auth-tls-secret" | "auth-tls-match-cn" => Closes::Host,
        _ => Closes::Nothing,
    }
}

/// A ConfigMap key covers every route.
pub(crate) fn unsupported_key(name: &str, value: &str) -> Closes {
    let guards = match name {
        "global-auth-url" | "block-cidrs" | "block-user-agents" | "block-referers" => true,
        "http-snippet" => value
            .split(|c: char| c.is_whitespace() || matches!(c, ';' | '{' | '}'))
            .any(|word| word == "deny" || word.starts_with("auth_")),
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
