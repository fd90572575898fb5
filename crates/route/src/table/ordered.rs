//! A host's rules as an ordered list, in which the first rule that matches a request wins.
//!
//! Whoever builds the list decides the precedence, by sorting it. None of nginx's habits hold
//! here: paths, values and the names of query parameters are compared in their exact case.

mod index;

use std::{borrow::Cow, sync::Arc};

use http::Method;
use lodesman_http::HeaderName;
use percent_encoding::percent_decode;

pub use self::index::PathIndex;
use super::route::Route;
use crate::{budget::StepLimit, name::Name, pattern::Pattern, request::RequestHead};

/// A request matches a rule if it meets all of the rule's conditions.
#[derive(Clone, Debug)]
pub struct OrderedRule {
    pub path: PathMatch,
    /// `None` matches every method.
    pub method: Option<Method>,
    /// The lines of a repeated header are joined with `, ` before they are compared.
    pub headers: Box<[(HeaderName, ValueMatch)]>,
    /// The first parameter of each name is compared, with its percent escapes decoded.
    pub query: Box<[(Name, ValueMatch)]>,
    /// Several rules may lead to the same route.
    pub route: Arc<Route>,
}

/// A condition on the normalised path, whose percent escapes are decoded. An exact path or a prefix
/// is given as it is written in a URL, so `/a%20b` and `/%61 b` are the same.
#[derive(Clone, Debug)]
pub enum PathMatch {
    Exact(Name),
    /// Matches whole segments: `/a` and `/a/` both match `/a` and `/a/b`, but not `/ab`.
    Prefix(Name),
    /// Matches anywhere in the path, unless the expression has anchors.
    Regex(Pattern),
}

/// A condition on a header or a query parameter. A request that lacks the value never meets it.
#[derive(Clone, Debug)]
pub enum ValueMatch {
    Exact(Name),
    /// Matches anywhere in the value, unless the expression has anchors.
    Regex(Pattern),
}

/// A condition of a rule that a request does not meet.
pub enum Mismatch<'a> {
    Path,
    Method(&'a Method),
    Header(&'a HeaderName),
    Query(&'a str),
}

/// A search that hits its step limit is an error, because a later rule may lack this one's guards.
pub(crate) fn first_match<'t>(
    rules: &'t [OrderedRule],
    index: Option<&PathIndex>,
    request: &RequestHead,
    path: &[u8],
) -> Result<Option<&'t OrderedRule>, StepLimit> {
    match index {
        Some(index) => scan(index.candidates(path).filter_map(|at| rules.get(at)), request, path),
        None => scan(rules.iter(), request, path),
    }
}

fn scan<'t>(
    rules: impl Iterator<Item = &'t OrderedRule>,
    request: &RequestHead,
    path: &[u8],
) -> Result<Option<&'t OrderedRule>, StepLimit> {
    for rule in rules {
        if rule.mismatch(request, path)?.is_none() {
            return Ok(Some(rule));
        }
    }
    Ok(None)
}

impl OrderedRule {
    /// The first condition that the request fails, or `None` if the rule matches.
    pub(crate) fn mismatch(
        &self,
        request: &RequestHead,
        path: &[u8],
    ) -> Result<Option<Mismatch<'_>>, StepLimit> {
        if !self.path.matches(path)? {
            return Ok(Some(Mismatch::Path));
        }
        if let Some(method) = self.method.as_ref().filter(|method| *method != request.method) {
            return Ok(Some(Mismatch::Method(method)));
        }
        for (name, wanted) in &self.headers {
            if !wanted.matches(request.header(name).as_deref())? {
                return Ok(Some(Mismatch::Header(name)));
            }
        }
        for (name, wanted) in &self.query {
            if !wanted.matches(decoded_parameter(request, name).as_deref())? {
                return Ok(Some(Mismatch::Query(name)));
            }
        }
        Ok(None)
    }
}

impl PathMatch {
    fn matches(&self, path: &[u8]) -> Result<bool, StepLimit> {
        Ok(match self {
            Self::Exact(text) => matches!(after(text, path), Some([])),
            Self::Prefix(text) => {
                matches!(after(text.trim_end_matches('/'), path), Some([] | [b'/', ..]))
            }
            Self::Regex(pattern) => pattern.is_match(path)?,
        })
    }
}

impl ValueMatch {
    fn matches(&self, value: Option<&[u8]>) -> Result<bool, StepLimit> {
        match (self, value) {
            (_, None) => Ok(false),
            (Self::Exact(text), Some(value)) => Ok(value == text.as_bytes()),
            (Self::Regex(pattern), Some(value)) => pattern.is_match(value),
        }
    }
}

/// What is left of a decoded path that begins with `text`, which may have percent escapes.
fn after<'p>(text: &str, path: &'p [u8]) -> Option<&'p [u8]> {
    let mut rest = path.iter();
    percent_decode(text.as_bytes())
        .all(|byte| rest.next() == Some(&byte))
        .then_some(rest.as_slice())
}

fn decoded_parameter<'r>(request: &RequestHead<'r>, name: &str) -> Option<Cow<'r, [u8]>> {
    request.target.query()?.split(|&byte| byte == b'&').find_map(|pair| {
        let mut parts = pair.splitn(2, |&byte| byte == b'=');
        let is_named = percent_decode(parts.next()?).eq(name.bytes());
        is_named.then(|| percent_decode(parts.next().unwrap_or_default()).into())
    })
}

#[cfg(test)]
mod tests;
