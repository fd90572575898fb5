//! Rewrites and redirects that annotations ask for.

use http::StatusCode;

use crate::{
    Policy, Template,
    annotations::{Declaration, Risk::*, declare, set, value::*},
    rewrite::{Rewrite, is_url},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Redirects {
    pub use_regex: bool,
    pub rewrite: Option<Rewrite>,
    pub app_root: Option<Template>,
    pub to_https: bool,
    pub forces_https: bool,
    pub keeps_trailing_slash: bool,
    /// A redirect to a path is sent as it is, without scheme and host.
    pub are_relative: bool,
    pub name_the_port: bool,
    permanent: (Option<Template>, StatusCode),
    temporal: (Option<Template>, StatusCode),
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare(
        "use-regex",
        "false",
        "Makes every path of the host a case-insensitive regular expression, anchored at the start.",
        |policy, text| set(&mut policy.redirects.use_regex, boolean(text)),
    ),
    declare::<Policy>(
        "rewrite-target",
        "",
        "Replaces the whole path, with `$1` to `$9` for captures. A full URL redirects.",
        |policy, text| {
            let rewrite = Rewrite::parse(one_word(text)?, &policy.variables)?;
            set(&mut policy.redirects.rewrite, Ok(rewrite))
        },
    )
    .risk(Medium),
    declare::<Policy>(
        "app-root",
        "",
        "The path that `/` redirects to, with 302.",
        |policy, text| {
            if !text.starts_with('/') {
                return Err(expected("a path that starts with /", text));
            }
            let target = policy.template(&format!("$scheme://$http_host{}", one_word(text)?));
            set(&mut policy.redirects.app_root, target)
        },
    )
    .risk(Medium),
    declare::<Policy>(
        "permanent-redirect",
        "",
        "The URL that every request is redirected to. It may use captures and variables.",
        |policy, text| {
            let target = target(policy, text);
            set(&mut policy.redirects.permanent.0, target)
        },
    )
    .risk(Medium),
    declare::<Policy>(
        "permanent-redirect-code",
        "301",
        "That redirect's status.",
        |policy, text| set(&mut policy.redirects.permanent.1, status(text, 300..=308)),
    )
    .needs("permanent-redirect"),
    declare::<Policy>(
        "temporal-redirect",
        "",
        "Likewise, and it beats a permanent one.",
        |policy, text| {
            let target = target(policy, text);
            set(&mut policy.redirects.temporal.0, target)
        },
    )
    .risk(Medium),
    declare::<Policy>(
        "temporal-redirect-code",
        "302",
        "That redirect's status.",
        |policy, text| set(&mut policy.redirects.temporal.1, status(text, 300..=307)),
    )
    .needs("temporal-redirect"),
    declare::<Policy>(
        "relative-redirects",
        "false",
        "Sends a redirect to a path without scheme and host.",
        |policy, text| set(&mut policy.redirects.are_relative, boolean(text)),
    )
    .also_key(),
    declare::<Policy>(
        "use-port-in-redirects",
        "false",
        "Puts the listener's port into redirects to a path and to HTTPS.",
        |policy, text| set(&mut policy.redirects.name_the_port, boolean(text)),
    )
    .also_key(),
    declare::<Policy>(
        "ssl-redirect",
        "true",
        "Redirects HTTP to HTTPS when the host has a `tls` section.",
        |policy, text| set(&mut policy.redirects.to_https, boolean(text)),
    )
    .also_key(),
    declare::<Policy>(
        "force-ssl-redirect",
        "false",
        "Redirects HTTP to HTTPS even when it has none.",
        |policy, text| set(&mut policy.redirects.forces_https, boolean(text)),
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "preserve-trailing-slash",
        "false",
        "Keeps a final slash in that redirect.",
        |policy, text| set(&mut policy.redirects.keeps_trailing_slash, boolean(text)),
    )
    .risk(Medium)
    .also_key(),
];

impl Redirects {
    /// The redirect that answers every request, and the annotation that asks for it.
    pub fn fixed(&self) -> Option<(&Template, StatusCode, &'static str)> {
        match (&self.temporal, &self.permanent) {
            ((Some(target), status), _) => Some((target, *status, "`temporal-redirect` is set")),
            (_, (Some(target), status)) => Some((target, *status, "`permanent-redirect` is set")),
            _ => None,
        }
    }

    /// For a snippet's `location`, which takes over none of the redirects around it.
    pub fn none(&self) -> Self {
        Self {
            are_relative: self.are_relative,
            name_the_port: self.name_the_port,
            ..Self::default()
        }
    }
}

fn target(policy: &Policy, text: &str) -> Result<Template, Invalid> {
    match is_url(&text.to_ascii_lowercase()) || text.starts_with(['/', '$']) {
        true => policy.template(one_word(text)?),
        false => Err(expected("a URL that starts with http:// or https://", text)),
    }
}
