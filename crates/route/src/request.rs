//! The parts of a request that routing reads.

use std::{borrow::Cow, net::IpAddr};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use http::{Method, Version};
use lodesman_http::{HeaderName, Headers, Known, Target, header, url_text};

use crate::{connection::Connection, observer::Observer};

/// The bytes of a host name in lower case.
const IS_USUAL: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], b'-');
    while byte <= b'z' {
        table[byte as usize] = matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
        byte += 1;
    }
    table
};

/// A borrowed view of a request without its body.
#[derive(Clone, Copy)]
pub struct RequestHead<'r> {
    pub method: &'r Method,
    pub target: &'r Target,
    pub version: Version,
    pub headers: &'r Headers,
    pub connection: &'r Connection,
    pub provenance: Provenance,
    /// The client's id, or else ours. It is empty if the settings ask us to make none.
    pub request_id: &'r [u8],
    pub observer: &'r dyn Observer,
}

/// The client that a request came from, and how far the proxies in between are trusted.
#[derive(Clone, Copy, Debug)]
pub struct Provenance {
    pub client: IpAddr,
    /// `X-Forwarded-Proto`, `X-Forwarded-Host` and `X-Forwarded-Port` are believed.
    pub(crate) trusts_headers: bool,
    /// The headers that name the client are believed too: `Forwarded`, and any `X-Forwarded-*`.
    pub(crate) is_from_proxy: bool,
    /// A PROXY protocol header is believed.
    pub trusts_connection: bool,
    /// Headers with `_` in their names are read and passed on.
    pub allows_underscores: bool,
    /// A backend's `X-Accel-Redirect` asked for it, so `internal` routes take it.
    pub is_internal: bool,
}

