//! Writes the `Set-Cookie` line of the affinity cookie, with its attributes.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderValue;
use lodesman_http::header;

use crate::{policy::affinity::Affinity, request::RequestHead, table::route::Route};

impl Affinity {
    /// A `Set-Cookie` line.
    pub fn cookie(
        &self,
        value: &str,
        route: &Route,
        request: &RequestHead,
        now: SystemTime,
    ) -> Option<HeaderValue> {
        let mut parts = vec![format!("{}={value}", self.name)];
        parts.extend(self.expires.map(|seconds| {
            let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            let end = UNIX_EPOCH + Duration::from_secs(now.saturating_add_signed(seconds));
            format!("Expires={}", httpdate::fmt_http_date(end))
        }));
        parts.extend(self.max_age.map(|seconds| format!("Max-Age={seconds}")));
        parts.extend(self.domain.as_ref().map(|domain| format!("Domain={domain}")));
        parts.push(format!("Path={}", self.path.as_deref().unwrap_or_else(|| own_path(route))));
        parts.extend((self.is_secure || request.connection.is_secure).then(|| "Secure".into()));
        parts.push("HttpOnly".into());
        let agent = request.headers.text(&header::USER_AGENT);
        let is_spared = self.spares_old_browsers && agent.is_some_and(misreads_same_site_none);
        let same_site = self.same_site.filter(|choice| *choice != "None" || !is_spared);
        parts.extend(same_site.map(|choice| format!("SameSite={choice}")));
        parts.join("; ").try_into().ok()
    }
}

/// The cookie's default `Path`. A regular expression gives `/`, since a browser would never match
/// it.
fn own_path(route: &Route) -> &str {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte);
    if route.path.starts_with('/') && route.path.bytes().all(is_plain) { &route.path } else { "/" }
}

fn misreads_same_site_none(agent: &str) -> bool {
    let chrome = agent.split_once("Chrome/").map(|(_, version)| version.split('.').next());
    match chrome {
        Some(major) => matches!(major.and_then(|major| major.parse().ok()), Some(40..=69_u32)),
        None if agent.contains("Intel Mac OS X 10_14") => agent.contains("Safari"),
        None => agent.contains("CPU iPhone OS 12") || agent.contains("iPad; CPU OS 12"),
    }
}
