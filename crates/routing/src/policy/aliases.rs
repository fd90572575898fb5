//! Further names for an Ingress's hosts, and the namespaces that may add to them.

use lodesman_objects::Name;

use crate::{
    Policy,
    annotations::{Declaration, Risk::*, declare, set, value::*},
    table::alias_pattern,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Aliases {
    pub names: Vec<Name>,
    pub redirects_www: bool,
    /// Namespaces, or `*` for all.
    pub shared_with: Vec<Name>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "server-alias",
        "",
        "Further names for the host, separated by commas: `a.com`, `*.a.com`, `.a.com` (both), `a.*` or `~EXPRESSION`.",
        |policy, text| {
            let mut names = Vec::new();
            for entry in list(text).flat_map(str::split_whitespace) {
                match entry.strip_prefix('.') {
                    // nginx's short form for a name and all below it.
                    Some(bare) => names.extend([name(&format!("*{entry}"))?, name(bare)?]),
                    None => names.push(name(entry)?),
                }
            }
            set(&mut policy.aliases.names, Ok(names))
        },
    )
    .risk(High),
    declare(
        "from-to-www-redirect",
        "false",
        "Redirects `www.HOST` to the host, or the bare name to a host that starts with `www.`.",
        |policy, text| set(&mut policy.aliases.redirects_www, boolean(text)),
    ),
    declare(
        "lodesman/share-hosts-with",
        "",
        "The other namespaces, separated by commas, that may add to this Ingress's hosts and aliases; `*` is all.",
        |policy, text| {
            let namespaces = list(text).map(namespace).collect::<Result<Vec<_>, _>>();
            set(&mut policy.aliases.shared_with, namespaces)
        },
    ),
];

fn namespace(text: &str) -> Result<Name, Invalid> {
    let is_valid = text == "*" || lodesman_objects::parse_namespace(text).is_ok();
    is_valid.then(|| text.into()).ok_or_else(|| expected("a namespace, or *", text))
}

fn name(text: &str) -> Result<Name, Invalid> {
    if let Some(source) = text.strip_prefix('~') {
        let refusal = |cause| format!("the regular expression is invalid: {cause}").into();
        return alias_pattern(source).map(|_| text.into()).map_err(refusal);
    }
    let fixed = text.strip_prefix("*.").or(text.strip_suffix(".*")).unwrap_or(text);
    let is_label = |label: &str| {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        !label.is_empty() && label.bytes().all(fits)
    };
    match fixed.split('.').all(is_label) {
        true => Ok(text.to_ascii_lowercase().into()),
        false => Err(expected("a host's name", text)),
    }
}
