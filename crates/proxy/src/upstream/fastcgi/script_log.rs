//! Logs what a script writes to its error stream.

use lodesman_route::{Endpoint, QualifiedName, Source};

use crate::{
    request::RequestContext,
    telemetry::{Pace, error_log::message, printable},
};

/// The most of a script's error output that one line of the log shows.
const LOGGED_LENGTH: usize = 1 << 10;

/// Names the request that a script runs for. It holds copies, since a script may report an error
/// long after its head, when the request's context is out of reach.
pub(super) struct ScriptLog {
    source: Option<Source>,
    service: Option<QualifiedName>,
    endpoint: Endpoint,
    request_id: String,
}

impl ScriptLog {
    pub fn new(context: &RequestContext, endpoint: &Endpoint) -> Self {
        Self {
            source: context.route.as_ref().and_then(|route| route.source.clone()),
            service: context.chosen().map(|member| member.backend.service.clone()),
            endpoint: endpoint.clone(),
            request_id: printable(context.own_head().request_id),
        }
    }

    /// Each Ingress has an allowance of its own, so a script that fails on every request neither
    /// floods the log nor hides another's errors.
    pub fn write(&self, errors: &[u8]) {
        let source = self.source.as_ref();
        if errors.is_empty() || !Pace::ERRORS.allows(("script", source)) {
            return;
        }
        let text = String::from_utf8_lossy(&errors[..errors.len().min(LOGGED_LENGTH)]);
        let reason = format!("the script at {} reports {:?}", self.endpoint, text.trim_end());
        tracing::warn!(
            namespace = source.map(|it| &*it.namespace),
            ingress = source.map(|it| &*it.name),
            service = self.service.as_ref().map(|it| &*it.name),
            request_id = self.request_id,
            "{}",
            message(source, &reason),
        );
    }
}
