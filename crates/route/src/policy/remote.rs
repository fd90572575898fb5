//! The URL of a server that the proxy itself calls: an auth server, or a mirror.

use percent_encoding::percent_decode;

use crate::{name::Name, path, template::Template};

/// The URL is split into its parts before any variable is filled in, so that no value can send the
/// request to another server.
#[derive(Clone, Debug)]
pub struct RemoteUrl {
    pub is_secure: bool,
    pub authority: Template,
    /// The authority with the rule's host in place of `$host`. It is used for requests that came
    /// through an alias.
    pub by_rule: Option<Template>,
    pub path: Template,
    pub query: Option<Template>,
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
pub(crate) fn target_climbs(target: &[u8]) -> bool {
    let path = target.split(|&byte| byte == b'?').next().unwrap_or(target);
    path::climbs(&percent_decode(path).collect::<Vec<_>>())
}

pub fn split_authority(text: &str) -> Option<(&str, Option<u16>)> {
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

    #[test]
    fn climbing_is_seen_in_every_spelling() {
        for target in ["/a/../b", "/a/%2e%2E", "/a%2f..%2fb", "/a/..;x/b", "/a%5C..%5Cb"] {
            assert!(target_climbs(target.as_bytes()), "{target}");
        }
        assert!(!target_climbs(b"/a..b/...?c=/../"));
    }
}
