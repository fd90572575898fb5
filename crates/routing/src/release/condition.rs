//! A test of one header, cookie or query parameter.

use std::{borrow::Cow, fmt, sync::Arc};

use http::HeaderName;
use lodesman_objects::Name;

use crate::{
    RequestHead,
    pattern::{Pattern, StepLimit},
};

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub source: Source,
    pub test: Test,
    /// `service-match` reads a missing value as empty; to a canary it is a miss.
    pub missing_is_empty: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Cookie(Name),
    Header(HeaderName),
    Query(Name),
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Equals(Box<[u8]>),
    /// All of an Ingress's routes share it.
    Contains(Arc<Pattern>),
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

impl Source {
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

    /// Between Services, the lowest wins.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Cookie(_) => 0,
            Self::Header(_) => 1,
            Self::Query(_) => 2,
        }
    }
}

/// In the grammar of `service-match`.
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
