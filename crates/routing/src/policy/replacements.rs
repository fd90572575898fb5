//! Mends the cookies and redirects of a backend that does not know its public address.

use http::{HeaderMap, HeaderValue, StatusCode, header};

use crate::{
    Escape, Policy, Reply, Scope, Template, Visit,
    annotations::{Declaration, Resolver, Risk::*, declare, set, value::*},
    pattern::{Case, Pattern},
};

#[derive(Clone, Debug, Default)]
pub struct Replacements {
    /// In each list, the first rule that matches is applied.
    cookie_domains: Vec<Rule>,
    cookie_paths: Vec<Rule>,
    /// A snippet's, which come before the annotations' pair.
    redirects: Vec<Rule>,
    redirect_from: Option<Search>,
    redirect_to: Option<Template>,
}

type Rule = (Search, Template);

#[derive(Clone, Debug)]
enum Search {
    Prefix(Template),
    /// The whole value, in any case and without a leading dot.
    Domain(Template),
    Pattern(Pattern),
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "proxy-cookie-domain",
        "off",
        "`FROM TO`: replaces the `Domain` of a backend's cookies.",
        |policy, text| {
            let rule = rule(policy, text, true)?;
            set(&mut policy.replacements.cookie_domains, Ok(Vec::from_iter(rule)))
        },
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "proxy-cookie-path",
        "off",
        "`FROM TO`: replaces the start of their `Path`.",
        |policy, text| {
            let rule = rule(policy, text, false)?;
            set(&mut policy.replacements.cookie_paths, Ok(Vec::from_iter(rule)))
        },
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "proxy-redirect-from",
        "off",
        "The start of a backend's `Location` and `Refresh` that is replaced.",
        |policy, text| {
            // nginx's `default` only takes out its own name for the backend, which none sees here.
            let is_off = matches!(text, "off" | "default");
            let search = (!is_off).then(|| search(policy, unquoted(text), false)).transpose();
            set(&mut policy.replacements.redirect_from, search)
        },
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>("proxy-redirect-to", "off", "What replaces it.", |policy, text| {
        let to = (text != "off").then(|| policy.template(one_word(unquoted(text))?)).transpose();
        set(&mut policy.replacements.redirect_to, to)
    })
    .risk(Medium)
    .also_key(),
];

