//! The URL of a server that the proxy itself calls: an auth server, or a mirror.

use std::{net::IpAddr, sync::LazyLock};

use lodesman_objects::Name;
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::{
    AddressGuard, Escape, Scope, Template,
    annotations::value::{Invalid, expected, one_word},
};

/// The variables that no client has a say in.
const FIXED: [&str; 6] =
    ["namespace", "ingress_name", "service_name", "service_port", "server_name", "server_port"];
/// All read as `$host`, or a client could choose the port.
const HOST: [&str; 3] = ["host", "http_host", "best_http_host"];
/// These end the authority, as in `https://mirror$request_uri`.
const TARGET: [&str; 4] = ["request_uri", "uri", "document_uri", "is_args"];

static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{?(\w+)\}?").ok());

/// Split before any variable is filled in, so that no value can move the request to another server.
#[derive(Clone, Debug)]
pub(crate) struct RemoteUrl {
    is_secure: bool,
    authority: Template,
    /// The authority with the rule's host for `$host`, if that is used.
    by_rule: Option<Template>,
    path: Template,
    query: Option<Template>,
}

/// A URL with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub is_secure: bool,
    /// A name or an address, without brackets.
    pub host: Name,
    pub port: u16,
    /// The path and query.
    pub target: String,
}

impl RemoteUrl {
    pub fn parse(text: &str, variables: &[Name]) -> Result<Self, Invalid> {
        let refusal = || expected("a URL that starts with http:// or https://, and a host", text);
        let (is_secure, rest) = match one_word(text)?.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            _ => return Err(refusal()),
        };
        let rest = rest.split('#').next().unwrap_or(rest);
        let mut end = rest.find(['/', '?']).unwrap_or(rest.len());
        // The authority three times over: as it is used, for an alias, and with sample values.
        let (mut forms, mut done) = ([const { String::new() }; 3], 0);
        for found in VARIABLE.iter().flat_map(|pattern| pattern.captures_iter(rest)) {
            let (at, name) = (found.get_match().range(), found[1].to_ascii_lowercase());
            if at.start >= end || TARGET.contains(&&*name) {
                end = end.min(at.start);
                break;
            }
            let own = format!("${{{name}}}");
            let values = match &*name {
                name if HOST.contains(&name) => ["${host}", "${server_name}", "1"],
                name if FIXED.contains(&name) => [&*own, &*own, "1"],
                _ => return Err(format!("with `${name}`, a client could choose the server").into()),
            };
            for (form, value) in forms.iter_mut().zip(values) {
                form.extend([&rest[done..at.start], value]);
            }
            done = at.end;
        }
        let [authority, by_rule, sample] = forms.map(|form| form + &rest[done..end]);
        let (host, _) = split_authority(&sample).ok_or_else(refusal)?;
        let guard = AddressGuard { allows_loopback: true };
        if let Some(cause) = host.parse().ok().and_then(|address: IpAddr| guard.refusal(address)) {
            return Err(cause.to_owned().into());
        }
        let template = |text: &str| Template::parse(text, variables);
        let (path, query) = match rest[end..].split_once('?') {
            Some((path, query)) => (path, Some(template(query)?)),
            None => (&rest[end..], None),
        };
        Ok(Self {
            is_secure,
            by_rule: (by_rule != authority).then(|| template(&by_rule)).transpose()?,
            authority: template(&authority)?,
            path: template(path)?,
            query,
        })
    }

    pub fn is_secure(&self) -> bool {
        self.is_secure
    }

    /// Whether the server depends on the rule's host.
    pub fn needs_host(&self) -> bool {
        self.by_rule.is_some()
    }

    /// Whether it ends after the host and port.
    pub fn is_bare(&self) -> bool {
        self.path == Template::default() && self.query.is_none()
    }

    /// An error says why there is no server to call.
    pub fn fill_in(&self, scope: &Scope) -> Result<Remote, &'static str> {
        let (rule, asked) = (scope.route.map_or("", |route| &route.host), scope.request.host());
        let is_of_rule = asked.is_some_and(|asked| match rule.strip_prefix("*.") {
            Some(parent) => asked.split_once('.').is_some_and(|(_, rest)| rest == parent),
            None => asked == rule,
        });
        let authority = match &self.by_rule {
            Some(_) if rule.is_empty() => {
                return Err(
                    "its rule has no host, so with `$host` a client could choose the server",
                );
            }
            Some(by_rule) if !is_of_rule => by_rule.url(scope),
            _ => self.authority.url(scope),
        };
        let (host, port) = split_authority(&authority).ok_or("its host or port is malformed")?;
        let mut target = self.path.bytes(scope, Escape::Url);
        if !target.starts_with(b"/") {
            target.insert(0, b'/');
        }
        if let Some(query) = &self.query {
            target.push(b'?');
            query.write(scope, Escape::Query, &mut target);
        }
        Ok(Remote {
            is_secure: self.is_secure,
            host: host.into(),
            port: port.unwrap_or(if self.is_secure { 443 } else { 80 }),
            // A `#` in a value would cut off the rest.
            target: String::from_utf8_lossy(&target).replace('#', "%23"),
        })
    }
}

