//! Finds the annotations' values that work here, but that ingress-nginx does not accept.
//!
//! ingress-nginx allows only some characters in each annotation, because it pastes the value into
//! nginx's configuration. It then either ignores the annotation or refuses the whole Ingress.

use crate::ingress::{declaration::Declaration, policy::IngressPolicy, value::on_or_true};

/// What each annotation may hold besides ASCII letters and digits.
const PUNCTUATION: [(&str, &str); 10] = [
    ("-._~/:$", "rewrite-target app-root"),
    ("-._~/:$ ", "x-forwarded-prefix"),
    ("-._~/:,?&=", "permanent-redirect temporal-redirect"),
    (
        "-._~/: ",
        "auth-realm canary-by-cookie canary-by-header canary-by-header-value proxy-cookie-domain
         session-cookie-domain session-cookie-name",
    ),
    (
        "-._~/:,?&= ",
        "auth-request-redirect auth-signin-redirect-param proxy-cookie-path proxy-redirect-from
         proxy-redirect-to session-cookie-path",
    ),
    ("-._~/:,?&=$ ", "auth-url auth-signin"),
    ("-_${} ", "auth-cache-key upstream-hash-by"),
    ("-_, ", "auth-response-headers cors-allow-headers"),
    ("-._/:@ ", "auth-tls-error-page"),
    (r"-._~/:^$[](){}*+?|&=\", "canary-by-header-pattern"),
];

/// These may hold what a regular expression may, once their ends are trimmed.
const NAMES: [&str; 4] = ["mirror-host", "mirror-target", "proxy-ssl-name", "upstream-vhost"];
const NAME_PUNCTUATION: &str = PUNCTUATION[9].0;

/// Their words count only in lower case.
const CHOICES: &str = "affinity affinity-canary-behavior affinity-mode auth-tls-verify-client
    connection-proxy-header load-balance mirror-request-body proxy-next-upstream
    proxy-request-buffering satisfy";

/// Says why ingress-nginx does not accept `value`, which must not have been trimmed.
pub(super) fn rejection(declared: &Declaration<IngressPolicy>, value: &str) -> Option<String> {
    let (name, trimmed) = (declared.name, value.trim());
    let is_among = |names: &str| names.split_whitespace().any(|each| each == name);
    let outside = |text: &str, allowed: &str| {
        let unfit = text.chars().find(|c| !c.is_ascii_alphanumeric() && !allowed.contains(*c))?;
        Some(format!("a value with {unfit:?}"))
    };
    let what = match name {
        _ if NAMES.contains(&name) => outside(trimmed, NAME_PUNCTUATION)?,
        // A rejected word gives the default, so the default in capitals changes nothing.
        _ if is_among(CHOICES) => {
            let has_capital = trimmed.contains(|c: char| c.is_ascii_uppercase());
            let is_default = trimmed.eq_ignore_ascii_case(declared.default);
            (has_capital && !is_default).then(|| "a value with a capital letter".to_owned())?
        }
        "custom-http-errors" => {
            let has_redirect = trimmed.split(',').any(|status| status.trim().starts_with('3'));
            has_redirect.then(|| "a status below 400".to_owned())?
        }
        _ => outside(value, PUNCTUATION.iter().find(|(_, names)| is_among(names))?.0)?,
    };
    Some(format!("it is honoured, where ingress-nginx 1.15 does not accept {what}"))
}

/// The same for what ingress-nginx does not accept even with its validation turned off.
pub(super) fn misreading(name: &str, value: &str) -> Option<&'static str> {
    match name {
        "auth-proxy-set-headers" | "auth-tls-secret" | "custom-headers" | "proxy-ssl-secret" => {
            (!value.contains('/')).then_some(
                "it is honoured, where ingress-nginx refuses requests unless the name has a namespace",
            )
        }
        "proxy-ssl-verify" | "proxy-ssl-server-name" => {
            let is_on = on_or_true(value).unwrap_or(false);
            (is_on && value != "on").then_some("it is on, where ingress-nginx accepts only `on`")
        }
        _ => None,
    }
}
