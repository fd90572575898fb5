//! Sends a request to the chosen Service, trying further endpoints while that is safe.

mod dial;
mod failure;
mod grpc;
pub(crate) mod http1;
mod named_tls;
mod owner;
mod pool;
mod resolver;
mod signed_in;
pub(crate) mod subrequest;
mod tries;

use std::{
    cell::Cell,
    rc::Rc,
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
pub(crate) use dial::{addresses, connect, fault};
pub(crate) use failure::Failure;
use failure::Retry;
pub(crate) use grpc::GrpcPool;
use http::{HeaderMap, StatusCode};
use http_body::Frame;
use hyper::ext::ReasonPhrase;
use lodesman_routing::{BackendProtocol, Endpoint, Forward, Rotation, Timeouts, TlsClient};
use owner::{BorrowedOwner, Owner};
pub(crate) use pool::Pool;
pub use resolver::DnsConfig;
pub(crate) use resolver::Resolver;
pub(crate) use signed_in::SignedIn;
use tries::Tries;

use crate::{request::RequestBody, stream::Stream, telemetry::Record, worker::Worker};

/// A response's head, without the headers that are for the proxy alone.
pub(crate) struct Answer {
    pub status: StatusCode,
    /// The status line's words, unless they are the usual ones.
    pub reason: Option<Box<ReasonPhrase>>,
    pub headers: HeaderMap,
    /// `X-Accel-Redirect`.
    pub internal_redirect: Option<Bytes>,
    pub body: Download,
    /// The bytes of the request's body that `body` does not account for.
    pub uploaded: u64,
}

pub(crate) enum Download {
    Whole(Bytes),
    Http1(Box<http1::Exchange>),
    Grpc(Box<grpc::Download>),
    /// The connection after a 101, and what has already come over it.
    Upgraded(Box<Stream>, Bytes),
}

/// Where one try goes, and how.
struct Target<'a> {
    worker: &'a Rc<Worker>,
    endpoint: &'a Endpoint,
    /// Told when the endpoint cannot be reached.
    rotation: &'a Rotation,
    /// `None` for a request that no client waits for.
    owner: Option<BorrowedOwner<'a>>,
    protocol: BackendProtocol,
    /// `None` verifies nothing.
    tls: Option<&'a TlsClient>,
    timeouts: Timeouts,
    may_reuse: bool,
    started: Instant,
    /// When a new connection came up, if one was needed.
    connected: Cell<Option<Instant>>,
}

/// A failed try hands the request's body back.
type Tried = Result<Answer, (Failure, RequestBody)>;

/// An error is the status for the client.
pub(crate) async fn forward(
    record: &mut Record,
    forward: &Forward,
    mut body: RequestBody,
) -> Result<Answer, StatusCode> {
    let (mut tries, mut may_reuse) = (Tries::new(record), true);
    let mut timeouts = record.policy().map(|policy| policy.timeouts).unwrap_or_default();
    timeouts.client_body.get_or_insert(record.settings.client_body_timeout);
    let outcome = loop {
        let (endpoint, turn) =
            tries.next_endpoint(record).ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        record.begin_attempt(endpoint.clone(), turn, body.received() > 0);
        if let Endpoint::Name(host, port) = &endpoint {
            let worker = &record.client.worker;
            match Box::pin(dial::resolve(worker, host, *port, timeouts.connect)).await {
                Ok(resolved) => tries.use_addresses(record, resolved.endpoints),
                Err(cause) => break Err(give_up(record, cause, &body)),
            }
            continue;
        }
        let named_tls = match named_tls::of_backend(record, forward.protocol) {
            Ok(client) => client,
            Err(cause) => break Err(give_up(record, cause, &body)),
        };
        // An answer takes the body with it.
        let spare = tries.retries.on.has_statuses().then(|| body.second_reading()).flatten();
        let target = Target {
            worker: &record.client.worker,
            endpoint: &endpoint,
            rotation: &record.chosen().ok_or(StatusCode::SERVICE_UNAVAILABLE)?.backend.rotation,
            owner: Some(Owner::of(record)),
            protocol: forward.protocol,
            tls: named_tls.as_deref().or_else(|| record.policy()?.backend_tls.client.as_deref()),
            timeouts,
            may_reuse,
            started: record.started,
            connected: Cell::new(None),
        };
        let tried = match forward.protocol.is_grpc() {
            true => Box::pin(grpc::send(&target, record, forward, body)).await,
            false => {
                http1::send(&target, http1::Outgoing::new(record, forward, body.length()), body)
                    .await
            }
        };
        if let Some(connected) = target.connected.get() {
            record.connected(connected);
        }
        let failure;
        (failure, body) = match tried {
            Ok(answer) => {
                record.answered(answer.status, Instant::now());
                tries.observe(record);
                if let Some(spare) = spare.filter(|_| tries.passes_over(record, answer.status)) {
                    body = spare;
                    continue;
                }
                record.received += answer.uploaded;
                break Ok(answer);
            }
            Err(failed) => failed,
        };
        let retry = match body.rewind() {
            true => failure.retry(&tries.retries.on, tries.may_repeat(record)),
            false => Retry::No,
        };
        if retry == Retry::FreshConnection {
            record.attempts.pop();
            may_reuse = false;
            continue;
        }
        record.failed(&failure);
        tries.observe(record);
        if retry == Retry::No || !tries.has_more(record) {
            record.received += body.received();
            break Err(failure.status());
        }
    };
    tries.finish(record);
    outcome
}

/// Ends a request that cannot be sent to any of the backend's endpoints.
fn give_up(record: &mut Record, cause: failure::Cause, body: &RequestBody) -> StatusCode {
    let failure = Failure::before_send(cause);
    record.failed(&failure);
    record.received += body.received();
    failure.status()
}

impl Answer {
    pub fn whole(status: StatusCode, headers: HeaderMap, body: Bytes) -> Self {
        let body = Download::Whole(body);
        Self { status, reason: None, headers, internal_redirect: None, body, uploaded: 0 }
    }
}

impl Download {
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let frame = match self {
            Self::Whole(bytes) if !bytes.is_empty() => {
                Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes)))))
            }
            Self::Whole(_) | Self::Upgraded(..) => Poll::Ready(None),
            Self::Http1(exchange) => exchange.poll_frame(cx),
            Self::Grpc(download) => download.poll_frame(cx),
        };
        frame.map_err(Failure::after_send)
    }

    /// Sets the most that is read from the backend at a time.
    pub fn limit_reads(&mut self, limit: Option<usize>) {
        if let Self::Http1(exchange) = self {
            exchange.limit_reads(limit);
        }
    }

    /// In bytes, when that is known.
    pub fn remaining(&self) -> Option<u64> {
        match self {
            Self::Whole(bytes) => Some(bytes.len() as u64),
            Self::Upgraded(..) => Some(0),
            Self::Http1(exchange) => exchange.remaining(),
            Self::Grpc(_) => None,
        }
    }

    /// The bytes of the request's body that the record does not know of yet.
    pub fn uploaded(&self) -> u64 {
        match self {
            Self::Whole(_) | Self::Upgraded(..) => 0,
            Self::Http1(exchange) => exchange.uploaded(),
            Self::Grpc(download) => download.uploaded(),
        }
    }
}
