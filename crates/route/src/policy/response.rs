//! Rules for a response's headers, with nginx's order and inheritance. The rules for the request's
//! own headers are kept with them, since they belong to the same levels.

pub mod compression;
pub mod cookie_flags;
pub mod expires;

use std::sync::Arc;

use http::{HeaderValue, StatusCode};
use lodesman_http::{HeaderName, Headers, header};

pub use self::expires::{Expires, ExpiresRule};
use self::{compression::CompressionRules, cookie_flags::CookieFlags};
use super::headers::InputHeader;
use crate::{name::Name, template::Template};

/// The rules of one level: of all routes, of one route, or of one `if`.
#[derive(Clone, Debug, Default)]
pub struct ResponseRules {
    pub set: Vec<SetHeader>,
    pub add: Vec<AddHeader>,
    pub expires: Option<ExpiresRule>,
    /// A backend's headers that the client does not get.
    pub hidden: Vec<HeaderName>,
    /// A backend's headers that the client gets, although the proxy would usually remove them.
    pub passed: Vec<HeaderName>,
    /// The `Content-Type` of a body that a snippet's `return` gives.
    pub default_type: Option<HeaderValue>,
    pub logs: Option<bool>,
    pub input: Vec<InputHeader>,
    pub gzip: CompressionRules,
    pub brotli: CompressionRules,
    /// It is added to a `Content-Type` that names none. An empty name is `charset off`.
    pub charset: Option<Name>,
    pub charset_types: Option<Arc<Vec<String>>>,
    pub cookie_flags: Option<Arc<Vec<CookieFlags>>>,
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
        self.set.is_empty()
            && self.add.is_empty()
            && self.expires.is_none()
            && self.charset.is_none()
    }

    /// Whether the level has any of the rules that an `if` may hold.
    pub fn has_any(&self) -> bool {
        !self.is_empty()
            || self.logs.is_some()
            || !self.input.is_empty()
            || !self.gzip.is_empty()
            || !self.brotli.is_empty()
    }

    pub fn reads_response(&self) -> bool {
        let added = self.add.iter().map(|each| &each.value);
        self.set.iter().map(|each| &each.value).chain(added).any(Template::reads_response)
            || matches!(&self.expires, Some(ExpiresRule::Computed(it)) if it.reads_response())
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
        self.expires = later.expires.clone().or(self.expires.take());
        self.default_type = later.default_type.clone().or(self.default_type.take());
        self.logs = later.logs.or(self.logs);
        self.input.extend_from_slice(&later.input);
        self.gzip = later.gzip.or(&self.gzip);
        self.brotli = later.brotli.or(&self.brotli);
        self.charset = later.charset.clone().or(self.charset.take());
        self.charset_types = later.charset_types.clone().or(self.charset_types.take());
        self.cookie_flags = later.cookie_flags.clone().or(self.cookie_flags.take());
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
