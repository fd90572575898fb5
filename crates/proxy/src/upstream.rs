//! Sends a request to the chosen Service, trying further endpoints while that is safe.

mod dial;
mod failure;
mod grpc;
mod http1;
mod pool;

use std::{
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
pub(crate) use dial::Resolver;
pub(crate) use failure::Failure;
use failure::Retry;
pub(crate) use grpc::GrpcPool;
use http::{HeaderMap, StatusCode};
use http_body::Frame;
use lodesman_routing::{Endpoint, Forward, Timeouts};
pub(crate) use pool::Pool;

use crate::{request::RequestBody, stream::Stream, telemetry::Record};

const TRIES: usize = 3;

/// A response's head, without the headers that are for the proxy alone.
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `X-Accel-Redirect`.
    pub internal_redirect: Option<Bytes>,
    pub body: Download,
}

pub(crate) enum Download {
    Whole(Bytes),
    Http1(Box<http1::Exchange>),
    Grpc(Box<grpc::Download>),
    /// The connection after a 101, and what has already come over it.
    Upgraded(Box<Stream>, Bytes),
}

/// What one try needs to know.
struct Try<'a> {
    record: &'a mut Record,
    forward: &'a Forward,
    endpoint: &'a Endpoint,
    timeouts: Timeouts,
    may_reuse: bool,
}

/// A failed try hands the request's body back.
type Tried = Result<Answer, (Failure, RequestBody)>;

/// An error is the status for the client.
pub(crate) async fn forward(
    record: &mut Record,
    forward: &Forward,
    mut body: RequestBody,
) -> Result<Answer, StatusCode> {
    let (first, mut may_reuse) = (record.attempts.len(), true);
    loop {
        let (endpoint, timeouts) = next_endpoint(record).ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        record.begin_attempt(endpoint.clone());
        let this_try = Try { record, forward, endpoint: &endpoint, timeouts, may_reuse };
        let tried = match forward.protocol.is_grpc() {
            true => Box::pin(grpc::send(this_try, body)).await,
            false => http1::send(this_try, body).await,
        };
        let failure;
        (failure, body) = match tried {
            Ok(answer) => {
                record.answered(answer.status, Instant::now());
                return Ok(answer);
            }
            Err(failed) => failed,
        };
        let retry =
            if body.rewind() { failure.retry(record.routed_head().method) } else { Retry::No };
        if retry == Retry::FreshConnection {
            record.attempts.pop();
            may_reuse = false;
            continue;
        }
        record.failed(&failure);
        if retry == Retry::No || record.attempts.len() - first >= TRIES {
            record.received += body.received();
            return Err(failure.status());
        }
    }
}

fn next_endpoint(record: &Record) -> Option<(Endpoint, Timeouts)> {
    let was_tried =
        |endpoint: &Endpoint| record.attempts.iter().any(|each| each.endpoint == *endpoint);
    Some((
        record.chosen()?.backend.next_endpoint(was_tried)?,
        record.route.as_ref()?.policy.timeouts,
    ))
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
