//! Sends a request to a backend over HTTP/1.1. The request's own task reads and writes the pooled
//! socket, so no other task or channel is involved.

pub(super) mod large_head;
mod request_head;
pub(crate) mod response_head;
pub(super) mod upload;

use std::{
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use lodesman_http::{
    Frame, Malformed,
    http1::{Decoder, HeadReader},
};
use lodesman_route::Timeouts;
use tokio_util::io::poll_read_buf;

pub(crate) use self::{
    request_head::{HeadWriter, OutgoingRequest},
    response_head::Expected,
};
use self::{
    response_head::Head,
    upload::{Upload, Waiting},
};
use super::{
    Answer, AttemptResult, BodySource, Failure, Target, deadline::Deadline, dial::dial,
    failure::Cause, owner::Owner,
};
use crate::{
    pipes::Pipe,
    pool::BackendConnection,
    request::{RequestBody, RequestContext},
    transport::Transport,
    worker::Worker,
};

pub(super) const HEAD_READ: usize = 4 << 10;
pub(super) const BODY_READ: usize = 64 << 10;
/// The read size for a body that is known to be long, whose cost is mostly system calls.
const LONG_BODY_READ: u64 = 256 << 10;
/// Below this size, copying is cheaper than a pipe.
const LEAST_SPLICE: u64 = 32 << 10;

/// A response whose body is still coming, perhaps while the request's is still going.
pub(crate) struct Exchange {
    /// `None` once the response is complete.
    in_flight: Option<InFlight>,
    decoder: Decoder,
    is_reusable: bool,
    uploaded: u64,
    worker: Rc<Worker>,
    /// Set if the connection is signed in.
    owner: Option<Box<Owner>>,
}

/// A backend connection while it carries a request.
pub(super) struct InFlight {
    pub connection: Box<BackendConnection>,
    pub upload: Upload,
    timeouts: Timeouts,
    deadline: Deadline,
    has_answered: bool,
    pub read_limit: Option<usize>,
}

pub(super) async fn send(
    target: &Target<'_>,
    outgoing: OutgoingRequest,
    body: RequestBody,
) -> AttemptResult {
    let OutgoingRequest { head, is_idempotent, mut expected } = outgoing;
    let mut connection = match connect(target, is_idempotent).await {
        Ok(connection) => connection,
        Err(cause) => return Err((Failure::before_send(cause), body)),
    };
    connection.is_signed_in |= head.signs_in;
    expected.is_signed_in = connection.is_signed_in;
    let (was_pooled, upload) = (connection.requests > 1, Upload::new(head.text, body));
    let mut in_flight = InFlight::new(target, connection, upload, expected.read_limit);

    let mut reader = HeadReader::default();
    let context = target.owner.map(|owner| owner.context);
    let head = match poll_fn(|cx| in_flight.poll_head(cx, &mut reader, expected, context)).await {
        Ok(head) => head,
        Err(cause) => {
            let was_stale = was_pooled && !in_flight.has_answered;
            return Err((
                Failure { cause, was_sent: in_flight.upload.has_begun(), was_stale },
                in_flight.upload.body,
            ));
        }
    };
    let Head { status, reason, headers, internal_redirect, decoder, keeps_alive } = head;
    if status == StatusCode::SWITCHING_PROTOCOLS {
        // The request's body comes before the first byte of the new protocol.
        if let Err(cause) = poll_fn(|cx| in_flight.poll_uploaded(cx)).await {
            return Err((Failure::after_send(cause), in_flight.upload.body));
        }
        let uploaded = in_flight.upload.body.received();
        let BackendConnection { transport, buffer, .. } = *in_flight.connection;
        let body = BodySource::Upgraded(Box::new(transport), buffer.freeze());
        return Ok(Answer { status, reason, headers, internal_redirect: None, body, uploaded });
    }
    let is_reusable = keeps_alive && !in_flight.connection.is_worn_out(target.started);
    in_flight.upload.body.release_if_sent();
    let worker = target.worker.clone();
    let owner =
        target.owner.filter(|_| in_flight.connection.is_signed_in).map(|it| Box::new(it.held()));
    let mut exchange =
        Exchange { in_flight: Some(in_flight), decoder, is_reusable, uploaded: 0, worker, owner };
    let (body, uploaded) = match exchange.take_whole() {
        Some(whole) => (BodySource::Whole(whole), exchange.uploaded),
        None => (BodySource::Http1(Box::new(exchange)), 0),
    };
    Ok(Answer { status, reason, headers, internal_redirect, body, uploaded })
}

async fn connect(
    target: &Target<'_>,
    is_idempotent: bool,
) -> Result<Box<BackendConnection>, Cause> {
    let pool_key = target.pool_key();
    let take = || {
        let own = target.owner.and_then(|it| it.client.signed_in.take(it.address, &pool_key));
        own.or_else(|| target.worker.pool.take(&pool_key, !is_idempotent))
    };
    let mut connection = match target.may_reuse.then(take).flatten() {
        Some(connection) => connection,
        None => {
            let transport = Box::pin(dial(target)).await?;
            let lifetime = target.worker.with_table(|table| table.settings.upstream_keepalive_time);
            BackendConnection::new(transport, pool_key, lifetime)
        }
    };
    connection.requests += 1;
    connection.watchdog.feed();
    Ok(connection)
}

impl InFlight {
    #[inline]
    pub fn new(
        target: &Target<'_>,
        connection: Box<BackendConnection>,
        upload: Upload,
        read_limit: Option<usize>,
    ) -> Self {
        let (timeouts, deadline) = (target.timeouts, target.deadline);
        Self { connection, upload, timeouts, deadline, has_answered: false, read_limit }
    }

    fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut HeadReader,
        expected: Expected,
        context: Option<&RequestContext>,
    ) -> Poll<Result<Head, Cause>> {
        loop {
            let buffer = &mut self.connection.buffer;
            if !buffer.is_empty() {
                match response_head::read(reader, buffer, expected) {
                    Ok(Some(head)) => {
                        // The connection must not take so large a buffer back to the pool.
                        if reader.is_widened() {
                            *buffer = BytesMut::from(&buffer[..]);
                        }
                        return Poll::Ready(Ok(head));
                    }
                    Ok(None) => {}
                    Err(Malformed::EndlessHead) => {
                        large_head::make_room(reader, context)?;
                        continue;
                    }
                    Err(cause) => return Poll::Ready(Err(cause.into())),
                }
            }
            if ready!(self.poll_fill(cx, HEAD_READ))? == 0 {
                return Poll::Ready(Err(Cause::Closed));
            }
        }
    }

    /// Sends what it can of the request, then reads. 0 is the end of the stream.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, room: usize) -> Poll<Result<usize, Cause>> {
        let BackendConnection { transport, buffer, watchdog, .. } = &mut *self.connection;
        let waiting = self.upload.advance(cx, transport, watchdog).map_err(Cause::Client)?;
        self.deadline.check(matches!(waiting, Waiting::ForClient))?;
        let room = self.read_limit.map_or(room, |limit| limit.min(room));
        // A read fills all the space in the buffer, so a larger one from earlier must be dropped to
        // keep to the limit.
        if self.read_limit.is_some_and(|limit| buffer.is_empty() && buffer.try_reclaim(limit + 1)) {
            *buffer = BytesMut::new();
        }
        if buffer.capacity() - buffer.len() < room / 2 {
            buffer.reserve(room);
        }
        if let Poll::Ready(read) = poll_read_buf(Pin::new(transport), cx, buffer) {
            let read = read?;
            self.has_answered |= read > 0;
            watchdog.feed();
            return Poll::Ready(Ok(read));
        }
        self.poll_timeout(cx, waiting).map(Err)
    }

    fn poll_uploaded(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        let BackendConnection { transport, watchdog, .. } = &mut *self.connection;
        match self.upload.advance(cx, transport, watchdog).map_err(Cause::Client)? {
            Waiting::No if self.upload.is_complete() => Poll::Ready(Ok(())),
            Waiting::No => Poll::Ready(Err(Cause::Closed)),
            waiting => self.poll_timeout(cx, waiting).map(Err),
        }
    }

    fn poll_timeout(&mut self, cx: &mut Context<'_>, waiting: Waiting) -> Poll<Cause> {
        let (limit, cause) = match waiting {
            Waiting::ForClient => (
                self.timeouts.client_body.unwrap_or(self.timeouts.send),
                Cause::Client(StatusCode::REQUEST_TIMEOUT),
            ),
            Waiting::ForBackend => (self.timeouts.send, Cause::Timeout("sending the request")),
            Waiting::No => (self.timeouts.read, Cause::Timeout("reading the response")),
        };
        ready!(self.connection.watchdog.poll_expired(cx, self.deadline.cap(limit)));
        Poll::Ready(
            self.deadline.check(matches!(waiting, Waiting::ForClient)).err().unwrap_or(cause),
        )
    }
}

