//! Cross-origin resource sharing.

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use lodesman_objects::Severity;

use crate::{
    Policy, Reply, RequestHead,
    annotations::{Declaration, Risk::*, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub struct Cors {
    is_enabled: bool,
    origins: Origins,
    allows_credentials: bool,
    methods: Option<HeaderValue>,
    headers: Option<HeaderValue>,
    exposed: Option<HeaderValue>,
    max_age: Option<HeaderValue>,
}

#[derive(Clone, Debug, Default)]
enum Origins {
    #[default]
    Any,
    /// In lower case. One may have `*` for its first label.
    Listed(Vec<String>),
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare(
        "enable-cors",
        "false",
        "Answers `OPTIONS` from allowed origins with 204, and adds CORS headers to their responses.",
        |policy, text| set(&mut policy.cors.is_enabled, boolean(text)),
    ),
    declare::<Policy>(
        "cors-allow-origin",
        "*",
        "Origins, separated by commas. `https://*.example.com` covers one label.",
        |policy, text| policy.cors.read_origins(text),
    )
    .risk(Medium)
    .needs("enable-cors"),
    declare::<Policy>(
        "cors-allow-methods",
        "GET, PUT, POST, DELETE, PATCH, OPTIONS",
        "`Access-Control-Allow-Methods`.",
        |policy, text| set(&mut policy.cors.methods, names_without_wildcard(text)),
    )
    .risk(Medium)
    .needs("enable-cors"),
    declare::<Policy>(
        "cors-allow-headers",
        "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization",
        "`Access-Control-Allow-Headers`.",
        |policy, text| set(&mut policy.cors.headers, names_without_wildcard(text)),
    )
    .risk(Medium)
    .needs("enable-cors"),
    declare::<Policy>(
        "cors-expose-headers",
        "",
        "`Access-Control-Expose-Headers`.",
        |policy, text| set(&mut policy.cors.exposed, names(text)),
    )
    .risk(Medium)
    .needs("enable-cors"),
    declare::<Policy>(
        "cors-allow-credentials",
        "true",
        "Sends `Access-Control-Allow-Credentials`.",
        |policy, text| set(&mut policy.cors.allows_credentials, boolean(text)),
    )
    .needs("enable-cors"),
    declare::<Policy>(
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

impl Cors {
    /// As in ingress-nginx, every `OPTIONS` request from an allowed origin counts as a preflight.
    pub(crate) fn preflight(&self, request: &RequestHead) -> Option<Reply> {
        (self.is_enabled && request.method == Method::OPTIONS && self.grant(request).is_some())
            .then(|| Reply::new(StatusCode::NO_CONTENT, "`enable-cors` answers the preflight"))
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Replaces the CORS headers of a response, if the request's origin is allowed.
    pub fn decorate(&self, request: &RequestHead, headers: &mut HeaderMap) {
        // Or a cache could hand one origin the answer that was meant for another.
        if matches!(self.origins, Origins::Listed(_)) {
            super::response::vary_on("Origin", headers);
        }
        let Some(origin) = self.grant(request) else { return };
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        let credentials = self.allows_credentials.then(|| HeaderValue::from_static("true"));
        for (name, value) in [
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, &credentials),
            (header::ACCESS_CONTROL_ALLOW_METHODS, &self.methods),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, &self.headers),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, &self.exposed),
            (header::ACCESS_CONTROL_MAX_AGE, &self.max_age),
        ] {
            if let Some(value) = value {
                headers.insert(name, value.clone());
            }
        }
    }

    /// For a list of origins that was refused, which must not leave the default of "any".
    pub(crate) fn allow_no_origin(&mut self) {
        self.origins = Origins::Listed(Vec::new());
    }

    fn grant(&self, request: &RequestHead) -> Option<HeaderValue> {
        let Origins::Listed(allowed) = &self.origins else {
            return Some(HeaderValue::from_static("*"));
        };
        let origin = request.headers.get(header::ORIGIN)?;
        let text = origin.to_str().ok()?.to_ascii_lowercase();
        allowed.iter().any(|each| covers(each, &text)).then(|| origin.clone())
    }

    fn read_origins(&mut self, text: &str) -> Result<(), Invalid> {
        if list(text).any(|entry| entry == "*") {
            self.origins = Origins::Any;
            return Ok(());
        }
        let (good, bad): (Vec<_>, Vec<_>) = list(text).partition(|entry| is_origin(entry));
        self.origins = Origins::Listed(good.into_iter().map(str::to_ascii_lowercase).collect());
        match bad.first() {
            Some(bad) => Err(remark(format!(
                "{bad:?} is skipped: an origin is a scheme, a host and perhaps a port, as in \
                 https://app.example.com"
            ))),
            None => Ok(()),
        }
    }
}

fn covers(allowed: &str, origin: &str) -> bool {
    let Some((scheme, parent)) = allowed.split_once('*') else { return allowed == origin };
    origin.strip_prefix(scheme).and_then(|rest| rest.strip_suffix(parent)).is_some_and(is_label)
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn is_origin(text: &str) -> bool {
    let Some((scheme, authority)) = text.split_once("://") else { return text == "null" };
    let (host, port) = authority.split_once(':').unwrap_or((authority, "0"));
    is_label(scheme)
        && host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label)
        && port.parse::<u16>().is_ok()
}

/// The list as it was written, on one line.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_label_and_nothing_around_it() {
        assert!(covers("https://*.a.com", "https://x-1.a.com"));
        for origin in [
            "https://a.com",
            "https://.a.com",
            "https://x.y.a.com",
            "https://x.a.com:8443",
            "https://x.a.com.evil.com",
            "http://x.a.com",
            "xhttps://x.a.com",
        ] {
            assert!(!covers("https://*.a.com", origin), "{origin}");
        }
    }

    #[test]
    fn an_origin_has_no_path_and_no_wildcard_but_its_first_label() {
        for text in ["null", "http://localhost:3000", "capacitor://app", "https://*.a.com:8443"] {
            assert!(is_origin(text), "{text}");
        }
        for text in ["a.com", "https://a.com/", "https://*", "https://a.*.com", "$http_origin"] {
            assert!(!is_origin(text), "{text}");
        }
    }
}
