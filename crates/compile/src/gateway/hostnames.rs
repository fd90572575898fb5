//! Compares the hostnames of listeners and routes. One is an exact name, a wildcard such as
//! `*.a.com` that stands for one or more labels, or empty, which stands for every name.

use lodesman_objects::Name;

/// Whether every name that `hostname` stands for also matches `pattern`.
pub(crate) fn covers(pattern: &str, hostname: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(end) => hostname.ends_with(end),
        None => pattern.is_empty() || pattern == hostname,
    }
}

/// The names that two hostnames have in common. If there are any, one of the two covers the other.
pub(crate) fn intersection<'a>(one: &'a Name, other: &'a Name) -> Option<&'a Name> {
    match covers(one, other) {
        true => Some(other),
        false => covers(other, one).then_some(one),
    }
}

/// The ends of a hostname that a wildcard could match, longest first: `.a.com` and `.com` for
/// `x.a.com`.
pub(crate) fn parents(hostname: &str) -> impl Iterator<Item = &str> {
    hostname.match_indices('.').map(|(at, _)| &hostname[at..])
}

pub(crate) fn is_exact(hostname: &str) -> bool {
    !hostname.is_empty() && !hostname.starts_with('*')
}
