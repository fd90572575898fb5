//! The conditions of a traffic split, each of which tests one header, cookie or query parameter.

use std::{borrow::Cow, fmt, sync::Arc};

use lodesman_http::HeaderName;

use crate::{budget::StepLimit, name::Name, pattern::Pattern, request::RequestHead};

/// A test of one value in a request.
#[derive(Clone, Debug)]
pub struct Condition {
    pub source: RequestValue,
    pub test: Test,
    /// A request without the value is tested as if it were empty. Otherwise it never matches.
    pub missing_is_empty: bool,
}

/// Where in a request a value is read from.
#[derive(Clone, Debug)]
pub enum RequestValue {
    Cookie(Name),
    Header(HeaderName),
    Query(Name),
}

#[derive(Clone, Debug)]
pub enum Test {
    Equals(Box<[u8]>),
    /// The expression is searched for anywhere in the value.
    Contains(Arc<Pattern>),
}

/// The value whose hash keeps a client on one member of a traffic split.
#[derive(Clone, Debug)]
pub enum StickyBy {
    Value(RequestValue),
    ClientIp,
}

impl Condition {
    pub fn holds(&self, request: &RequestHead) -> Result<bool, StepLimit> {
        let value = self.source.read(request);
        if value.is_none() && !self.missing_is_empty {
            return Ok(false);
        }
        let value = value.as_deref().unwrap_or_default();
        match &self.test {
            Test::Equals(expected) => Ok(**expected == *value),
            Test::Contains(pattern) => pattern.is_match(value),
        }
    }
}

impl RequestValue {
    pub fn read<'r>(&self, request: &RequestHead<'r>) -> Option<Cow<'r, [u8]>> {
        match self {
            Self::Cookie(name) => request.cookie(name).map(Cow::Borrowed),
            Self::Header(name) => request.header_as_named(name),
            Self::Query(name) => request.parameter(name).map(Cow::Borrowed),
        }
    }

    /// Its kind and its name.
    pub fn words(&self) -> (&'static str, &str) {
        match self {
            Self::Cookie(name) => ("cookie", name),
            Self::Header(name) => ("header", name.as_str()),
            Self::Query(name) => ("query", name),
        }
    }

    /// The priority of a rule on this kind of value. If several rules match, the lowest rank wins.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Cookie(_) => 0,
            Self::Header(_) => 1,
            Self::Query(_) => 2,
        }
    }
}

/// Prints the condition as it is written in `service-match`.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
        let (kind, name) = self.source.words();
        write!(f, "{kind}(\"{}\", ", quoted(name))?;
        match &self.test {
            Test::Equals(value) => write!(f, "\"{}\")", quoted(&String::from_utf8_lossy(value))),
            Test::Contains(pattern) => write!(f, "/{pattern}/)"),
        }
    }
}

impl StickyBy {
    pub(crate) fn read<'r>(&self, request: &RequestHead<'r>) -> Option<Cow<'r, [u8]>> {
        match self {
            Self::Value(source) => source.read(request),
            Self::ClientIp => {
                Some(request.provenance.client.to_canonical().to_string().into_bytes().into())
            }
        }
    }
}
