//! Reports a request that was refused before it had a route, which no Ingress's metrics count.

use lodesman_http::Malformed;

use super::{CLIENT_CLOSED, RequestContext};

/// The label under which the request is counted, if it was so refused.
#[inline]
pub(super) fn cause(context: &RequestContext) -> Option<&'static str> {
    let is_refused = context.route.is_none() && context.status >= 400;
    (is_refused && context.status != CLIENT_CLOSED)
        .then(|| context.malformed.map_or("routing", Malformed::label))
}

/// Gives a cause to a request that h2 has refused, and that so never reached the pipeline.
#[inline]
pub(super) fn report(context: &mut RequestContext) {
    if let Some(malformed) = context.malformed {
        context.note_reply(&malformed.status().into());
    }
}
