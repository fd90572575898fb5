//! The annotations for cross-origin resource sharing (CORS).

use http::HeaderValue;
use lodesman_objects::Severity;
use lodesman_route::policy::cors::{Cors, Origins, is_origin};

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "enable-cors",
        "false",
        "Answers `OPTIONS` from allowed origins with 204, and adds CORS headers to their responses.",
        |policy, text| set(&mut policy.cors.is_enabled, boolean(text)),
    ),
    annotation(
        "cors-allow-origin",
        "*",
        "The allowed origins, separated by commas. In `https://*.example.com`, the `*` stands for one label.",
        |policy, text| read_origins(&mut policy.cors, text),
    )
    .if_invalid(allow_no_origin)
    .risk(Risk::Medium)
    .needs("enable-cors"),
    annotation(
        "cors-allow-methods",
        "GET, PUT, POST, DELETE, PATCH, OPTIONS",
        "`Access-Control-Allow-Methods`.",
        |policy, text| set(&mut policy.cors.methods, names_without_wildcard(text)),
    )
    .risk(Risk::Medium)
    .needs("enable-cors"),
    annotation(
        "cors-allow-headers",
        "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization",
        "`Access-Control-Allow-Headers`.",
        |policy, text| set(&mut policy.cors.headers, names_without_wildcard(text)),
    )
    .risk(Risk::Medium)
    .needs("enable-cors"),
    annotation("cors-expose-headers", "", "`Access-Control-Expose-Headers`.", |policy, text| {
        set(&mut policy.cors.exposed, names(text))
    })
    .risk(Risk::Medium)
    .needs("enable-cors"),
    annotation(
        "cors-allow-credentials",
        "true",
        "Sends `Access-Control-Allow-Credentials`.",
        |policy, text| set(&mut policy.cors.allows_credentials, boolean(text)),
    )
    .needs("enable-cors"),
    annotation(
        "cors-max-age",
        "1728000",
        "`Access-Control-Max-Age`, in seconds.",
        |policy, text| {
            let seconds = text.parse::<i64>().map_err(|_| expected("a number of seconds", text));
            set(&mut policy.cors.max_age, seconds.map(HeaderValue::from))
        },
    )
    .needs("enable-cors"),
];

fn read_origins(cors: &mut Cors, text: &str) -> Result<(), Invalid> {
    if list(text).any(|entry| entry == "*") {
        cors.origins = Origins::Any;
        return Ok(());
    }
    let (good, bad): (Vec<_>, Vec<_>) = list(text).partition(|entry| is_origin(entry));
    cors.origins = Origins::Listed(good.into_iter().map(str::to_ascii_lowercase).collect());
    match bad.first() {
        Some(bad) => Err(remark(format!(
            "{bad:?} is skipped: an origin is a scheme, a host and perhaps a port, as in \
             https://app.example.com"
        ))),
        None => Ok(()),
    }
}

/// Checks a list of names, and returns it as one header value.
fn names(text: &str) -> Result<HeaderValue, Invalid> {
    for name in list(text).flat_map(str::split_whitespace) {
        token(name).map_err(|_| expected("names separated by commas", text))?;
    }
    header_value(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// ingress-nginx sends its default in place of `*`, and pages have come to rely on that.
fn names_without_wildcard(text: &str) -> Result<HeaderValue, Invalid> {
    match text.contains('*') {
        true => {
            Err(Invalid { severity: Severity::Warning, ..expected("names, without `*`", text) })
        }
        false => names(text),
    }
}

/// A list that was refused must not leave the default, which allows any origin.
fn allow_no_origin(policy: &mut IngressPolicy) -> &'static str {
    policy.cors.origins = Origins::Listed(Vec::new());
    "no origin is allowed"
}