impl<'r> RequestHead<'r> {
    /// The host and port as the client wrote them. The target beats `Host` (RFC 9112, 3.2.2).
    pub fn authority(&self) -> &'r [u8] {
        self.target.authority().or_else(|| self.headers.get(&header::HOST)).unwrap_or_default()
    }

    /// The host in lower case, without port or final dot; `None` if it is malformed.
    pub fn host(&self) -> Option<Cow<'r, str>> {
        host_of(self.authority())
    }

    /// The host and port from a trusted proxy's `X-Forwarded-Host`, or else the request's own.
    pub fn public_authority(&self) -> &'r [u8] {
        let forwarded = self.forwarded(&header::X_FORWARDED_HOST).map(str::as_bytes);
        forwarded
            .filter(|authority| host_of(authority).is_some())
            .unwrap_or_else(|| self.authority())
    }

    pub fn public_host(&self) -> Option<Cow<'r, str>> {
        host_of(self.public_authority())
    }

    pub fn public_scheme(&self) -> &'r str {
        if self.proxied_port() == Some(443) {
            return "https";
        }
        let is_scheme = |scheme: &&str| scheme.bytes().all(|byte| byte.is_ascii_alphabetic());
        match self.forwarded(&header::X_FORWARDED_PROTO).filter(is_scheme) {
            Some(scheme) if scheme.eq_ignore_ascii_case("http") => "http",
            scheme => scheme.unwrap_or(self.scheme()),
        }
    }

    pub fn public_port(&self) -> u16 {
        self.public_port_or(if self.connection.is_secure { 443 } else { self.connection.port })
    }

    /// The port that a trusted proxy says the client used, or else `own`.
    pub fn public_port_or(&self, own: u16) -> u16 {
        self.forwarded_port().or(self.proxied_port()).unwrap_or(own)
    }

    /// The port from a trusted proxy's `X-Forwarded-Port`.
    pub(crate) fn forwarded_port(&self) -> Option<u16> {
        self.forwarded(&header::X_FORWARDED_PORT)?.parse().ok()
    }

    /// Whether a trusted proxy has written the request's headers.
    pub fn is_forwarded(&self) -> bool {
        self.provenance.is_from_proxy
    }

    pub fn client_text(&self) -> Cow<'r, str> {
        match self.provenance.client == self.connection.peer().ip() {
            true => self.connection.peer_text().into(),
            false => self.provenance.client.to_string().into(),
        }
    }

    /// A trusted proxy's `X-Forwarded-For` with its own address added, or else only the peer's.
    pub fn full_forwarded_for(&self) -> Vec<u8> {
        let hop = self.connection.last_hop();
        if self.is_forwarded() { self.forwarded_for_with(hop) } else { hop.to_string().into() }
    }

    /// `X-Forwarded-For`, with one more address.
    pub fn forwarded_for_with(&self, address: IpAddr) -> Vec<u8> {
        let chain = self.header(&header::X_FORWARDED_FOR);
        match chain.filter(|chain| !chain.is_empty()) {
            Some(chain) => [&*chain, b", ", address.to_string().as_bytes()].concat(),
            None => address.to_string().into(),
        }
    }

    /// The user and password of basic authentication.
    pub fn credentials(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let (scheme, encoded) = self.headers.get(&header::AUTHORIZATION)?.split_at_checked(6)?;
        let encoded = scheme.eq_ignore_ascii_case(b"basic ").then(|| encoded.trim_ascii())?;
        let mut user = STANDARD_PAD_INDIFFERENT.decode(encoded).ok()?;
        let password = user.split_off(memchr::memchr(b':', &user)? + 1);
        user.pop();
        Some((user, password))
    }

    /// The path and query as the client wrote them, for a message or a `Location` header.
    pub fn target_text(&self) -> Cow<'r, str> {
        url_text(self.target.path_and_query())
    }

    pub fn scheme(&self) -> &'static str {
        if self.connection.is_secure { "https" } else { "http" }
    }

    /// Every line of a header, joined with `, `.
    pub fn header(&self, name: &HeaderName) -> Option<Cow<'r, [u8]>> {
        if name.known() == Some(Known::Host) {
            return Some(Cow::Borrowed(self.authority()));
        }
        let mut lines = self.headers.get_all(name);
        let mut value = Cow::Borrowed(lines.next()?);
        for line in lines {
            value.to_mut().extend_from_slice(if *name == header::COOKIE { b"; " } else { b", " });
            value.to_mut().extend_from_slice(line);
        }
        Some(value)
    }

    /// Like [`Self::header`], for a name in a rule or a variable. It also finds a header that was
    /// sent with `_` in place of `-`, if those are allowed.
    pub(crate) fn header_as_named(&self, name: &HeaderName) -> Option<Cow<'r, [u8]>> {
        let as_named = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        let is_spelling = |sent: &&[u8]| sent.iter().map(as_named).eq(name.as_str().bytes());
        self.header(name).or_else(|| {
            let sent = self.provenance.allows_underscores.then(|| self.headers.iter())?;
            self.header(&sent.map(|header| header.name()).find(is_spelling)?.try_into().ok()?)
        })
    }

    /// The first cookie of this name, in any case, over all `Cookie` lines.
    pub fn cookie(&self, name: &str) -> Option<&'r [u8]> {
        self.headers.get_all(const { &header::COOKIE }).find_map(|line| cookie(line, name))
    }

    pub fn parameter(&self, name: &str) -> Option<&'r [u8]> {
        parameter(self.target.query()?, name)
    }

    /// The first entry of a trusted proxy's header.
    fn forwarded(&self, name: &HeaderName) -> Option<&'r str> {
        let value = self.provenance.trusts_headers.then(|| self.headers.text(name))??;
        value.split(',').next().map(str::trim).filter(|entry| !entry.is_empty())
    }

    fn proxied_port(&self) -> Option<u16> {
        let proxied =
            self.connection.proxied.as_ref().filter(|_| self.provenance.trusts_connection)?;
        Some(proxied.destination.port())
    }
}

/// The first cookie of this name in one `Cookie` line. Lines are long, so only the start of each
/// pair is looked at.
fn cookie<'l>(mut line: &'l [u8], name: &str) -> Option<&'l [u8]> {
    loop {
        let end = memchr::memchr(b';', line);
        let pair = line[..end.unwrap_or(line.len())].trim_ascii_start();
        if pair.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
            && let Some((key, value)) = split_pair(pair)
            && key.trim_ascii_end().len() == name.len()
        {
            return Some(value.trim_ascii());
        }
        line = &line[end? + 1..];
    }
}

