//! What a route changes about the tracing of its requests.

use std::sync::Arc;

use crate::{name::Name, template::Template};

/// Whatever is `None` is left to the settings.
#[derive(Clone, Debug, Default)]
pub struct TracePolicy {
    pub is_enabled: Option<bool>,
    pub trusts_incoming: Option<bool>,
    pub operation: Option<Arc<Template>>,
    /// Further attributes of each span.
    pub attributes: Vec<(Name, Template)>,
}
