//! Rules for a response's headers, with nginx's order and inheritance.

pub mod expires;

use http::{HeaderValue, StatusCode};
use lodesman_http::{HeaderName, Headers, header};

pub use self::expires::Expires;
use crate::template::Template;

/// The rules of one level: of all routes, of one route, or of one `if`.
#[derive(Clone, Debug, Default)]
pub struct ResponseRules {
    pub set: Vec<SetHeader>,
    pub add: Vec<AddHeader>,
    pub expires: Option<Expires>,
    /// A backend's headers that the client does not get.
    pub hidden: Vec<HeaderName>,
    /// A backend's headers that the client gets, although the proxy would usually remove them.
    pub passed: Vec<HeaderName>,
    /// The `Content-Type` of a body that a snippet's `return` gives.
    pub default_type: Option<HeaderValue>,
    pub logs: Option<bool>,
}

/// `more_set_headers` or `more_clear_headers`.
#[derive(Clone, Debug)]
pub struct SetHeader {
    pub name: HeaderName,
    /// `name` is a prefix, and all headers that start with it are removed.
    pub is_prefix: bool,
    pub value: Template,
    pub appends: bool,
    /// The rule applies only to these statuses and types. An empty list means all.
    pub statuses: Vec<StatusCode>,
    pub types: Vec<String>,
}

/// nginx's `add_header`.
#[derive(Clone, Debug)]
pub struct AddHeader {
    pub name: HeaderName,
    pub value: Template,
    pub is_always: bool,
}

impl ResponseRules {
    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.add.is_empty() && self.expires.is_none()
    }

    pub fn reads_response(&self) -> bool {
        let added = self.add.iter().map(|each| &each.value);
        self.set.iter().map(|each| &each.value).chain(added).any(Template::reads_response)
    }

    /// The statuses that get `add_header`'s headers without `always`.
    pub fn is_usual(status: StatusCode) -> bool {
        matches!(status.as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308)
    }

    /// Adds rules that stand at the same level.
    pub fn extend(&mut self, later: &Self) {
        self.set.extend_from_slice(&later.set);
        self.add.extend_from_slice(&later.add);
        self.hidden.extend_from_slice(&later.hidden);
        self.passed.extend_from_slice(&later.passed);
        self.expires = later.expires.or(self.expires);
        self.default_type = later.default_type.clone().or(self.default_type.take());
        self.logs = later.logs.or(self.logs);
    }

    pub fn inherit(&mut self, outer: &Self) {
        let own = std::mem::replace(self, outer.clone());
        if !own.add.is_empty() {
            self.add.clear();
        }
        self.hidden.retain(|name| own.hidden.is_empty() && !own.passed.contains(name));
        self.extend(&own);
    }
}

/// Tells caches that the response depends on this header of the request.
pub(crate) fn vary_on(name: &'static str, headers: &mut Headers) {
    if !headers.lists(&header::VARY, b"*") && !headers.lists(&header::VARY, name.as_bytes()) {
        headers.append(&header::VARY, name);
    }
}

impl SetHeader {
    pub fn new(name: HeaderName, value: Template) -> Self {
        Self {
            name,
            is_prefix: false,
            value,
            appends: false,
            statuses: Vec::new(),
            types: Vec::new(),
        }
    }
}
