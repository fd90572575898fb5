//! An answer that needs no backend.

use std::borrow::Cow;

use http::{HeaderValue, StatusCode};

use crate::{RequestHead, RouteTable, Scope, pattern::StepLimit};

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: StatusCode,
    pub location: Option<String>,
    /// A type and a body, in place of the status's own page.
    pub text: Option<Box<(HeaderValue, Vec<u8>)>>,
    /// For operators; it is never sent to the client.
    pub reason: Cow<'static, str>,
}

impl Reply {
    pub fn new(status: StatusCode, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { status, location: None, text: None, reason: reason.into() }
    }

    /// As in nginx, a location that is only a path gains the request's scheme and host.
    pub fn redirect(
        scope: &Scope,
        status: StatusCode,
        location: String,
        reason: &'static str,
    ) -> Self {
        let stays = scope.route.is_some_and(|route| route.policy.redirects.are_relative);
        let location = match scope.request.host().filter(|_| location.starts_with('/') && !stays) {
            Some(host) => format!("{}://{host}{}{location}", scope.request.scheme(), port(scope)),
            None => location,
        };
        Self { location: Some(location), ..Self::new(status, reason) }
    }

    /// From a `www` twin to its host. It keeps the port that the client used, not the listener's.
    pub(crate) fn to_twin(table: &RouteTable, request: &RequestHead, host: &str) -> Self {
        let authority = std::str::from_utf8(request.public_authority()).unwrap_or_default();
        let port = authority.rfind(':').map_or("", |colon| &authority[colon..]);
        let port = if port.ends_with(|c: char| c.is_ascii_digit()) { port } else { "" };
        let target = request.target().strip_suffix('/').unwrap_or(request.target());
        let location = format!("{}://{host}{port}{target}", request.public_scheme());
        let reply = Self::new(table.settings.redirect_status, "`from-to-www-redirect` is set");
        Self { location: Some(location), ..reply }
    }

    /// As in nginx, the path's extension gives the type.
    pub(crate) fn text(
        scope: &Scope,
        status: StatusCode,
        body: Vec<u8>,
        reason: &'static str,
    ) -> Self {
        const TYPES: [(&str, &str); 7] = [
            (".txt", "text/plain"),
            (".json", "application/json"),
            (".xml", "text/xml"),
            (".js", "application/javascript"),
            (".css", "text/css"),
            (".svg", "image/svg+xml"),
            (".html", "text/html"),
        ];
        let path = scope.path();
        let by_extension =
            TYPES.into_iter().find(|(extension, _)| path.ends_with(extension.as_bytes()));
        let content_type = (by_extension.map(|(_, name)| HeaderValue::from_static(name)))
            .or_else(|| scope.route?.policy.response.default_type.clone())
            .unwrap_or(HeaderValue::from_static("text/html"));
        Self { text: Some(Box::new((content_type, body))), ..Self::new(status, reason) }
    }

    pub(crate) fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no rule matches, and there is no default backend")
    }
}

/// `:PORT`, if the route asks for it and it is not the scheme's own.
fn port(scope: &Scope) -> String {
    let connection = scope.request.connection;
    let is_wanted = scope.route.is_some_and(|route| route.policy.redirects.name_the_port);
    match is_wanted && connection.port != if connection.is_secure { 443 } else { 80 } {
        true => format!(":{}", connection.port),
        false => String::new(),
    }
}

impl From<StatusCode> for Reply {
    fn from(status: StatusCode) -> Self {
        Self::new(status, "")
    }
}

impl From<StepLimit> for Reply {
    fn from(_: StepLimit) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the route's rules hit their step limit")
    }
}
