//! Sends the copy of a request to one endpoint of a Service, for Gateway API's RequestMirror filter.
//! It speaks the protocol and TLS that the Service would be spoken to in as a backend.

use std::{cell::Cell, rc::Rc, time::Instant};

use http::Method;
use lodesman_http::{Headers, header, http1::write_length};
use lodesman_route::{Endpoint, Member, Scope, Timeouts};

use super::{
    AttemptResult, Failure, Target,
    deadline::Deadline,
    dial::resolve,
    failure::Cause,
    grpc::{self, Call},
    http1::{self, Expected, HeadWriter, OutgoingRequest},
    named_tls,
    subrequest::discard,
};
use crate::{
    request::{
        RequestBody, RequestContext,
        headers::{self, HeaderSink},
    },
    worker::Worker,
};

/// The head of a copy. It borrows nothing, since the copy may outlive its request.
pub(crate) struct RequestCopy {
    method: Method,
    target: Vec<u8>,
    host: Vec<u8>,
    headers: Headers,
    takes_trailers: bool,
    timeouts: Timeouts,
}

impl RequestCopy {
    /// The request as the filters of `scope` leave it. `target` is its rewritten path and query.
    pub fn new(context: &RequestContext, scope: &Scope, target: Option<Vec<u8>>) -> Self {
        let (request, mut headers) = (scope.request, Headers::default());
        headers::to_backend(context, scope, target.is_some(), &mut headers);
        Self {
            method: request.method.clone(),
            target: target.unwrap_or_else(|| request.target.path_and_query().into()),
            host: headers::host(scope).into_owned(),
            headers,
            takes_trailers: request.headers.lists(&header::TE, b"trailers"),
            timeouts: context.policy().map(|policy| policy.timeouts).unwrap_or_default(),
        }
    }

    /// The bytes that the head holds.
    pub fn size(&self) -> usize {
        self.target.len() + self.host.len() + self.headers.size()
    }

    /// Sends the copy, and throws the response away. `body` must be held whole.
    pub async fn send(
        &self,
        worker: &Rc<Worker>,
        member: &Member,
        mut body: RequestBody,
    ) -> Result<(), String> {
        let endpoint = self.endpoint(worker, member).await?;
        let named = named_tls::of_member(worker, member).map_err(|error| error.to_string())?;
        let mut target = Target {
            worker,
            endpoint: &endpoint,
            rotation: &member.backend.rotation,
            owner: None,
            protocol: member.protocol,
            tls: named.as_deref().or_else(|| member.tls.as_ref()?.client.as_deref()),
            timeouts: self.timeouts,
            deadline: Deadline::default(),
            may_reuse: true,
            started: Instant::now(),
            connected: Cell::new(None),
        };
        loop {
            let failure;
            (failure, body) = match self.exchange(&target, member, body).await {
                Ok(answer) => {
                    member.backend.rotation.note_status(&endpoint, answer.status, Instant::now());
                    discard(answer.body);
                    return Ok(());
                }
                Err(failed) => failed,
            };
            // A pooled connection may have been closed, and a new one is then tried once.
            let may_repeat = !failure.was_sent || self.method.is_idempotent();
            if !(target.may_reuse && failure.was_stale && may_repeat && body.rewind()) {
                return Err(format!("{endpoint}: {failure}"));
            }
            target.may_reuse = false;
        }
    }

    async fn endpoint(&self, worker: &Worker, member: &Member) -> Result<Endpoint, String> {
        let endpoint = match member.next_endpoint(|_| false, Instant::now) {
            Some((Endpoint::Name(host, port), _)) => {
                let resolved = resolve(worker, &host, port, self.timeouts.connect).await;
                resolved.map_err(|cause| cause.to_string())?.endpoints.first().cloned()
            }
            other => other.map(|(endpoint, _)| endpoint),
        };
        endpoint.ok_or_else(|| "it has no ready endpoint".into())
    }

    async fn exchange(
        &self,
        target: &Target<'_>,
        member: &Member,
        body: RequestBody,
    ) -> AttemptResult {
        if !member.protocol.is_http2() {
            return http1::send(target, self.for_http1(body.length()), body).await;
        }
        let mut headers = grpc::framing(self.takes_trailers, body.length());
        self.headers.iter().for_each(|header| headers.copy(header));
        let request = grpc::request(target, &self.method, &self.host, &self.target, headers);
        let Some(request) = request else {
            return Err((Failure::before_send(Cause::Client(http::StatusCode::BAD_REQUEST)), body));
        };
        let call = Call {
            request,
            charged: Some(&member.backend),
            has_small_windows: false,
            keeps_all: true,
            states_length: false,
        };
        grpc::call(target, call, body).await
    }

    fn for_http1(&self, length: Option<u64>) -> OutgoingRequest {
        let line = [self.method.as_str().as_bytes(), b" ", &self.target, b" HTTP/1.1\r\n"];
        let mut head = HeadWriter { text: line.concat(), signs_in: false };
        head.set("Host", &self.host);
        if length != Some(0) || !self.method.is_safe() {
            write_length(&mut head.text, length);
        }
        self.headers.iter().for_each(|header| head.pass(header));
        head.text.extend_from_slice(b"\r\n");
        let expected = Expected { is_head: self.method == Method::HEAD, ..Expected::default() };
        OutgoingRequest { head, is_idempotent: self.method.is_idempotent(), expected }
    }
}
