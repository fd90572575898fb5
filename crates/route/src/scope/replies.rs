//! Builds the replies that depend on the request and its route: redirects, and a snippet's text.

use http::{HeaderValue, StatusCode};

use super::Scope;
use crate::reply::Reply;

impl Reply {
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
