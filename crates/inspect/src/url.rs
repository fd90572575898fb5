//! Parses the URL of a request to explain.
//!
//! The parser is strict on purpose. A lenient one would read a typo such as `http:/shop` as some
//! other host, and the user would get an answer about the wrong route.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use anyhow::{Context, bail, ensure};
use http::HeaderValue;
use lodesman_http::Target;

const EXAMPLE: &str = "http://app.example.com/";

/// A URL, split as a client would send it.
#[derive(Clone)]
pub struct Url {
    pub secure: bool,
    /// With the port, if the URL names one.
    pub host: HeaderValue,
    pub port: Option<u16>,
    pub target: Target,
}

impl FromStr for Url {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        ensure!(
            !text.contains(char::is_whitespace),
            "a URL has no spaces; in a path or a query, write one as %20"
        );
        let scheme = text.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?', '#']));
        let (name, rest) = scheme.unwrap_or(("http", text));
        let secure = is_secure(name)
            .with_context(|| format!("the scheme must be http or https, not {name:?}"))?;
        let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let host = authority.rsplit('@').next().filter(|host| !host.is_empty());
        let host = host.with_context(|| format!("the URL needs a host, as in {EXAMPLE}"))?;
        // In `http:/a`, `http:a` and `htp//a`, what stands in the host's place is meant as a scheme.
        let is_scheme = host.split(':').next().and_then(is_secure).is_some()
            || host.ends_with(':')
            || !host.contains(['.', ':']) && target.starts_with("//");
        ensure!(
            scheme.is_some() || !is_scheme,
            "a scheme is followed by :// and the host, as in {EXAMPLE}"
        );
        let port = check_host_and_port(host)?;
        let slash = if target.starts_with('/') { "" } else { "/" };
        let target = format!("{slash}{target}").parse();
        Ok(Self {
            secure,
            host: host.parse()?,
            port,
            target: target.context("percent-encode the special characters in the URL")?,
        })
    }
}

/// Whether a scheme uses TLS, or `None` if it is not an HTTP or WebSocket scheme.
fn is_secure(scheme: &str) -> Option<bool> {
    match scheme.to_ascii_lowercase().as_str() {
        "http" | "ws" => Some(false),
        "https" | "wss" => Some(true),
        _ => None,
    }
}

/// Returns the port, if there is one.
fn check_host_and_port(text: &str) -> anyhow::Result<Option<u16>> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port)),
        None => (text, None),
    };
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok_and(|it| it > 0);
    if !port.is_none_or(is_port) {
        bail!("in {text:?}, the colon must be followed by a port from 1 to 65535");
    }
    ensure!(host.is_ascii(), "write the host {host:?} as a client sends it, in its xn-- form");
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None if host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            host.parse::<Ipv4Addr>().is_ok()
        }
        None => host.strip_suffix('.').unwrap_or(host).split('.').all(is_label),
    };
    ensure!(is_valid, "{host:?} is neither a host name nor an IP address");
    Ok(port.map(str::parse).transpose()?)
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn a_typo_is_an_error_that_says_what_is_wrong() {
        for (cause, texts) in [
            ("http or https", &["htp://a.example/", "://a.example", "http:://a.example"][..]),
            ("followed by ://", &["http:/a.example", "htp:/a", "https//a/", "htp//a", "http:a"]),
            ("no spaces", &["http://a b/", "a.example/a b", "http: //a", "get a", "a/#b c"]),
            ("needs a host", &["", "/cart", "http://", "http:///a", "http://user@/", "?a"]),
            ("a port", &["http://a:/", "a:80a", "a:65536", "a:0", "a:+1", "http://http://a/"]),
            ("neither", &["a..example", "a,example", ".a", "*.example", "http://:80/", "a\\b"]),
            ("neither", &["127.0.0.256", "10.1.1", "http://[::g]/", "http://::1/", "a;b/"]),
            ("xn--", &["http://bücher.example/"]),
        ] {
            for text in texts {
                let error = text.parse::<Url>().err().map(|error| error.to_string());
                assert!(error.as_ref().is_some_and(|it| it.contains(cause)), "{text}: {error:?}");
            }
        }
    }

    #[test]
    fn what_a_client_would_send_is_accepted() {
        for (text, secure, host, target) in [
            ("a", false, "a", "/"),
            ("a/<b>?c={\"d\"}", false, "a", "/<b>?c={\"d\"}"),
            ("localhost:8080?next=http://b/", false, "localhost:8080", "/?next=http://b/"),
            ("HTTPS://user:word@A_1.example.//a#b", true, "A_1.example.", "//a"),
            ("http://http//a", false, "http", "//a"),
            ("wss://[::1]/a%20b", true, "[::1]", "/a%20b"),
            ("[::1]:8080", false, "[::1]:8080", "/"),
            ("127.0.0.1:80/", false, "127.0.0.1:80", "/"),
        ] {
            let url: Url = text.parse().unwrap();
            let found = (url.secure, url.host.to_str().unwrap(), url.target.path_and_query());
            assert_eq!(found, (secure, host, target.as_bytes()), "{text}");
        }
    }
}
