//! Cookie affinity: its annotations, and the attributes of its cookie.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderValue, header};
use lodesman_objects::Name;

use crate::{
    Policy, RequestHead, Route,
    annotations::{Declaration, Resolver, Risk::*, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Affinity {
    pub is_on: bool,
    pub is_persistent: bool,
    /// `affinity-canary-behavior: legacy`.
    pub leaves_out_canaries: bool,
    pub changes_on_failure: bool,
    pub name: Name,
    path: Option<Name>,
    domain: Option<Name>,
    /// In seconds.
    expires: Option<i64>,
    max_age: Option<i64>,
    is_secure: bool,
    same_site: Option<&'static str>,
    spares_old_browsers: bool,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare(
        "affinity",
        "",
        "`cookie` keeps each client on one version and one pod.",
        |policy, text| set(&mut policy.affinity.is_on, one_of(text, &[("cookie", true)])),
    ),
    declare::<Policy>(
        "affinity-mode",
        "balanced",
        "`balanced` moves some clients to new pods; `persistent` moves none.",
        |policy, text| {
            let modes = [("balanced", false), ("persistent", true)];
            set(&mut policy.affinity.is_persistent, one_of(text, &modes))
        },
    )
    .risk(Medium)
    .needs("affinity"),
    declare(
        "affinity-canary-behavior",
        "sticky",
        "`sticky` pins clients to a canary Ingress too; `legacy` does not.",
        |policy, text| {
            let choices = [("sticky", false), ("legacy", true)];
            set(&mut policy.affinity.leaves_out_canaries, one_of(text, &choices))
        },
    ),
    declare::<Policy>(
        "session-cookie-name",
        "INGRESSCOOKIE",
        "The affinity cookie's name.",
        |policy, text| set(&mut policy.affinity.name, token(text)),
    )
    .risk(Medium)
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-path",
        "",
        "Its `Path`; the rule's path if unset, or `/` for a regular expression.",
        |policy, text| set(&mut policy.affinity.path, attribute(text)),
    )
    .risk(Medium)
    .needs("affinity"),
    declare::<Policy>("session-cookie-domain", "", "Its `Domain`.", |policy, text| {
        set(&mut policy.affinity.domain, attribute(text))
    })
    .risk(Medium)
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-expires",
        "",
        "Seconds until its `Expires`.",
        |policy, text| set(&mut policy.affinity.expires, lifetime(text)),
    )
    .risk(Medium)
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-max-age",
        "",
        "Its `Max-Age`, in seconds.",
        |policy, text| set(&mut policy.affinity.max_age, lifetime(text)),
    )
    .risk(Medium)
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-secure",
        "false",
        "Marks it `Secure` over HTTP too. Over HTTPS it always is.",
        |policy, text| set(&mut policy.affinity.is_secure, boolean(text)),
    )
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-samesite",
        "",
        "Its `SameSite`: `None`, `Lax` or `Strict`.",
        |policy, text| {
            let choices = ["None", "Lax", "Strict"].map(|choice| (choice, choice));
            set(&mut policy.affinity.same_site, one_of(text, &choices))
        },
    )
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-conditional-samesite-none",
        "false",
        "Leaves out `SameSite=None` for the old browsers that misread it.",
        |policy, text| set(&mut policy.affinity.spares_old_browsers, boolean(text)),
    )
    .needs("affinity"),
    declare::<Policy>(
        "session-cookie-change-on-failure",
        "false",
        "Moves a client to another pod when a try fails, instead of trying its pod again.",
        |policy, text| set(&mut policy.affinity.changes_on_failure, boolean(text)),
    )
    .needs("affinity"),
];

pub(super) fn resolve(policy: &Policy, resolver: &mut Resolver) {
    let affinity = &policy.affinity;
    if affinity.is_on && !policy.canary.enabled && policy.balancing.hash_by.is_some() {
        resolver.warn_moot("upstream-hash-by", "`affinity` is set too, and wins");
    }
}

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
        let agent = request.headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok());
        let is_spared = self.spares_old_browsers && agent.is_some_and(misreads_same_site_none);
        let same_site = self.same_site.filter(|choice| *choice != "None" || !is_spared);
        parts.extend(same_site.map(|choice| format!("SameSite={choice}")));
        parts.join("; ").try_into().ok()
    }
}

/// A browser never sends back a cookie whose path is an expression.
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

fn attribute(text: &str) -> Result<Name, Invalid> {
    let is_valid = text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';');
    is_valid.then(|| text.into()).ok_or_else(|| expected("ASCII without spaces or `;`", text))
}

fn lifetime(text: &str) -> Result<i64, Invalid> {
    // A date has four digits for its year.
    const CENTURY: i64 = 100 * 365 * 86_400;
    let seconds: i64 = text.parse().map_err(|_| expected("a number of seconds", text))?;
    Ok(seconds.min(CENTURY))
}
