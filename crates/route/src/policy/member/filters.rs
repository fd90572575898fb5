//! Gateway API's filters, which a route or one of its members can have. They edit headers, redirect,
//! rewrite, mirror and answer for CORS. `apply::filters` runs them on a request.

mod cors;
mod path_edit;

use http::{HeaderValue, StatusCode};
use lodesman_http::{HeaderName, Headers};

pub use self::{cors::CorsRule, path_edit::PathEdit};
use super::Member;
use crate::name::Name;

/// The filters of one route, or of one member.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    pub request: HeaderEdits,
    pub response: HeaderEdits,
    pub redirect: Option<Redirect>,
    pub rewrite: Option<UrlRewrite>,
    pub mirrors: Vec<MirrorTo>,
    pub cors: Option<CorsRule>,
}

/// Changes to a message's headers. They must not name `Host`, or a header that frames the message.
#[derive(Clone, Debug, Default)]
pub struct HeaderEdits {
    pub set: Vec<(HeaderName, HeaderValue)>,
    pub add: Vec<(HeaderName, HeaderValue)>,
    pub remove: Vec<HeaderName>,
}

/// Answers with a redirect. Each part that is `None` is taken from the request.
#[derive(Clone, Debug)]
pub struct Redirect {
    pub is_https: Option<bool>,
    pub host: Option<Name>,
    pub port: Option<u16>,
    pub path: Option<PathEdit>,
    pub status: StatusCode,
}

/// Changes the host and the path that the backend gets.
#[derive(Clone, Debug, Default)]
pub struct UrlRewrite {
    pub host: Option<Name>,
    pub path: Option<PathEdit>,
}

/// Sends a copy of `numerator` in every `denominator` requests to a backend, and ignores its answers.
#[derive(Clone, Debug)]
pub struct MirrorTo {
    pub member: Member,
    pub numerator: u32,
    pub denominator: u32,
}

impl HeaderEdits {
    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.add.is_empty() && self.remove.is_empty()
    }

    /// Edits a response's headers. An added value gets a line of its own, as `Set-Cookie` needs.
    pub fn apply_to_response(&self, headers: &mut Headers) {
        self.remove.iter().for_each(|name| headers.remove(name));
        self.set.iter().for_each(|(name, value)| headers.insert(name, value));
        self.add.iter().for_each(|(name, value)| headers.append(name, value));
    }

    /// Edits a request's headers. An added value joins the others on one line, since many servers
    /// read only one line of a name.
    pub fn apply_to_request(&self, headers: &mut Headers) {
        for name in self.remove.iter().chain(self.set.iter().map(|(name, _)| name)) {
            // CGI and PHP read any punctuation as `-`, so a client could otherwise put `X_User` in
            // place of `X-User`.
            let as_read =
                |byte: &u8| byte.is_ascii_alphanumeric().then(|| byte.to_ascii_lowercase());
            let name = name.as_str().as_bytes();
            headers.retain(|it| !it.name().iter().map(as_read).eq(name.iter().map(as_read)));
        }
        self.set.iter().for_each(|(name, value)| headers.append(name, value));
        for (name, value) in &self.add {
            let separator = if *name == lodesman_http::header::COOKIE { &b"; "[..] } else { b"," };
            let values: Vec<_> = headers.get_all(name).chain([value.as_bytes()]).collect();
            let joined = values.join(separator);
            headers.insert(name, joined);
        }
    }
}