impl Exchange {
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame, Cause>>> {
        while let Some(in_flight) = &mut self.in_flight {
            let frame = self.decoder.decode(&mut in_flight.connection.buffer)?;
            if self.decoder.is_done() {
                self.finish();
                return Poll::Ready(frame.map(Ok));
            }
            if frame.is_some() {
                return Poll::Ready(frame.map(Ok));
            }
            let room = self
                .decoder
                .remaining()
                .map_or(BODY_READ, |left| left.min(LONG_BODY_READ) as usize);
            if ready!(in_flight.poll_fill(cx, room.max(HEAD_READ)))? == 0
                && (in_flight.upload.was_reset() || !self.decoder.end_at_close())
            {
                return Poll::Ready(Some(Err(Cause::Closed)));
            }
        }
        Poll::Ready(None)
    }

    pub(super) fn can_splice(&self) -> bool {
        self.in_flight.as_ref().is_some_and(
            |InFlight { connection, upload, read_limit, .. }| {
                self.decoder.remaining().is_some_and(|left| left >= LEAST_SPLICE)
                    && matches!(connection.transport, Transport::Plain(_))
                    && connection.buffer.is_empty()
                    && upload.is_complete()
                    && read_limit.is_none()
            },
        )
    }

    pub(super) fn poll_splice(
        &mut self,
        cx: &mut Context<'_>,
        pipe: &mut Pipe,
    ) -> Poll<Result<usize, Cause>> {
        let (Some(in_flight), Some(left)) = (&mut self.in_flight, self.decoder.remaining()) else {
            return Poll::Ready(Ok(0));
        };
        in_flight.deadline.check(false)?;
        let moved = match pipe.poll_fill(cx, in_flight.connection.transport.socket(), left)? {
            Poll::Pending => return in_flight.poll_timeout(cx, Waiting::No).map(Err),
            Poll::Ready(0) => return Poll::Ready(Err(Cause::Closed)),
            Poll::Ready(moved) => moved,
        };
        in_flight.connection.watchdog.feed();
        self.decoder.skip(moved as u64);
        if self.decoder.is_done() {
            self.finish();
        }
        Poll::Ready(Ok(moved))
    }

