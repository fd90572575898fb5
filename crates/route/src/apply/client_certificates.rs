//! Builds the headers that tell a backend about the client's certificate.

use http::HeaderValue;
use lodesman_http::HeaderName;

use crate::{
    connection::Connection,
    policy::client_certificates::{ClientAuth, HEADERS},
    table::route::Route,
    tls::variable::TlsVariable,
};

impl ClientAuth {
    /// The headers for the backend. A name without a value means that the client's header of that
    /// name is removed.
    pub fn headers(
        &self,
        route: &Route,
        connection: &Connection,
    ) -> impl Iterator<Item = (HeaderName, Option<HeaderValue>)> {
        let is_routes_own =
            move |name: &HeaderName| route.policy.headers.to_backend.iter().any(|it| it.0 == *name);
        HEADERS.iter().filter_map(move |&(name, variable)| {
            let name = HeaderName::from_static(name);
            let is_sent = variable != TlsVariable::EscapedPem || self.required.passes_certificate;
            let session = connection.tls.as_deref().filter(|_| is_sent);
            let value = session.and_then(|session| variable.read(session)?.try_into().ok());
            (is_sent || !is_routes_own(&name)).then_some((name, value))
        })
    }
}
