//! A request that the proxy makes itself, to an auth server or a mirror. Only the head of the
//! response is used.

use std::{
    cell::Cell,
    future::poll_fn,
    rc::Rc,
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, StatusCode};
use lodesman_http::{Headers, http1::write_length};
use lodesman_route::{BackendProtocol, Endpoint, Remote, Source, Timeouts, TlsProfile};
use tokio::{task::spawn_local, time::timeout};

use super::{
    Answer, AttemptResult, BodySource, Failure, Target,
    deadline::Deadline,
    dial::resolve,
    failure::Cause,
    http1::{self, Expected, HeadWriter, OutgoingRequest},
    named_tls,
    owner::BorrowedOwner,
};
use crate::{
    dns::Resolved,
    request::{RequestBody, RequestContext, headers::HeaderSink},
    telemetry::Pace,
    worker::Worker,
};

/// An unwanted response body is read up to these limits, so that its connection can be reused.
const DISCARD_BYTES: usize = 64 << 10;
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// How many of a name's addresses are tried.
const TRIES: usize = 3;

pub(crate) struct Subrequest {
    /// Callers may add headers, except `Content-Length` and `Transfer-Encoding`.
    pub head: HeadWriter,
    /// It may be sent again when a pooled connection turns out to be closed.
    pub is_repeatable: bool,
    method: Method,
    remote: Remote,
    tls: TlsProfile,
    timeouts: Timeouts,
}

impl Subrequest {
    pub fn new(
        method: &Method,
        remote: &Remote,
        tls: &TlsProfile,
        host: Option<&HeaderValue>,
        timeouts: Timeouts,
    ) -> Self {
        let text = format!("{method} {} HTTP/1.1\r\n", remote.target).into_bytes();
        let mut head = HeadWriter { text, signs_in: false };
        head.set("Host", host.map_or(remote.host_header().as_bytes(), HeaderValue::as_bytes));
        let (method, remote, tls) = (method.clone(), remote.clone(), tls.clone());
        Self { head, is_repeatable: method.is_idempotent(), method, remote, tls, timeouts }
    }

    /// Sends the request. `body` must be held whole. An error names the server and the cause.
    ///
    /// A connection that gets signed in stays with the client of the `waiting` request, or is
    /// closed if there is none.
    pub async fn send(
        mut self,
        worker: &Rc<Worker>,
        waiting: Option<&RequestContext>,
        body: Option<RequestBody>,
    ) -> Result<(StatusCode, Headers), String> {
        let body = body.unwrap_or_else(RequestBody::empty);
        match body.length() {
            Some(0) if self.method.is_safe() => {}
            length => write_length(&mut self.head.text, length),
        }
        self.head.text.extend_from_slice(b"\r\n");
        let Answer { status, headers, body, .. } =
            self.try_addresses(worker, waiting, body).await.map_err(|failure| {
                format!("{}:{} failed: {failure}", self.remote.host, self.remote.port)
            })?;
        discard(body);
        Ok((status, headers))
    }

    async fn try_addresses(
        &self,
        worker: &Rc<Worker>,
        waiting: Option<&RequestContext>,
        mut body: RequestBody,
    ) -> Result<Answer, Failure> {
        let Remote { host, port, is_secure, .. } = &self.remote;
        let tls = is_secure.then(|| named_tls::client(worker, &self.tls, host));
        let tls = tls.transpose().map_err(Failure::before_send)?;
        let resolved = resolve(worker, host, *port, self.timeouts.connect).await;
        let Resolved { endpoints, rotation } = resolved.map_err(Failure::before_send)?;
        let (owner, mut tried) = (waiting.map(BorrowedOwner::of), Vec::<Endpoint>::new());
        loop {
            let own = owner.and_then(|it| it.client.signed_in.endpoint(it.address, &endpoints));
            let in_turn = || rotation.next(&endpoints, |it| tried.contains(it), Instant::now);
            let endpoint = own.or_else(|| Some(in_turn()?.0));
            let endpoint = endpoint.ok_or_else(|| Failure::before_send(Cause::Closed))?;
            let target = Target {
                worker,
                endpoint: &endpoint,
                rotation: &rotation,
                owner,
                protocol: if *is_secure { BackendProtocol::Https } else { BackendProtocol::Http },
                tls: tls.as_deref(),
                timeouts: self.timeouts,
                deadline: Deadline::default(),
                may_reuse: true,
                started: Instant::now(),
                connected: Cell::new(None),
            };
            let failure;
            (failure, body) = match self.exchange(target, body).await {
                Ok(answer) => {
                    rotation.note_status(&endpoint, answer.status, Instant::now());
                    return Ok(answer);
                }
                Err(failed) => failed,
            };
            rotation.note_status(&endpoint, failure.status(), Instant::now());
            tried.push(endpoint);
            if failure.was_sent || tried.len() >= TRIES.min(endpoints.len()) || !body.rewind() {
                return Err(failure);
            }
        }
    }

    /// One try, which is made again on a new connection if a pooled one turns out to be closed.
    async fn exchange(&self, mut target: Target<'_>, mut body: RequestBody) -> AttemptResult {
        let is_head = self.method == Method::HEAD;
        let expected = Expected { is_head, keeps_all: true, ..Expected::default() };
        loop {
            let (head, is_idempotent) = (self.head.clone(), self.is_repeatable);
            let outgoing = OutgoingRequest { head, is_idempotent, expected };
            let failure;
            (failure, body) = match http1::send(&target, outgoing, body).await {
                Ok(answer) => return Ok(answer),
                Err(failed) => failed,
            };
            let was_closed = failure.was_stale && !matches!(failure.cause, Cause::Timeout(_));
            if !(was_closed && (is_idempotent || !failure.was_sent) && body.rewind()) {
                return Err((failure, body));
            }
            target.may_reuse = false;
        }
    }
}

/// Logs a fault of a route's mirror, as often as the throttle allows.
pub(crate) fn log_failure(source: Option<&Source>, cause: &str) {
    if Pace::ERRORS.allows(("mirror", source)) {
        match source {
            Some(source) => tracing::warn!("{} {source}: {cause}", source.kind),
            None => tracing::warn!("the default backend: {cause}"),
        }
    }
}

pub(super) fn discard(mut body: BodySource) {
    if matches!(body, BodySource::Whole(_)) {
        return;
    }
    spawn_local(timeout(DISCARD_TIME, async move {
        let mut read = 0;
        while read < DISCARD_BYTES
            && let Some(Ok(frame)) = poll_fn(|cx| body.poll_frame(cx)).await
        {
            read += frame.data().map_or(0, |data| data.len());
        }
    }));
}
