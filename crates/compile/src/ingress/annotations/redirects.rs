//! The annotations for rewrites and redirects.

use lodesman_route::{
    Template,
    policy::rewrite::{Rewrite, is_url},
};

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "use-regex",
        "false",
        "Makes every path of the host a case-insensitive regular expression, anchored at the start.",
        |policy, text| set(&mut policy.use_regex, boolean(text)),
    ),
    annotation(
        "rewrite-target",
        "",
        "Replaces the whole path, with `$1` to `$9` for captures. A full URL redirects.",
        |policy, text| {
            let rewrite = Rewrite::parse(one_word(text)?, &policy.variables)?;
            set(&mut policy.redirects.rewrite, Ok(rewrite))
        },
    )
    .risk(Risk::Medium),
    annotation("app-root", "", "The path that `/` redirects to, with 302.", |policy, text| {
        if !text.starts_with('/') {
            return Err(expected("a path that starts with /", text));
        }
        let target = policy.template(&format!("$scheme://$http_host{}", one_word(text)?));
        set(&mut policy.redirects.app_root, target)
    })
    .risk(Risk::Medium),
    annotation(
        "permanent-redirect",
        "",
        "The URL that every request is redirected to. It may use captures and variables.",
        |policy, text| {
            let target = target(policy, text);
            set(&mut policy.redirects.permanent.0, target)
        },
    )
    .risk(Risk::Medium),
    annotation(
        "permanent-redirect-code",
        "301",
        "The status of `permanent-redirect`.",
        |policy, text| set(&mut policy.redirects.permanent.1, status(text, 300..=308)),
    )
    .needs("permanent-redirect"),
    annotation(
        "temporal-redirect",
        "",
        "Like `permanent-redirect`, but temporary. It wins if both are set.",
        |policy, text| {
            let target = target(policy, text);
            set(&mut policy.redirects.temporal.0, target)
        },
    )
    .differs(temporal_difference)
    .risk(Risk::Medium),
    annotation(
        "temporal-redirect-code",
        "302",
        "The status of `temporal-redirect`.",
        |policy, text| set(&mut policy.redirects.temporal.1, status(text, 300..=307)),
    )
    .needs("temporal-redirect"),
    annotation(
        "relative-redirects",
        "false",
        "Sends a redirect to a path as it is, without adding the scheme and host.",
        |policy, text| set(&mut policy.redirects.are_relative, boolean(text)),
    )
    .also_key(),
    annotation(
        "use-port-in-redirects",
        "false",
        "Puts the listener's port into redirects to a path and to HTTPS.",
        |policy, text| set(&mut policy.redirects.name_the_port, boolean(text)),
    )
    .also_key(),
    annotation(
        "ssl-redirect",
        "true",
        "Redirects HTTP to HTTPS when the host has a `tls` section.",
        |policy, text| set(&mut policy.redirects.to_https, boolean(text)),
    )
    .also_key(),
    annotation(
        "force-ssl-redirect",
        "false",
        "Redirects HTTP to HTTPS even when the host has no `tls` section.",
        |policy, text| set(&mut policy.redirects.forces_https, boolean(text)),
    )
    .risk(Risk::Medium)
    .also_key(),
    annotation(
        "preserve-trailing-slash",
        "false",
        "Keeps the path's final slash in the redirect to HTTPS.",
        |policy, text| set(&mut policy.redirects.keeps_trailing_slash, boolean(text)),
    )
    .risk(Risk::Medium)
    .also_key(),
];

fn target(policy: &IngressPolicy, text: &str) -> Result<Template, Invalid> {
    match is_url(&text.to_ascii_lowercase()) || text.starts_with(['/', '$']) {
        true => policy.template(one_word(text)?),
        false => Err(expected("a URL that starts with http:// or https://", text)),
    }
}

fn temporal_difference(url: &str) -> Option<String> {
    let message = "it redirects, where ingress-nginx ignores a target that is no URL";
    (!url.starts_with("http")).then(|| message.into())
}
