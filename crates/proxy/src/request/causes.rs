//! Says why the proxy answered a request by itself, or why an attempt failed. Each such answer is
//! counted under its cause, and the error log gets as many of them as its throttle allows.

use std::fmt::Display;

use http::StatusCode;
use lodesman_route::{Cause, Connection, Reply, Source};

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
        let status = Some(reply.status.as_u16());
        count(&self.client.worker, self.source(), cause, status);
        let pace = if reply.status.as_u16() < 400 { Pace::ROUTINE } else { Pace::ERRORS };
        if !pace.allows((cause, self.source())) {
            return;
        }
        match self.malformed {
            Some(how) => self.log(cause, status, &format!("the request is malformed: {how}")),
            None => self.log(cause, status, &reply.explanation()),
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
            trace_id = self.trace.as_ref().map(|it| format!("{:032x}", it.context.trace_id)),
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
    let (cause, status) = (Cause::Malformed, Some(StatusCode::BAD_REQUEST.as_u16()));
    count(worker, None, cause, status);
    if Pace::ERRORS.allows("plain HTTP") {
        let reason = "plain HTTP was sent to a port that speaks HTTPS";
        log_cause!(cause, None, &reason, status, client = %client,);
    }
}

/// Notes a TLS handshake that is turned down for its server name. It has no status.
pub(crate) fn note_refused_handshake(
    worker: &Worker,
    connection: &Connection,
    host: Option<&str>,
    reason: &str,
) {
    let (cause, port) = (Cause::NoRoute, connection.port);
    count(worker, None, cause, None);
    if Pace::ERRORS.allows(("handshake", port)) {
        let reason = format!("a TLS handshake on port {port} is refused: {reason}");
        log_cause!(cause, None, &reason, client = %connection.last_hop(), host,);
    }
}

fn count(worker: &Worker, source: Option<&Source>, cause: Cause, status: Option<u16>) {
    if !worker.shared.disable_request_metrics {
        let key = (source.cloned(), cause, status);
        worker.handle().series.lock().local_replies.entry(key).or_default().count += 1;
    }
}
