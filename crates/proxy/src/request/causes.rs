//! Says why the proxy answered a request by itself, or why an attempt failed. Each such answer is
//! counted under its cause, and the error log gets as many of them as its throttle allows.

use std::fmt::Display;

use http::StatusCode;
use lodesman_route::{Cause, Reply, Source};

use super::RequestContext;
use crate::{
    telemetry::{Pace, error_log::log_cause, printable},
    worker::Worker,
};

impl RequestContext {
    /// Call this for each response that the proxy makes. Only a request's first one counts, since a
    /// later one is only the plain page for it.
    pub fn note_reply(&mut self, reply: &Reply) {
        if self.cause.is_some() {
            return;
        }
        let cause = self.malformed.map_or(reply.cause, |_| Cause::Malformed);
        self.cause = Some(cause);
        count(&self.client.worker, self.source(), cause, reply.status);
        let pace = if reply.status.as_u16() < 400 { Pace::ROUTINE } else { Pace::ERRORS };
        if !pace.allows((cause, self.source())) {
            return;
        }
        let status = Some(reply.status.as_u16());
        match (self.malformed, &*reply.reason) {
            (Some(how), _) => self.log(cause, status, &format!("the request is malformed: {how}")),
            (None, "") => self.log(cause, status, &cause.meaning()),
            (None, reason) => self.log(cause, status, &reason),
        }
    }

    /// Logs a failure of the backend that the proxy does not answer for, as when it tries again.
    pub fn note_failure(&self, cause: Cause, reason: &dyn Display) {
        if Pace::ERRORS.allows(("failure", cause, self.source())) {
            self.log(cause, None, reason);
        }
    }

    #[cold]
    fn log(&self, cause: Cause, status: Option<u16>, reason: &dyn Display) {
        let (head, source) = (self.own_head(), self.source());
        let member = self.chosen().or_else(|| self.route.as_ref()?.members().next());
        log_cause!(
            cause,
            source,
            reason,
            status,
            service = member.map(|member| &*member.backend.service.name),
            request_id = printable(head.request_id),
            client = %self.provenance.client,
            method = printable(head.method.as_str().as_bytes()),
            host = printable(head.authority()),
            // The query is left out, since it may hold a token.
            path = printable(head.target.path()),
        );
    }

    fn source(&self) -> Option<&Source> {
        self.route.as_ref()?.source.as_ref()
    }
}

/// Notes the 400 for plain HTTP on an HTTPS port, which is sent before there is any request.
pub(crate) fn note_plain_http(worker: &Worker, client: &dyn Display) {
    let (cause, status) = (Cause::Malformed, StatusCode::BAD_REQUEST);
    count(worker, None, cause, status);
    if Pace::ERRORS.allows("plain HTTP") {
        let reason = "plain HTTP was sent to a port that speaks HTTPS";
        log_cause!(cause, None, &reason, status = status.as_u16(), client = %client,);
    }
}

fn count(worker: &Worker, source: Option<&Source>, cause: Cause, status: StatusCode) {
    if !worker.shared.disable_request_metrics {
        let key = (source.cloned(), cause, status.as_u16());
        worker.handle().series.lock().local_replies.entry(key).or_default().count += 1;
    }
}
