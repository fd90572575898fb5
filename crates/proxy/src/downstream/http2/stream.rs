//! Serves one HTTP/2 request on a task of its own, and resets its stream if the client stops
//! reading it.

use std::{
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, server::SendResponse};
use http::StatusCode;
use lodesman_http::{Frame, Headers, Request, header, http1::decimal};
use tokio::task::{spawn_local, yield_now};

use crate::{
    client::{BodyChunk, Client, Incoming},
    downstream::date::with_date,
    pipeline::{self, CutOff, Response, ResponseBody},
    request::{RequestBody, RequestContext, headers::for_http2},
    watchdog::Watchdog,
};

/// An estimate of the length that the status line would have in HTTP/1.1.
const STATUS_LINE_LENGTH: usize = 19;

/// A response's body on its way into its stream.
struct Download<'a> {
    stream: SendStream<BodyChunk>,
    body: &'a mut ResponseBody,
    context: &'a mut RequestContext,
    /// Read from the backend, and waiting for the client to grant a window.
    pending: Option<BodyChunk>,
    watchdog: Option<Watchdog>,
}

/// The context is opened before the task first runs, so that the connection counts the request at
/// once.
pub(super) fn spawn(
    client: &Rc<Client>,
    request: http::Request<RecvStream>,
    respond: SendResponse<BodyChunk>,
) {
    let (parts, stream) = request.into_parts();
    let request = Request::from(&parts);
    let incoming = (!stream.is_end_stream()).then(|| {
        Incoming::Http2(
            Some(stream),
            request.headers.get(&header::CONTENT_LENGTH).and_then(decimal),
        )
    });
    let context = Box::new(RequestContext::open(client, request));
    // The future is large, and tokio would copy it several times.
    spawn_local(Box::pin(serve(context, incoming, respond)));
}

async fn serve(
    mut context: Box<RequestContext>,
    incoming: Option<Incoming>,
    mut respond: SendResponse<BodyChunk>,
) {
    let body = incoming.map_or_else(RequestBody::empty, |it| RequestBody::new(&context.client, it));
    let response = {
        let mut serving = pin!(pipeline::serve(&mut context, body));
        poll_fn(|cx| match serving.as_mut().poll(cx) {
            Poll::Pending => respond.poll_reset(cx).map(|_| None),
            response => response,
        })
        .await
    };
    let Some(Response { status, headers, mut body, .. }) = response else {
        return respond.send_reset(Reason::INTERNAL_ERROR);
    };
    let is_end = body.remaining() == Some(0);
    let head = head(&mut context, status, headers, body.remaining());
    match respond.send_response(head, is_end) {
        Ok(_) if is_end => {}
        Ok(stream) => {
            let (body, context) = (&mut body, &mut *context);
            let mut download = Download { stream, body, context, pending: None, watchdog: None };
            if poll_fn(|cx| download.poll(cx)).await.is_err() {
                // A reset discards what is queued, so the connection first gets a turn to send it.
                yield_now().await;
                download.stream.send_reset(Reason::INTERNAL_ERROR);
            }
        }
        Err(_) => respond.send_reset(Reason::INTERNAL_ERROR),
    }
    body.finish(&mut context);
}

fn head(
    context: &mut RequestContext,
    status: StatusCode,
    mut headers: Headers,
    length: Option<u64>,
) -> http::Response<()> {
    if !headers.contains(&header::DATE) {
        with_date(|date| headers.append(&header::DATE, date));
    }
    if let Some(length @ 1..) = length.filter(|_| !headers.contains(&header::CONTENT_LENGTH)) {
        headers.append(&header::CONTENT_LENGTH, itoa::Buffer::new().format(length));
    }
    let lines = headers.iter().map(|header| header.line_length());
    context.sent_head = (STATUS_LINE_LENGTH + lines.sum::<usize>()) as u64;
    let mut head = http::Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (status, for_http2(headers));
    head
}

impl Download<'_> {
    /// Ready when the body has ended, or the client has left or stopped reading. Dropping the
    /// stream then resets it, if it is unfinished.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), CutOff>> {
        loop {
            if self.pending.is_some() {
                match self.poll_window(cx) {
                    Poll::Ready(true) => {}
                    Poll::Ready(false) => return Poll::Ready(Ok(())),
                    Poll::Pending => return self.poll_stalled(cx).map(Ok),
                }
            }
            if self.pending.take().is_some_and(|data| self.stream.send_data(data, false).is_err()) {
                return Poll::Ready(Ok(()));
            }
            if self.body.poll_room(cx, self.context).is_pending() {
                return self.poll_stalled(cx).map(Ok);
            }
            // The backend has its own timeout, so a wait for it does not count against the client.
            self.watchdog.iter_mut().for_each(Watchdog::feed);
            let Poll::Ready(frame) = self.body.poll_frame(cx, self.context)? else {
                return self.stream.poll_reset(cx).map(|_| Ok(()));
            };
            let _ended = match frame {
                Some(Frame::Data(data)) if self.body.remaining() != Some(0) => {
                    self.stream.reserve_capacity(1);
                    self.pending = Some(data);
                    continue;
                }
                Some(Frame::Data(last)) => self.stream.send_data(last, true),
                Some(Frame::Trailers(trailers)) => {
                    self.stream.reserve_capacity(0);
                    self.stream.send_trailers(for_http2(*trailers))
                }
                None => self.stream.send_data(BodyChunk::new(Bytes::new(), None), true),
            };
            return Poll::Ready(Ok(()));
        }
    }

    /// Waits until the stream may send. `false` means that it has been reset.
    fn poll_window(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        while self.stream.capacity() == 0 {
            if !matches!(ready!(self.stream.poll_capacity(cx)), Some(Ok(_))) {
                return Poll::Ready(false);
            }
        }
        Poll::Ready(true)
    }

    /// Ready when the client has reset the stream, or has read none of it for too long. A client
    /// can stall one stream by granting it no window, while the socket stays writable.
    fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.stream.poll_reset(cx).is_ready() {
            return Poll::Ready(());
        }
        let (client, watchdog) =
            (&self.context.client, self.watchdog.get_or_insert_with(Watchdog::new));
        let limit = client.worker.shared.send_timeout.limit;
        let mut patience = limit;
        loop {
            ready!(watchdog.poll_expired(cx, patience));
            // When the whole socket is blocked, the connection's own timeout applies instead.
            let stalled_for = match (&self.body.send_queue, client.socket.borrow().blocked_since) {
                (_, Some(_)) => Duration::ZERO,
                (Some(send_queue), None) => send_queue.last_moved.get().elapsed(),
                (None, None) => limit,
            };
            patience = limit.saturating_sub(stalled_for);
            if patience.is_zero() {
                return Poll::Ready(());
            }
            watchdog.feed();
        }
    }
}
