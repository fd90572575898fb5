//! Sends a request to a pod of the chosen Service and returns the response, trying further
//! endpoints while that is safe. `pipeline` calls [`forward`].

mod copy;
mod deadline;
mod dial;
mod failure;
mod fastcgi;
mod grpc;
pub(crate) mod http1;
pub(crate) mod named_tls;
mod owner;
mod retries;
pub(crate) mod subrequest;

use std::{
    cell::Cell,
    rc::Rc,
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
pub(crate) use copy::RequestCopy;
use deadline::Deadline;
pub(crate) use dial::{addresses, connect, fault};
pub(crate) use failure::Failure;
use failure::Retry;
use http::StatusCode;
use lodesman_http::{Frame, Headers};
use lodesman_route::{BackendProtocol, Endpoint, Forward, Reply, Rotation, Timeouts, TlsClient};
use owner::BorrowedOwner;
use retries::RetryState;

use crate::{
    pipes::Pipe,
    request::{RequestBody, RequestContext},
    transport::Transport,
    worker::Worker,
};

/// A response from a backend or from the proxy itself, without its hop-by-hop headers.
pub(crate) struct Answer {
    pub status: StatusCode,
    /// The reason phrase, if it is not the standard one for the status.
    pub reason: Option<Box<[u8]>>,
    pub headers: Headers,
    /// The value of `X-Accel-Redirect`, if the backend sent it.
    pub internal_redirect: Option<Box<[u8]>>,
    pub body: BodySource,
    /// The bytes of the request's body that were sent, if the exchange is over. Otherwise `body`
    /// keeps that count.
    pub uploaded: u64,
}

/// Where the rest of a response's body comes from.
pub(crate) enum BodySource {
    Whole(Bytes),
    Http1(Box<http1::Exchange>),
    Grpc(Box<grpc::GrpcBody>),
    FastCgi(Box<fastcgi::Exchange>),
    /// The connection after a 101, and what has already come over it.
    Upgraded(Box<Transport>, Bytes),
}

/// Where one attempt goes, and how.
struct Target<'a> {
    worker: &'a Rc<Worker>,
    endpoint: &'a Endpoint,
    /// Is told when the endpoint cannot be reached, so that other requests avoid it.
    rotation: &'a Rotation,
    /// `None` for a request that no client waits for.
    owner: Option<BorrowedOwner<'a>>,
    protocol: BackendProtocol,
    /// With `None`, the backend's certificate is not verified.
    tls: Option<&'a TlsClient>,
    timeouts: Timeouts,
    deadline: Deadline,
    may_reuse: bool,
    started: Instant,
    /// When a new connection came up, if one was needed.
    connected: Cell<Option<Instant>>,
}

/// A failed attempt hands the request's body back for the next one.
type AttemptResult = Result<Answer, (Failure, RequestBody)>;

/// Forwards the request. An error is the proxy's own answer.
pub(crate) async fn forward(
    context: &mut RequestContext,
    forward: &Forward,
    mut body: RequestBody,
) -> Result<Answer, Reply> {
    let (mut tries, mut may_reuse) = (RetryState::new(context, &mut body), true);
    let timeouts = timeouts(context, &body);
    let deadline = Deadline::default().or_after(timeouts.request, || context.started);
    let outcome = loop {
        if let Some(backoff) = tries.take_backoff() {
            Box::pin(tokio::time::sleep(deadline.cap(backoff))).await;
        }
        if deadline.has_passed() {
            context.received += body.received();
            break Err(StatusCode::GATEWAY_TIMEOUT.into());
        }
        let (endpoint, turn) = tries.next_endpoint(context).ok_or_else(no_endpoint)?;
        context.begin_attempt(endpoint.clone(), turn, body.received() > 0);
        if let Endpoint::Name(host, port) = &endpoint {
            let worker = &context.client.worker;
            match Box::pin(dial::resolve(worker, host, *port, deadline.cap(timeouts.connect))).await
            {
                Ok(resolved) => tries.use_addresses(context, resolved.endpoints),
                Err(cause) => break Err(give_up(context, cause, &body)),
            }
            continue;
        }
        let named_tls = match named_tls::of_backend(context, forward.protocol) {
            Ok(client) => client,
            Err(cause) => break Err(give_up(context, cause, &body)),
        };
        // A successful attempt consumes the body, so a retry on a status such as 503 needs a copy.
        let spare = tries.retries.on.has_statuses().then(|| body.second_reading()).flatten();
        let target = Target {
            worker: &context.client.worker,
            endpoint: &endpoint,
            rotation: &context.chosen().ok_or_else(no_endpoint)?.backend.rotation,
            owner: Some(BorrowedOwner::of(context)),
            protocol: forward.protocol,
            tls: named_tls.as_deref().or_else(|| context.chosen()?.tls.as_ref()?.client.as_deref()),
            timeouts,
            deadline: deadline.or_after(timeouts.backend_request, Instant::now),
            may_reuse,
            started: context.started,
            connected: Cell::new(None),
        };
        let tried = match forward.protocol.is_http2() {
            true => Box::pin(grpc::send(&target, context, forward, body)).await,
            false if forward.protocol == BackendProtocol::Fcgi => {
                Box::pin(fastcgi::send(&target, context, forward.target.is_some(), body)).await
            }
            false => {
                http1::send(
                    &target,
                    http1::OutgoingRequest::new(context, forward, body.length()),
                    body,
                )
                .await
            }
        };
        if let Some(connected) = target.connected.get() {
            context.connected(connected);
        }
        let failure;
        (failure, body) = match tried {
            Ok(answer) => {
                context.answered(answer.status, Instant::now());
                tries.observe(context);
                let spare = spare.filter(|_| tries.passes_over(context, answer.status));
                if let Some(spare) = spare.or_else(|| tries.retry_status(context, answer.status)) {
                    body = spare;
                    continue;
                }
                context.received += answer.uploaded;
                break Ok(answer);
            }
            Err(failed) => failed,
        };
        let retry = match body.rewind() {
            true => tries.retry_failure(context, &failure),
            false => Retry::No,
        };
        if retry == Retry::FreshConnection {
            context.attempts.pop();
            may_reuse = false;
            continue;
        }
        failure.end_attempt(context);
        tries.observe(context);
        // The pool's other connections may have been closed too.
        may_reuse &= retry != Retry::ByRule || !failure.was_stale;
        if retry == Retry::No || retry == Retry::NextEndpoint && !tries.has_more(context) {
            context.received += body.received();
            break Err(failure.reply(context));
        }
        failure.log(context, "the request is tried again");
    };
    tries.finish(context);
    outcome
}

