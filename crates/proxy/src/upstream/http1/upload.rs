//! Writes a request to a backend, at the pace of the slower side.

use std::{
    io::ErrorKind,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::StatusCode;
use lodesman_http::{Frame, http1::Encoder};
use tokio::io::AsyncWrite;

use crate::{request::RequestBody, transport::Transport, watchdog::Watchdog};

/// Puts a piece of a body into another protocol's frames. With `None`, it frames the body's end.
type Wrap = fn(Option<&[u8]>) -> Bytes;

pub(crate) struct Upload {
    pub body: RequestBody,
    encoder: Encoder<Bytes>,
    state: State,
    has_begun: bool,
    wrap: Option<Wrap>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// All of the request is in the buffers.
    Ending,
    Complete,
    /// A write failed. The backend may still have said why, so the response is read.
    Broken,
    /// A write failed with a reset. The socket reports that only once, so a later read will see
    /// what looks like a normal close.
    Reset,
}

pub(crate) enum Waiting {
    No,
    ForClient,
    ForBackend,
}

impl Upload {
    pub fn new(head: Vec<u8>, body: RequestBody) -> Self {
        let encoder = Encoder::new(head, body.length().is_none());
        Self { body, encoder, state: State::Reading, has_begun: false, wrap: None }
    }

    /// An upload that `wrap` frames, in place of HTTP/1.1. The body's length must be known.
    pub fn wrapped(head: Vec<u8>, body: RequestBody, wrap: Wrap) -> Self {
        Self { wrap: Some(wrap), ..Self::new(head, body) }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn is_complete(&self) -> bool {
        self.state == State::Complete
    }

    pub fn was_reset(&self) -> bool {
        self.state == State::Reset
    }

    pub fn advance(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut Transport,
        watchdog: &mut Watchdog,
    ) -> Result<Waiting, StatusCode> {
        let mut transport = Pin::new(transport);
        while matches!(self.state, State::Reading | State::Ending) {
            let is_starved = self.poll_refill(cx)?.is_pending();
            let is_empty = self.encoder.is_empty();
            let written = match (is_empty, self.encoder.slices()) {
                (true, _) => transport.as_mut().poll_flush(cx).map_ok(|()| 0),
                (_, (slices, count)) => {
                    transport.as_mut().poll_write_vectored(cx, &slices[..count])
                }
            };
            match written {
                Poll::Pending => return Ok(Waiting::ForBackend),
                Poll::Ready(Ok(written @ 1..)) => {
                    self.has_begun = true;
                    self.encoder.advance(written);
                    watchdog.feed();
                }
                Poll::Ready(Ok(_)) if is_empty && is_starved => return Ok(Waiting::ForClient),
                Poll::Ready(Ok(_)) if is_empty => self.state = State::Complete,
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::ConnectionReset => {
                    self.state = State::Reset
                }
                Poll::Ready(_) => self.state = State::Broken,
            }
        }
        Ok(Waiting::No)
    }

    /// Ready when the encoder is full, or has all of the request.
    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), StatusCode>> {
        while self.state == State::Reading && self.encoder.has_room() {
            // Like nginx, the proxy drops an HTTP/1.1 request's trailers.
            if !self.body.is_end()
                && let Some(Frame::Data(data)) = ready!(self.body.poll_frame(cx)).transpose()?
            {
                self.encoder.push(match self.wrap {
                    Some(wrap) => wrap(Some(&data)),
                    None => data,
                });
            }
            if self.body.is_end() {
                match self.wrap {
                    Some(wrap) => self.encoder.push(wrap(None)),
                    None => self.encoder.finish(None),
                }
                self.state = State::Ending;
            }
        }
        Poll::Ready(Ok(()))
    }
}
