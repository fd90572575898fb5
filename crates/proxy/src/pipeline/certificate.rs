//! Acts on routing's check of a client certificate: adds the certificate's headers for the backend,
//! and retires a connection that was made for another host.

use http::StatusCode;
use lodesman_route::{ClientAuth, Reply};

use crate::request::RequestContext;

pub(super) fn apply(
    context: &mut RequestContext,
    auth: Option<&ClientAuth>,
    reply: Option<&Reply>,
) {
    if reply.is_some_and(|reply| reply.status == StatusCode::MISDIRECTED_REQUEST) {
        context.client.is_retired.set(true);
    }
    if let Some((auth, route)) = auth.zip(context.route.as_deref()) {
        let headers = auth.headers(route, &context.client.connection);
        context.extras.get_or_insert_default().to_backend.extend(headers);
    }
}