/// The first query parameter of this name, in any case, not decoded.
pub(crate) fn parameter<'q>(query: &'q [u8], name: &str) -> Option<&'q [u8]> {
    query.split(|&byte| byte == b'&').find_map(|pair| {
        let (key, value) = split_pair(pair)?;
        key.eq_ignore_ascii_case(name.as_bytes()).then_some(value)
    })
}

/// A header's name as a rule or variable spells it, where `_` stands for `-`.
pub fn header_name(name: &str) -> Option<HeaderName> {
    name.replace('_', "-").to_ascii_lowercase().parse().ok()
}

fn split_pair(pair: &[u8]) -> Option<(&[u8], &[u8])> {
    let equals = pair.iter().position(|&byte| byte == b'=')?;
    Some((&pair[..equals], &pair[equals + 1..]))
}

fn host_of(authority: &[u8]) -> Option<Cow<'_, str>> {
    let authority = std::str::from_utf8(authority).ok()?;
    // Most hosts are in lower case and have no port, which one quick pass can tell.
    let is_usual = |pair: &[u8]| IS_USUAL[usize::from(pair[1])] && pair != b"..";
    if let bytes @ [b'a'..=b'z', .., b'a'..=b'z'] = authority.as_bytes()
        && bytes.windows(2).all(is_usual)
    {
        return Some(Cow::Borrowed(authority));
    }
    let (host, port) = authority.split_at(host_length(authority.as_bytes())?);
    let port_is_valid = match port.as_bytes() {
        [] => true,
        [b':', digits @ ..] => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    if !port_is_valid {
        return None;
    }
    let host = host.strip_suffix('.').unwrap_or(host);
    Some(match host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => Cow::Owned(host.to_ascii_lowercase()),
        false => Cow::Borrowed(host),
    })
}

/// Where the host ends. Anything that a backend could read as another host is refused.
fn host_length(authority: &[u8]) -> Option<usize> {
    if let [b'[', rest @ ..] = authority {
        let length = rest.iter().position(|&byte| byte == b']')?;
        let valid = |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
        return rest[..length].iter().all(valid).then_some(length + 2);
    }
    let mut previous = b'.';
    for (index, &byte) in authority.iter().enumerate() {
        match byte {
            b':' if index > 0 => return Some(index),
            b'.' if previous != b'.' => {}
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'~' | b'*' => {}
            _ => return None,
        }
        previous = byte;
    }
    Some(authority.len())
}

/// The entries of a header's list, without the spaces around them.
pub(crate) fn comma_separated(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn with<T>(target: &str, lines: &[(&str, &str)], read: impl Fn(RequestHead) -> T) -> T {
        let headers =
            lines.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let mut request = http::Request::get(target).body(()).unwrap();
        *request.headers_mut() = headers.collect();
        let connection = Connection::new(([127, 0, 0, 1], 0).into(), 80, false);
        read(RequestHead::imagined(&request.into(), &connection, &Settings::default()))
    }

    #[test]
    fn a_host_loses_its_case_port_and_final_dot() {
        let host = |text| with("/", &[("host", text)], |head| head.host().map(Cow::into_owned));
        assert_eq!(host("App.Example.com.:8080").as_deref(), Some("app.example.com"));
        assert_eq!(host("[::1]:80").as_deref(), Some("[::1]"));
        for malformed in ["a..b", "a/b", "a b", "user@a", "a:80@b", ".a", ":80", "[::1", "a%2eb"] {
            assert_eq!(host(malformed), None, "{malformed}");
        }
    }

    #[test]
    fn the_first_cookie_or_parameter_of_a_name_counts() {
        let cookies = [("cookie", "xid=0; flag; idx=5"), ("cookie", "a=1;ID = 2; id=3")];
        with("/?faq=0&Q=a%20b&q=c", &cookies, |head| {
            assert_eq!(head.cookie("id"), Some(&b"2"[..]));
            assert_eq!(head.cookie("flag"), None);
            assert_eq!(head.parameter("q"), Some(&b"a%20b"[..]));
        });
    }

    #[test]
    fn repeated_headers_are_joined() {
        with("/", &[("x-a", "1"), ("x-a", "2")], |head| {
            assert_eq!(head.header(&header_name("X_A").unwrap()).as_deref(), Some(&b"1, 2"[..]));
        });
    }
}
