//! The annotations that give an Ingress's hosts further names, or share them with other namespaces.

use lodesman_objects::Name;
use lodesman_route::table::alias_pattern;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "server-alias",
        "",
        "Further names for the host, separated by commas: `a.com`, `*.a.com`, `.a.com` (both), `a.*` or `~EXPRESSION`.",
        |policy, text| {
            let mut names = Vec::new();
            for entry in list(text).flat_map(str::split_whitespace) {
                match entry.strip_prefix('.') {
                    // In nginx, `.a.com` is short for both `a.com` and `*.a.com`.
                    Some(bare) => names.extend([name(&format!("*{entry}"))?, name(bare)?]),
                    None => names.push(name(entry)?),
                }
            }
            set(&mut policy.aliases.names, Ok(names))
        },
    )
    .risk(Risk::High),
    annotation(
        "from-to-www-redirect",
        "false",
        "Redirects `www.HOST` to the host, or the bare name to a host that starts with `www.`.",
        |policy, text| set(&mut policy.aliases.redirects_www, boolean(text)),
    ),
    annotation(
        "lodesman/share-hosts-with",
        "",
        "The other namespaces, separated by commas, that may add to this Ingress's hosts and aliases; `*` is all.",
        |policy, text| {
            let namespaces = list(text).map(namespace).collect::<Result<Vec<_>, _>>();
            set(&mut policy.aliases.shared_with, namespaces)
        },
    )
    .restores_upstream(),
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
