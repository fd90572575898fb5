//! Text with nginx variables in it, compiled ahead. One engine serves headers, URLs and logs.

mod escape;
mod variable;

use std::borrow::Cow;

use http::HeaderValue;
use lodesman_objects::Name;

use self::variable::Variable;
pub use self::{
    escape::Escape,
    variable::{Fact, Observer},
};
use crate::{Budget, Member, RequestHead, Route, Visit, budget, path};

/// Each may stand for kilobytes of a request, so a short text could fill the memory.
pub(crate) const VARIABLE_LIMIT: usize = 256;
/// What writing one part costs, beside a step for each of its bytes.
const PART_STEPS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(Box<[Part]>);

/// What variables are read from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub request: &'a RequestHead<'a>,
    pub route: Option<&'a Route>,
    pub member: Option<&'a Member>,
    pub visit: Option<&'a Visit>,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(Box<str>),
    Variable(Variable),
}

impl Template {
    /// `defined` are the variables that snippets set.
    pub fn parse(text: &str, defined: &[Name]) -> Result<Self, String> {
        let template = Self::parse_leniently(text)?;
        let unknown = template.custom_variables().find(|name| !defined.contains(name)).cloned();
        match unknown {
            Some(name) => Err(format!("`${}` is no known variable", name.escape_debug())),
            None => Ok(template),
        }
    }

    /// Takes a variable that it does not know for one that some snippet may set.
    pub(crate) fn parse_leniently(text: &str) -> Result<Self, String> {
        if text.matches('$').count() > VARIABLE_LIMIT {
            return Err(format!("a text may hold {VARIABLE_LIMIT} variables"));
        }
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after)?;
            parts.extend([Part::Text(before.into()), Part::Variable(Variable::named(name))]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts.into()))
    }

    pub(crate) fn literal(text: &str) -> Self {
        Self([Part::Text(text.into())].into())
    }

    /// `escape` applies to the values of variables, and in URLs and headers to the text too.
    /// It stops early when the [`Budget`] is spent.
    pub fn write(&self, scope: &Scope, escape: Escape, into: &mut Vec<u8>) {
        let _budget = Budget::open();
        for part in &self.0 {
            let start = into.len();
            match part {
                Part::Text(text) => {
                    into.extend_from_slice(text.as_bytes());
                    escape.for_text().apply(into, start);
                }
                Part::Variable(variable) => match variable.write(scope, into) {
                    true if variable.is_decoded(scope) => escape.for_decoded().apply(into, start),
                    true => escape.apply(into, start),
                    false => into.extend_from_slice(escape.absent()),
                },
            }
            if budget::spend(PART_STEPS + (into.len() - start)).is_err() {
                return;
            }
        }
    }

    pub fn bytes(&self, scope: &Scope, escape: Escape) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        self.write(scope, escape, &mut bytes);
        bytes
    }

    /// `None` when it comes to nothing, which in nginx means no header.
    pub fn header(&self, scope: &Scope) -> Option<HeaderValue> {
        let bytes = self.bytes(scope, Escape::Header);
        HeaderValue::from_bytes(bytes.trim_ascii()).ok().filter(|value| !value.is_empty())
    }

    /// Safe in a request line and in a header.
    pub fn url(&self, scope: &Scope) -> String {
        String::from_utf8(self.bytes(scope, Escape::Url)).unwrap_or_default()
    }

    /// The value of each variable, without the text between them.
    pub(crate) fn values(&self, scope: &Scope) -> Vec<Vec<u8>> {
        let value = |variable: &Variable| {
            let mut value = Vec::new();
            variable.write(scope, &mut value);
            value
        };
        self.variables().map(value).collect()
    }

    /// How many values it reads. A capture may need a whole search, so it counts for very many.
    pub fn breadth(&self) -> usize {
        self.variables().map(|it| if it.capture().is_some() { VARIABLE_LIMIT } else { 1 }).sum()
    }

    /// Whether a variable needs the response's headers to be kept.
    pub fn reads_response(&self) -> bool {
        self.variables().any(Variable::reads_response)
    }

    pub(crate) fn is_decoded(&self, scope: &Scope) -> bool {
        self.variables().any(|variable| variable.is_decoded(scope))
    }

    pub(crate) fn highest_capture(&self) -> Option<usize> {
        self.variables().filter_map(Variable::capture).max()
    }

    pub(crate) fn custom_variables(&self) -> impl Iterator<Item = &Name> {
        self.variables().filter_map(Variable::custom)
    }

    fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(variable) => Some(variable),
            Part::Text(_) => None,
        })
    }
}

impl<'a> Scope<'a> {
    /// `$uri`: normalised, and rewritten if it was.
    pub(crate) fn path(&self) -> Cow<'a, [u8]> {
        match self.visit {
            Some(visit) => Cow::Borrowed(&visit.path),
            None => path::normalise(self.request.uri.path().as_bytes()).unwrap_or_default(),
        }
    }

    /// `$args`; never empty.
    pub(crate) fn query(&self) -> Option<&'a str> {
        let changed = self.visit.and_then(|visit| visit.query.as_deref());
        changed.or(self.request.uri.query()).filter(|query| !query.is_empty())
    }
}

/// Whether a snippet may give a variable this name.
pub(crate) fn is_free_name(name: &str) -> bool {
    split_name(name) == Ok((name, "")) && Variable::named(name).custom().is_some()
}

fn split_name(text: &str) -> Result<(&str, &str), String> {
    if let Some(braced) = text.strip_prefix('{') {
        return braced.split_once('}').ok_or_else(|| "`${` is never closed".into());
    }
    let length = match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => 1,
        false => text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()),
    };
    match length {
        0 => Err("`$` must be followed by a variable's name".into()),
        _ => Ok(text.split_at(length)),
    }
}
