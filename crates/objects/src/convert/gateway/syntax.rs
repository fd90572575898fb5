//! The patterns that Gateway API's CRDs have for text. Each accepts the text, or says what valid
//! text looks like.

use std::time::Duration;

use crate::convert::names::{self, require};

type Verdict = Result<(), &'static str>;

/// The methods that a match or a CORS filter may name.
pub(super) const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];

pub(super) fn group(text: &str) -> Verdict {
    require(!text.contains('/'), "give the group without a version; that of a Service is \"\"")?;
    if text.is_empty() { Ok(()) } else { names::subdomain(text) }
}

pub(super) fn kind(text: &str) -> Verdict {
    require(
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && names::label(&text.to_ascii_lowercase()).is_ok(),
        "use up to 63 letters, digits and hyphens, starting with a letter",
    )
}

pub(super) fn object_name(text: &str) -> Verdict {
    require((1..=253).contains(&text.chars().count()), "use up to 253 characters")
}

/// A hostname that may start with a wildcard.
pub(super) fn hostname(text: &str) -> Verdict {
    names::host(text)?;
    require(text.len() <= 253, "use up to 253 characters")
}

pub(super) fn precise_hostname(text: &str) -> Verdict {
    require(!text.contains('*'), "a wildcard is not allowed here")?;
    hostname(text)
}

/// The name of a header or of a query parameter.
pub(super) fn token(text: &str) -> Verdict {
    require(
        text.len() <= 256 && is_made_of(text, "!#$%&'*+-.^_`|~"),
        "use up to 256 letters, digits and !#$%&'*+-.^_`|~",
    )
}

/// A name with a domain in front, such as `example.com/gateway`.
pub(super) fn prefixed(text: &str) -> Verdict {
    let is_valid = text.split_once('/').is_some_and(|(domain, path)| {
        names::subdomain(domain).is_ok() && is_made_of(path, "/-._~%!$&'()*+,;=:")
    });
    require(
        is_valid && text.len() <= 253,
        "use a domain, a slash and a name, as in lodesman/gateway",
    )
}

pub(super) fn protocol(text: &str) -> Verdict {
    require(
        text.len() <= 255 && (is_made_of(text, "-") || prefixed(text).is_ok()),
        "use HTTP, HTTPS, TLS, TCP or UDP",
    )
}

/// An origin that a CORS filter allows.
pub(super) fn origin(text: &str) -> Verdict {
    let authority = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let is_valid = authority.is_some_and(|authority| {
        let (host, port) = authority.split_once(':').unwrap_or((authority, "0"));
        let mut labels = host.strip_prefix("*.").unwrap_or(host).split('.');
        is_short_number(port) && (host == "*" || labels.all(|label| is_made_of(label, "-")))
    });
    require(
        text == "*" || is_valid && text.len() <= 253,
        "use http:// or https://, a host and perhaps a port, with no path or final slash; or *",
    )
}

pub(super) fn uri(text: &str) -> Verdict {
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    require(
        !scheme.is_empty() && !scheme.contains([':', '/', '?', '#']) && text.chars().count() <= 253,
        "use a whole URI of up to 253 characters, as in spiffe://cluster.local/ns/shop/sa/web",
    )
}

pub(super) fn grpc_service(text: &str) -> Verdict {
    require(
        text.len() <= 1024 && text.strip_prefix('.').unwrap_or(text).split('.').all(is_identifier),
        "use the package and the service, as in shop.v1.Cart",
    )
}

pub(super) fn grpc_method(text: &str) -> Verdict {
    require(
        text.len() <= 1024 && is_identifier(text),
        "use letters, digits and underscores, as in AddItem",
    )
}

/// Says why `path` cannot be matched exactly or as a prefix.
pub(super) fn path_problem(path: &str) -> Option<String> {
    if !path.starts_with('/') {
        return Some("must start with /".into());
    }
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !path.split('%').skip(1).all(is_escape) {
        return Some("must have two hexadecimal digits after each %".into());
    }
    let is_allowed = |c: &char| c.is_ascii_alphanumeric() || "-/._~!$&'()*+,;=:@%".contains(*c);
    let stray = path.chars().find(|c| !is_allowed(c));
    stray.map(|c| format!("must not contain {c:?}")).or_else(|| names::path_problem(path))
}

/// Parses a duration such as `1m30s`: up to four whole numbers of up to five digits, each with one
/// of the units h, m, s and ms.
pub(super) fn duration(mut text: &str) -> Option<Duration> {
    let mut milliseconds = 0;
    for _ in 0..4 {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
        let (rest, unit) =
            units.into_iter().find_map(|(name, unit)| Some((rest.strip_prefix(name)?, unit)))?;
        milliseconds += number.parse::<u64>().ok().filter(|_| is_short_number(number))? * unit;
        if rest.is_empty() {
            return Some(Duration::from_millis(milliseconds));
        }
        text = rest;
    }
    None
}

fn is_short_number(text: &str) -> bool {
    (1..=5).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_identifier(text: &str) -> bool {
    is_made_of(text, "_") && !text.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `text` is not empty, and has only ASCII letters, digits and `signs`.
fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}
