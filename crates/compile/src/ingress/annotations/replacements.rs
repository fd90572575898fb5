//! The annotations that rewrite the cookies and redirects in a backend's responses.

use lodesman_route::{
    pattern::Case,
    policy::replacements::{Replacement, Replacements, Search},
};

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    resolver::Resolver,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "proxy-cookie-domain",
        "off",
        "`FROM TO`: replaces the `Domain` of a backend's cookies.",
        |policy, text| {
            let rule = rule(policy, text, true)?;
            set(&mut policy.replacements.cookie_domains, Ok(Vec::from_iter(rule)))
        },
    )
    .risk(Risk::Medium)
    .also_key(),
    annotation(
        "proxy-cookie-path",
        "off",
        "`FROM TO`: replaces the start of the `Path` of a backend's cookies.",
        |policy, text| {
            let rule = rule(policy, text, false)?;
            set(&mut policy.replacements.cookie_paths, Ok(Vec::from_iter(rule)))
        },
    )
    .risk(Risk::Medium)
    .also_key(),
    annotation(
        "proxy-redirect-from",
        "off",
        "The text to replace at the start of a backend's `Location` and `Refresh` URLs.",
        |policy, text| {
            // nginx's `default` only replaces its internal name for the backend. No backend sees
            // such a name here, so it is the same as `off`.
            let is_off = matches!(text, "off" | "default");
            let search = (!is_off).then(|| search(policy, unquoted(text), false)).transpose();
            set(&mut policy.replacements.redirect_from, search)
        },
    )
    .risk(Risk::Medium)
    .also_key(),
    annotation(
        "proxy-redirect-to",
        "off",
        "The text that replaces `proxy-redirect-from`.",
        |policy, text| {
            let to =
                (text != "off").then(|| policy.template(one_word(unquoted(text))?)).transpose();
            set(&mut policy.replacements.redirect_to, to)
        },
    )
    .risk(Risk::Medium)
    .also_key(),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let halves = |it: &Replacements| (it.redirect_from.is_some(), it.redirect_to.is_some());
    let global = halves(&resolver.settings.policy.replacements);
    let (name, message) = match halves(&policy.replacements) {
        (true, false) if !global.0 => {
            ("proxy-redirect-from", "this has no effect without `proxy-redirect-to`")
        }
        (false, true) if !global.1 => {
            ("proxy-redirect-to", "this has no effect without a text to replace")
        }
        _ => return,
    };
    resolver.warn_moot(name, message);
}

/// Adds a rule from a snippet. Unlike an annotation, which replaces the ConfigMap's rule, it is
/// appended to the earlier ones.
pub(crate) fn add_cookie_domain(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    rule(policy, text, true).map(|rule| add(&mut policy.replacements.cookie_domains, rule))
}

pub(crate) fn add_cookie_path(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    rule(policy, text, false).map(|rule| add(&mut policy.replacements.cookie_paths, rule))
}

pub(crate) fn add_redirect(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    match text {
        "default" => return Ok(()),
        "off" => policy.replacements.redirect_from = None,
        _ => {}
    }
    rule(policy, text, false).map(|rule| add(&mut policy.replacements.redirects, rule))
}

fn add(rules: &mut Vec<Replacement>, rule: Option<Replacement>) {
    match rule {
        Some(rule) => rules.push(rule),
        None => rules.clear(),
    }
}

/// Parses `FROM TO`. The value `off` gives `None`.
fn rule(
    policy: &IngressPolicy,
    text: &str,
    is_domain: bool,
) -> Result<Option<Replacement>, Invalid> {
    if text == "off" {
        return Ok(None);
    }
    let (from, to) = (text.split_once(char::is_whitespace))
        .ok_or_else(|| expected("`off`, or the old text and the new with a space between", text))?;
    let (from, mut to) = (search(policy, unquoted(from), is_domain)?, unquoted(to.trim_start()));
    header_value(to)?;
    if matches!(from, Search::Domain(_)) {
        to = to.trim_start_matches('.');
    }
    Ok(Some((from, policy.template(to)?)))
}

fn search(policy: &IngressPolicy, text: &str, is_domain: bool) -> Result<Search, Invalid> {
    let case = if is_domain { Case::Insensitive } else { Case::Sensitive };
    match marked_pattern(one_word(text)?, case) {
        Some(pattern) => pattern.map(Search::Pattern),
        None if is_domain => policy.template(text.trim_start_matches('.')).map(Search::Domain),
        None => policy.template(text).map(Search::Prefix),
    }
}
