//! Gateway API's CORS filter: answers preflights, and says which origins may read a response.
//!
//! It differs from `policy::cors`, which follows ingress-nginx: a wildcard covers several labels, a
//! default port may be left out, and `*` also works with credentials.

use http::{HeaderValue, Method};
use lodesman_http::{HeaderName, Headers, header};

use crate::{name::Name, policy::response::vary_on, request::RequestHead};

const REQUEST_METHOD: HeaderName = HeaderName::from_static("Access-Control-Request-Method");
const REQUEST_HEADERS: HeaderName = HeaderName::from_static("Access-Control-Request-Headers");

#[derive(Clone, Debug)]
pub struct CorsRule {
    /// `None` allows every origin.
    origins: Option<Box<[Origin]>>,
    methods: List,
    headers: List,
    exposed: List,
    allows_credentials: bool,
    max_age: HeaderValue,
}

/// In a rule, the host may be `*` or start with `*.`.
#[derive(Clone, Debug)]
struct Origin {
    is_https: bool,
    host: String,
    port: u16,
}

#[derive(Clone, Debug)]
enum List {
    Empty,
    Any,
    Only(HeaderValue),
}

impl CorsRule {
    /// `max_age` is in seconds. An error names the entry that is not valid.
    pub fn new(
        origins: &[Name],
        methods: &[Name],
        headers: &[Name],
        exposed: &[Name],
        allows_credentials: bool,
        max_age: u32,
    ) -> Result<Self, String> {
        let parse = |text: &Name| {
            Origin::parse(text).ok_or_else(|| {
                format!("{text:?} is not an origin, such as \"https://*.example.com:8443\"")
            })
        };
        let listed = origins.iter().filter(|it| &***it != "*").map(parse);
        let listed: Box<[Origin]> = listed.collect::<Result<_, _>>()?;
        Ok(Self {
            origins: (listed.len() == origins.len()).then_some(listed),
            methods: List::new(methods, "method")?,
            headers: List::new(headers, "header's name")?,
            exposed: List::new(exposed, "header's name")?,
            allows_credentials,
            max_age: max_age.into(),
        })
    }

    /// Any other `OPTIONS` request is the backend's to answer.
    pub(crate) fn is_preflight(request: &RequestHead) -> bool {
        request.method == Method::OPTIONS
            && request.headers.contains(&header::ORIGIN)
            && request.headers.contains(&REQUEST_METHOD)
    }

    /// Replaces a response's CORS headers. The backend's own never pass, so it cannot allow more
    /// than the rule does.
    pub(crate) fn decorate(&self, request: &RequestHead, headers: &mut Headers) {
        headers.retain(|header| !header.name_starts_with("access-control-"));
        // Without `Vary`, a cache could give one origin the response that was meant for another.
        vary_on("Origin", headers);
        let origin = request.headers.text(&header::ORIGIN);
        let Some(origin) = origin.filter(|origin| self.allows(origin)) else { return };
        self.expose(headers);
        headers.append(&header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        if self.allows_credentials {
            headers.append(&header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true");
        }
        if !Self::is_preflight(request) {
            return;
        }
        for (list, name, asked) in [
            (&self.methods, header::ACCESS_CONTROL_ALLOW_METHODS, REQUEST_METHOD),
            (&self.headers, header::ACCESS_CONTROL_ALLOW_HEADERS, REQUEST_HEADERS),
        ] {
            match (list, request.header(&asked)) {
                (List::Only(value), _) => headers.append(&name, value),
                // Browsers do not take `*` for a wildcard when there are credentials.
                (List::Any, Some(value)) => {
                    headers.append(&name, value);
                    headers.append(&header::VARY, asked.as_str());
                }
                _ => {}
            }
        }
        headers.append(&header::ACCESS_CONTROL_MAX_AGE, &self.max_age);
    }

    fn expose(&self, headers: &mut Headers) {
        let names = match &self.exposed {
            List::Empty => return,
            List::Only(value) => value.as_bytes().to_vec(),
            List::Any if !self.allows_credentials => b"*".to_vec(),
            List::Any => {
                let mut names: Vec<_> = headers.iter().map(|header| header.name()).collect();
                names.sort_unstable();
                names.dedup();
                names.join(&b", "[..])
            }
        };
        headers.append(&header::ACCESS_CONTROL_EXPOSE_HEADERS, names);
    }

    fn allows(&self, origin: &str) -> bool {
        let Some(allowed) = &self.origins else { return true };
        Origin::parse(origin).is_some_and(|origin| allowed.iter().any(|each| each.covers(&origin)))
    }
}

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let (is_https, authority) = match text.split_once("://")? {
            ("http", authority) => (false, authority),
            ("https", authority) => (true, authority),
            _ => return None,
        };
        let (host, port) = match authority.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)?),
            None => (authority, if is_https { 443 } else { 80 }),
        };
        let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"-._[:]".contains(&byte);
        let name = host.strip_prefix("*.").unwrap_or(host);
        let is_valid = host == "*" || !name.is_empty() && name.bytes().all(is_fit);
        is_valid.then(|| Self { is_https, host: host.into(), port })
    }

    fn covers(&self, other: &Self) -> bool {
        (self.is_https, self.port) == (other.is_https, other.port)
            && match self.host.strip_prefix('*') {
                Some(end) => other.host.len() > end.len() && other.host.ends_with(end),
                None => self.host == other.host,
            }
    }
}

impl List {
    fn new(entries: &[Name], what: &str) -> Result<Self, String> {
        if let Some(unfit) = entries.iter().find(|it| it.parse::<HeaderName>().is_err()) {
            return Err(format!("{unfit:?} is not a {what}"));
        }
        Ok(match entries {
            [] => Self::Empty,
            _ if entries.iter().any(|entry| &**entry == "*") => Self::Any,
            _ => Self::Only(entries.join(", ").parse().map_err(|_| format!("a {what} is unfit"))?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(origins: &[&str]) -> Result<CorsRule, String> {
        let origins: Vec<Name> = origins.iter().map(|&origin| origin.into()).collect();
        CorsRule::new(&origins, &[], &[], &[], false, 5)
    }

    #[test]
    fn an_origin_needs_the_same_scheme_and_port_and_a_covered_host() {
        let listed = rule(&["https://*.a.com", "http://b.com:80", "https://*:8443"]).unwrap();
        for origin in ["https://x.y.a.com", "https://X.a.com:443", "http://b.com", "https://c:8443"]
        {
            assert!(listed.allows(origin), "{origin}");
        }
        for origin in [
            "https://a.com",
            "https://xa.com",
            "http://x.a.com",
            "https://x.a.com:444",
            "https://c.com/.a.com",
            "null",
        ] {
            assert!(!listed.allows(origin), "{origin}");
        }
        assert!(!rule(&[]).unwrap().allows("https://a.com"));
        assert!(rule(&["a.com"]).is_err());
    }
}
