//! Fills in a [`Template`] for one request.
//!
//! A [`Scope`] holds all that a variable can be read from: the request, its route, the chosen
//! backend, and what rewrite rules have done so far.

mod maps;
mod replies;
mod variables;

use std::borrow::Cow;

use http::HeaderValue;

use crate::{
    budget::{self, Budget},
    path,
    request::RequestHead,
    split::Member,
    table::route::Route,
    template::{Part, Template, escape::Escape, variable::Variable},
    visit::Visit,
};

/// What writing one part costs, beside a step for each of its bytes.
const PART_STEPS: usize = 16;

/// What variables are read from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub request: &'a RequestHead<'a>,
    pub route: Option<&'a Route>,
    pub member: Option<&'a Member>,
    pub visit: Option<&'a Visit>,
}

impl Template {
    /// `escape` applies to the values of variables, and in URLs and headers to the text too.
    /// It stops early when the [`Budget`] is spent. A log line is finished all the same, so that a
    /// client cannot cut it short; only the variables that take work are then missing from it.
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
            if budget::spend(PART_STEPS + (into.len() - start)).is_err() && !escape.is_for_log() {
                return;
            }
        }
    }

    pub fn bytes(&self, scope: &Scope, escape: Escape) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        self.write(scope, escape, &mut bytes);
        bytes
    }

    /// The text as a header's value. `None` if it is empty, which in nginx means that no header is
    /// sent.
    pub fn header(&self, scope: &Scope) -> Option<HeaderValue> {
        let bytes = self.bytes(scope, Escape::Header);
        HeaderValue::from_bytes(bytes.trim_ascii()).ok().filter(|value| !value.is_empty())
    }

    /// Safe in a request line and in a header.
    pub fn url(&self, scope: &Scope) -> String {
        String::from_utf8(self.bytes(scope, Escape::Url)).unwrap_or_default()
    }

    /// The value of each variable, without the text between them.
    pub fn values(&self, scope: &Scope) -> Vec<Vec<u8>> {
        let value = |variable: &Variable| {
            let mut value = Vec::new();
            variable.write(scope, &mut value);
            value
        };
        self.variables().map(value).collect()
    }

    pub(crate) fn is_decoded(&self, scope: &Scope) -> bool {
        self.variables().any(|variable| variable.is_decoded(scope))
    }
}

impl<'a> Scope<'a> {
    /// `$uri`: normalised, and rewritten if it was.
    pub(crate) fn path(&self) -> Cow<'a, [u8]> {
        match self.visit {
            Some(visit) => Cow::Borrowed(&visit.path),
            None => path::normalise(self.request.target.path()).unwrap_or_default(),
        }
    }

    /// `$args`; never empty.
    pub(crate) fn query(&self) -> Option<&'a [u8]> {
        let changed = self.visit.and_then(|visit| visit.query.as_deref());
        changed.or(self.request.target.query()).filter(|query| !query.is_empty())
    }
}