pub(super) fn resolve(policy: &Policy, resolver: &mut Resolver) {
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

/// A snippet's rule joins the earlier ones, where an annotation replaces the ConfigMap's.
pub(crate) fn add_cookie_domain(policy: &mut Policy, text: &str) -> Result<(), Invalid> {
    rule(policy, text, true).map(|rule| add(&mut policy.replacements.cookie_domains, rule))
}

pub(crate) fn add_cookie_path(policy: &mut Policy, text: &str) -> Result<(), Invalid> {
    rule(policy, text, false).map(|rule| add(&mut policy.replacements.cookie_paths, rule))
}

pub(crate) fn add_redirect(policy: &mut Policy, text: &str) -> Result<(), Invalid> {
    match text {
        "default" => return Ok(()),
        "off" => policy.replacements.redirect_from = None,
        _ => {}
    }
    rule(policy, text, false).map(|rule| add(&mut policy.replacements.redirects, rule))
}

impl Replacements {
    pub fn is_empty(&self) -> bool {
        self.cookie_domains.is_empty()
            && self.cookie_paths.is_empty()
            && self.redirects.is_empty()
            && self.redirect_from.is_none()
    }

    /// `headers` are a backend's own.
    pub fn apply(&self, scope: &Scope, headers: &mut HeaderMap) {
        for (name, value) in headers.iter_mut() {
            let replaced = match *name {
                header::SET_COOKIE => Some(self.cookie(scope, value.as_bytes())),
                header::LOCATION => self.location(scope, value.as_bytes()),
                header::REFRESH => self.refresh(scope, value.as_bytes()),
                _ => None,
            };
            if let Some(replaced) = replaced.and_then(|it| HeaderValue::from_bytes(&it).ok()) {
                *value = replaced;
            }
        }
    }

    fn cookie(&self, scope: &Scope, line: &[u8]) -> Vec<u8> {
        let replaced = |attribute: &[u8]| {
            let (name, value) = attribute.split_at(memchr::memchr(b'=', attribute)?);
            let rules = match &name.trim_ascii().to_ascii_lowercase()[..] {
                b"domain" => &self.cookie_domains,
                b"path" => &self.cookie_paths,
                _ => return None,
            };
            let value = value[1..].trim_ascii();
            let value = rules.iter().find_map(|(from, to)| from.replace(scope, value, to))?;
            Some([name, b"=", &value].concat())
        };
        let mut parts = line.split(|&byte| byte == b';');
        let mut cookie = parts.next().unwrap_or_default().to_vec();
        for attribute in parts {
            cookie.push(b';');
            cookie.extend_from_slice(replaced(attribute).as_deref().unwrap_or(attribute));
        }
        cookie
    }

    fn location(&self, scope: &Scope, url: &[u8]) -> Option<Vec<u8>> {
        match String::from_utf8(self.url(scope, url)?) {
            Ok(url) => Reply::redirect(scope, StatusCode::FOUND, url, "").location.map(Into::into),
            Err(raw) => Some(raw.into_bytes()),
        }
    }

    fn refresh(&self, scope: &Scope, line: &[u8]) -> Option<Vec<u8>> {
        let start = line.windows(4).position(|word| word.eq_ignore_ascii_case(b"url="))? + 4;
        Some([&line[..start], &self.url(scope, &line[start..])?].concat())
    }

    fn url(&self, scope: &Scope, url: &[u8]) -> Option<Vec<u8>> {
        let annotated = self.redirect_from.as_ref().zip(self.redirect_to.as_ref());
        let mut rules = self.redirects.iter().map(|(from, to)| (from, to)).chain(annotated);
        rules.find_map(|(from, to)| from.replace(scope, url, to))
    }
}

impl Search {
    fn replace(&self, scope: &Scope, value: &[u8], to: &Template) -> Option<Vec<u8>> {
        match self {
            Self::Prefix(from) => {
                let rest = value.strip_prefix(&from.bytes(scope, Escape::None)[..])?;
                Some([&to.bytes(scope, Escape::Header), rest].concat())
            }
            Self::Domain(from) => {
                let (dot, domain) = value.split_at(usize::from(value.starts_with(b".")));
                let is_match = domain.eq_ignore_ascii_case(&from.bytes(scope, Escape::None));
                is_match.then(|| [dot, &to.bytes(scope, Escape::Header)].concat())
            }
            Self::Pattern(pattern) => {
                let captures = pattern.captures(value).ok()??;
                let fresh = || *Visit::new(&scope.path());
                let mut visit = scope.visit.cloned().unwrap_or_else(fresh);
                visit.set_captures(value.into(), captures);
                Some(to.bytes(&Scope { visit: Some(&visit), ..*scope }, Escape::Header))
            }
        }
    }
}

fn add(rules: &mut Vec<Rule>, rule: Option<Rule>) {
    match rule {
        Some(rule) => rules.push(rule),
        None => rules.clear(),
    }
}

/// `None` is `off`.
fn rule(policy: &Policy, text: &str, is_domain: bool) -> Result<Option<Rule>, Invalid> {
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

fn search(policy: &Policy, text: &str, is_domain: bool) -> Result<Search, Invalid> {
    let case = if is_domain { Case::Insensitive } else { Case::Sensitive };
    match marked_pattern(one_word(text)?, case) {
        Some(pattern) => pattern.map(Search::Pattern),
        None if is_domain => policy.template(text.trim_start_matches('.')).map(Search::Domain),
        None => policy.template(text).map(Search::Prefix),
    }
}