#[inline]
fn timeouts(context: &RequestContext, body: &RequestBody) -> Timeouts {
    let mut timeouts = context.policy().map(|policy| policy.timeouts).unwrap_or_default();
    if timeouts.has_totals() {
        timeouts = timeouts.with_room_for_totals();
    }
    // A body without a length is a stream, which a standard route lets pause as a response may.
    let is_stream = body.length().is_none() && context.is_standard();
    let patience = if is_stream { timeouts.read } else { context.settings.client_body_timeout };
    timeouts.client_body.get_or_insert(patience);
    timeouts
}

/// Ends a request that cannot be sent to any of the backend's endpoints.
fn give_up(context: &mut RequestContext, cause: failure::Cause, body: &RequestBody) -> Reply {
    let failure = Failure::before_send(cause);
    failure.end_attempt(context);
    context.received += body.received();
    failure.reply(context)
}

/// The answer if the backend has lost its last endpoint since it was chosen.
fn no_endpoint() -> Reply {
    Reply::from(StatusCode::SERVICE_UNAVAILABLE).because(lodesman_route::Cause::NoEndpoints)
}

impl Answer {
    pub fn whole(status: StatusCode, headers: Headers, body: Bytes) -> Self {
        let body = BodySource::Whole(body);
        Self { status, reason: None, headers, internal_redirect: None, body, uploaded: 0 }
    }
}

impl BodySource {
    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame, Failure>>> {
        let frame = match self {
            Self::Whole(bytes) if !bytes.is_empty() => {
                Poll::Ready(Some(Ok(Frame::Data(std::mem::take(bytes)))))
            }
            Self::Whole(_) | Self::Upgraded(..) => Poll::Ready(None),
            Self::Http1(exchange) => exchange.poll_frame(cx),
            Self::Grpc(download) => download.poll_frame(cx),
            Self::FastCgi(exchange) => exchange.poll_frame(cx),
        };
        frame.map_err(Failure::after_send)
    }

    /// Whether the next part of the body is better moved by [`Self::poll_splice`].
    pub fn can_splice(&self) -> bool {
        matches!(self, Self::Http1(exchange) if exchange.can_splice())
    }

    /// Moves the next part of the body into `pipe`, and returns its length.
    pub fn poll_splice(
        &mut self,
        cx: &mut Context<'_>,
        pipe: &mut Pipe,
    ) -> Poll<Result<usize, Failure>> {
        match self {
            Self::Http1(exchange) => exchange.poll_splice(cx, pipe).map_err(Failure::after_send),
            _ => Poll::Ready(Ok(0)),
        }
    }

    /// Sets the most that is read from the backend at a time.
    pub fn limit_reads(&mut self, limit: Option<usize>) {
        match self {
            Self::Http1(exchange) => exchange.limit_reads(limit),
            Self::FastCgi(exchange) => exchange.limit_reads(limit),
            _ => {}
        }
    }

    /// The bytes that are still to come, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        match self {
            Self::Whole(bytes) => Some(bytes.len() as u64),
            Self::Upgraded(..) => Some(0),
            Self::Http1(exchange) => exchange.remaining(),
            Self::Grpc(download) => download.remaining(),
            Self::FastCgi(exchange) => exchange.remaining(),
        }
    }

    /// The bytes of the request's body that have been sent but not yet added to the request's
    /// context.
    pub fn uploaded(&self) -> u64 {
        match self {
            Self::Whole(_) | Self::Upgraded(..) => 0,
            Self::Http1(exchange) => exchange.uploaded(),
            Self::Grpc(download) => download.uploaded(),
            Self::FastCgi(exchange) => exchange.uploaded(),
        }
    }
}
