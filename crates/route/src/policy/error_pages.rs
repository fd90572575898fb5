//! Says which error statuses get their page from a Service.

use http::StatusCode;

use crate::reply::Reply;

#[derive(Clone, Debug, Default)]
pub struct ErrorPages {
    pub statuses: Vec<StatusCode>,
    /// Only the proxy's own errors get a page.
    pub spares_backends: bool,
}

/// Whether an error came from the backend or from the proxy itself.
#[derive(Clone, Copy)]
pub enum Culprit<'a> {
    Backend,
    Proxy(&'a Reply),
}