impl Remote {
    /// As in ingress-nginx, `Host` has no port.
    pub fn host_header(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.to_string() }
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scheme = if self.is_secure { "https" } else { "http" };
        write!(f, "{scheme}://{}:{}{}", self.host_header(), self.port, self.target)
    }
}

/// Whether some server could read a `..` in this target's path.
pub(crate) fn climbs(target: &str) -> bool {
    let path = percent_decode_str(target.split('?').next().unwrap_or(target)).collect::<Vec<_>>();
    crate::path::climbs(&path)
}

fn split_authority(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0)?)),
        None => (text, None),
    };
    if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        return address.parse::<std::net::Ipv6Addr>().is_ok().then_some((address, port));
    }
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
    (!host.is_empty() && !host.contains("..") && host.bytes().all(is_fit)).then_some((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Connection, RequestHead, Route, Settings};

    fn filled(url: &str, rule: &str, host: &str) -> Option<String> {
        let request = http::Request::get("/a%20b?c=d").header("host", host).header("x-a", "@b#c d");
        let request = request.body(()).unwrap();
        let connection = Connection::new(([127, 0, 0, 1], 0).into(), 80, false);
        let request = RequestHead::imagined(&request, &connection, &Settings::default());
        let route = Route::new(None, rule.into(), "/".into(), false, Default::default());
        let scope = Scope { request: &request, route: Some(&route), member: None, visit: None };
        Some(RemoteUrl::parse(url, &[]).unwrap().fill_in(&scope).ok()?.to_string())
    }

    #[test]
    fn variables_stay_in_their_part_of_the_url() {
        for (url, expected) in [
            ("http://auth", "http://auth:80/"),
            ("https://[2001:db8::1]:8443?a", "https://[2001:db8::1]:8443/?a"),
            ("https://copy$request_uri", "https://copy:443/a%20b?c=d"),
            ("http://auth:81/$http_x_a?p=$uri&q", "http://auth:81/@b%23c%20d?p=/a%20b&q"),
        ] {
            assert_eq!(filled(url, "a.test", "a.test").as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_client_cannot_choose_the_server() {
        for (rule, host, expected) in [
            ("a.test", "A.test:81", Some("https://a.test:443/auth")),
            ("*.a.test", "b.a.test", Some("https://b.a.test:443/auth")),
            ("a.test", "alias.test", Some("https://a.test:443/auth")),
            ("*.a.test", "alias.test", None),
            ("", "any.test", None),
        ] {
            for url in ["https://$host/auth", "https://${http_host}/auth"] {
                assert_eq!(filled(url, rule, host).as_deref(), expected, "{url} for {host}");
            }
        }
    }

    #[test]
    fn unfit_urls_are_refused() {
        let urls = "auth/check ftp://auth http:// http://a:0 http://a:x http://u:p@a http://$ \
                    http://$request_uri http://$http_x_server/ http://a$arg_b http://a/$unknown \
                    http://169.254.0.1/ http://[fe80::1]/ http://[a/ http://a..b/";
        for url in urls.split_whitespace() {
            assert!(RemoteUrl::parse(url, &[]).is_err(), "{url}");
        }
    }

    #[test]
    fn climbing_is_seen_in_every_spelling() {
        for target in ["/a/../b", "/a/%2e%2E", "/a%2f..%2fb", "/a/..;x/b", "/a%5C..%5Cb"] {
            assert!(climbs(target), "{target}");
        }
        assert!(!climbs("/a..b/...?c=/../"));
    }
}
