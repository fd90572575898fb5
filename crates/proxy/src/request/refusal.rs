//! Reports a request that was refused before it had a route. No Ingress's metrics count it, and its
//! line in the access log does not say why.

use std::time::Duration;

use lodesman_http::Malformed;
use lodesman_serving::LogThrottle;

use super::{CLIENT_CLOSED, RequestContext};

/// The label under which the request is counted, if it was so refused.
#[inline]
pub(super) fn cause(context: &RequestContext) -> Option<&'static str> {
    let is_refused = context.route.is_none() && context.status >= 400;
    (is_refused && context.status != CLIENT_CLOSED)
        .then(|| context.malformed.map_or("routing", Malformed::label))
}

#[inline]
pub(super) fn report(context: &RequestContext) {
    // Scanners send such requests all day, and must not flood the log.
    static LINES: LogThrottle = LogThrottle::new(Duration::from_secs(1));
    if let Some(cause) = context.malformed.filter(|_| LINES.allows()) {
        tracing::info!("a request from {} is malformed: {cause}", context.provenance.client);
    }
}