    pub(super) fn limit_reads(&mut self, limit: Option<usize>) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.read_limit = limit;
        }
    }

    pub(super) fn remaining(&self) -> Option<u64> {
        self.decoder.remaining()
    }

    pub(super) fn uploaded(&self) -> u64 {
        self.in_flight.as_ref().map_or(self.uploaded, |in_flight| in_flight.upload.body.received())
    }

    /// The body, if it came in one piece with the head, as most do.
    fn take_whole(&mut self) -> Option<Bytes> {
        let buffer = &mut self.in_flight.as_mut()?.connection.buffer;
        let length = self.decoder.remaining().filter(|&length| length <= buffer.len() as u64)?;
        let whole = buffer.split_to(length as usize).freeze();
        self.finish();
        Some(whole)
    }

    fn finish(&mut self) {
        let Some(InFlight { connection, upload, .. }) = self.in_flight.take() else { return };
        self.uploaded = upload.body.received();
        // Bytes left on either side would be read as part of the next exchange.
        if !(self.is_reusable && upload.is_complete() && connection.buffer.is_empty()) {
            return;
        }
        if !connection.is_signed_in {
            self.worker.with_table(|table| self.worker.pool.put(connection, &table.settings));
        } else if let Some(owner) = self.owner.take() {
            owner.keep(connection);
        }
    }
}
