//! Cross-origin resource sharing (CORS): answers preflights, and adds the headers to responses.

use http::{HeaderValue, Method, StatusCode};
use lodesman_http::{Headers, header};

use super::response::vary_on;
use crate::{reply::Cause, reply::Reply, request::RequestHead};

#[derive(Clone, Debug, Default)]
pub struct Cors {
    pub is_enabled: bool,
    pub origins: Origins,
    pub allows_credentials: bool,
    pub methods: Option<HeaderValue>,
    pub headers: Option<HeaderValue>,
    pub exposed: Option<HeaderValue>,
    pub max_age: Option<HeaderValue>,
}

#[derive(Clone, Debug, Default)]
pub enum Origins {
    #[default]
    Any,
    /// The origins, in lower case. Each may have `*` as its first label.
    Listed(Vec<String>),
}

impl Cors {
    /// As in ingress-nginx, every `OPTIONS` request from an allowed origin counts as a preflight.
    pub(crate) fn preflight(&self, request: &RequestHead) -> Option<Reply> {
        (self.is_enabled && request.method == Method::OPTIONS && self.grant(request).is_some())
            .then(|| {
                Reply::new(StatusCode::NO_CONTENT, "`enable-cors` answers the preflight")
                    .because(Cause::Preflight)
            })
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Replaces the CORS headers of a response, if the request's origin is allowed.
    pub fn decorate(&self, request: &RequestHead, headers: &mut Headers) {
        // Without `Vary`, a cache could give one origin the response that was meant for another.
        if matches!(self.origins, Origins::Listed(_)) {
            vary_on("Origin", headers);
        }
        let Some(origin) = self.grant(request) else { return };
        headers.insert(&header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        let credentials = self.allows_credentials.then(|| HeaderValue::from_static("true"));
        for (name, value) in [
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, &credentials),
            (header::ACCESS_CONTROL_ALLOW_METHODS, &self.methods),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, &self.headers),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, &self.exposed),
            (header::ACCESS_CONTROL_MAX_AGE, &self.max_age),
        ] {
            if let Some(value) = value {
                headers.insert(&name, value);
            }
        }
    }

    fn grant<'r>(&self, request: &RequestHead<'r>) -> Option<&'r str> {
        let Origins::Listed(allowed) = &self.origins else {
            return Some("*");
        };
        let origin = request.headers.text(&header::ORIGIN)?;
        let text = origin.to_ascii_lowercase();
        allowed.iter().any(|each| covers(each, &text)).then_some(origin)
    }
}

fn covers(allowed: &str, origin: &str) -> bool {
    let Some((scheme, parent)) = allowed.split_once('*') else { return allowed == origin };
    origin.strip_prefix(scheme).and_then(|rest| rest.strip_suffix(parent)).is_some_and(is_label)
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub fn is_origin(text: &str) -> bool {
    let Some((scheme, authority)) = text.split_once("://") else { return text == "null" };
    let (host, port) = authority.split_once(':').unwrap_or((authority, "0"));
    is_label(scheme)
        && host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label)
        && port.parse::<u16>().is_ok()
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
