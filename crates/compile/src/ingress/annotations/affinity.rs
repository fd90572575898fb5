//! The annotations for cookie affinity, which keeps a client on one pod.

use lodesman_objects::Name;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    resolver::Resolver,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "affinity",
        "",
        "`cookie` keeps each client on one version and one pod.",
        |policy, text| set(&mut policy.affinity.is_on, one_of(text, &[("cookie", true)])),
    )
    .leaks_upstream(),
    annotation(
        "affinity-mode",
        "balanced",
        "When pods are added, `balanced` moves some clients to them, and `persistent` moves none.",
        |policy, text| {
            let modes = [("balanced", false), ("persistent", true)];
            set(&mut policy.affinity.is_persistent, one_of(text, &modes))
        },
    )
    .leaks_upstream()
    .risk(Risk::Medium)
    .needs("affinity"),
    annotation(
        "affinity-canary-behavior",
        "sticky",
        "`sticky` pins clients to a canary Ingress too; `legacy` does not.",
        |policy, text| {
            let choices = [("sticky", false), ("legacy", true)];
            set(&mut policy.affinity.leaves_out_canaries, one_of(text, &choices))
        },
    )
    .canary_brings()
    .leaks_upstream(),
    annotation(
        "session-cookie-name",
        "INGRESSCOOKIE",
        "The affinity cookie's name.",
        |policy, text| set(&mut policy.affinity.name, token(text)),
    )
    .risk(Risk::Medium)
    .needs("affinity"),
    annotation(
        "session-cookie-path",
        "",
        "The cookie's `Path`. If unset, it is the rule's path, or `/` for a regular expression.",
        |policy, text| set(&mut policy.affinity.path, attribute(text)),
    )
    .risk(Risk::Medium)
    .needs("affinity"),
    annotation("session-cookie-domain", "", "The cookie's `Domain`.", |policy, text| {
        set(&mut policy.affinity.domain, attribute(text))
    })
    .risk(Risk::Medium)
    .needs("affinity"),
    annotation(
        "session-cookie-expires",
        "",
        "Sets the cookie's `Expires` this many seconds ahead.",
        |policy, text| set(&mut policy.affinity.expires, lifetime(text)),
    )
    .risk(Risk::Medium)
    .needs("affinity"),
    annotation(
        "session-cookie-max-age",
        "",
        "The cookie's `Max-Age`, in seconds.",
        |policy, text| set(&mut policy.affinity.max_age, lifetime(text)),
    )
    .risk(Risk::Medium)
    .needs("affinity"),
    annotation(
        "session-cookie-secure",
        "false",
        "Marks the cookie `Secure` over HTTP too. Over HTTPS it always is.",
        |policy, text| set(&mut policy.affinity.is_secure, boolean(text)),
    )
    .needs("affinity"),
    annotation(
        "session-cookie-samesite",
        "",
        "The cookie's `SameSite`: `None`, `Lax` or `Strict`.",
        |policy, text| {
            let choices = ["None", "Lax", "Strict"].map(|choice| (choice, choice));
            set(&mut policy.affinity.same_site, one_of(text, &choices))
        },
    )
    .needs("affinity"),
    annotation(
        "session-cookie-conditional-samesite-none",
        "false",
        "Leaves out `SameSite=None` for the old browsers that misread it.",
        |policy, text| set(&mut policy.affinity.spares_old_browsers, boolean(text)),
    )
    .needs("affinity"),
    annotation(
        "session-cookie-change-on-failure",
        "false",
        "Moves a client to another pod when a try fails, instead of trying its pod again.",
        |policy, text| set(&mut policy.affinity.changes_on_failure, boolean(text)),
    )
    .needs("affinity"),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let affinity = &policy.affinity;
    if affinity.is_on && !policy.canary.enabled && policy.balancing.hash_by.is_some() {
        resolver.warn_moot("upstream-hash-by", "`affinity` is set too, and wins");
    }
}

fn attribute(text: &str) -> Result<Name, Invalid> {
    let is_valid = text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';');
    is_valid.then(|| text.into()).ok_or_else(|| expected("ASCII without spaces or `;`", text))
}

fn lifetime(text: &str) -> Result<i64, Invalid> {
    // The year in an HTTP date has only four digits, so the lifetime is capped.
    const CENTURY: i64 = 100 * 365 * 86_400;
    let seconds: i64 = text.parse().map_err(|_| expected("a number of seconds", text))?;
    Ok(seconds.min(CENTURY))
}
