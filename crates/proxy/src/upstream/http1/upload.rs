//! Writes a request to a backend, at the pace of the slower side.

use std::{
    io::{ErrorKind, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use http::StatusCode;
use tokio::io::AsyncWrite;

use crate::{request::RequestBody, transport::Transport, watchdog::Watchdog};

pub(super) struct Upload {
    pub body: RequestBody,
    /// The head and chunk sizes, which go before `data`.
    text: Vec<u8>,
    data: Bytes,
    /// What goes after `data`.
    tail: &'static [u8],
    state: State,
    has_begun: bool,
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

pub(super) enum Waiting {
    No,
    ForClient,
    ForBackend,
}

impl Upload {
    pub fn new(head: Vec<u8>, body: RequestBody) -> Self {
        Self {
            body,
            text: head,
            data: Bytes::new(),
            tail: b"",
            state: State::Reading,
            has_begun: false,
        }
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
            let has_room =
                self.state == State::Reading && self.data.is_empty() && self.tail.is_empty();
            let is_starved = has_room && self.poll_refill(cx)?.is_pending();
            let parts = [&self.text[..], &self.data, self.tail].map(IoSlice::new);
            let count = parts.iter().rposition(|part| !part.is_empty()).map_or(0, |last| last + 1);
            let written = match count {
                0 => transport.as_mut().poll_flush(cx).map_ok(|()| 0),
                _ => transport.as_mut().poll_write_vectored(cx, &parts[..count]),
            };
            match written {
                Poll::Pending => return Ok(Waiting::ForBackend),
                Poll::Ready(Ok(written @ 1..)) => {
                    self.consume(written);
                    watchdog.feed();
                }
                Poll::Ready(Ok(_)) if count == 0 && is_starved => return Ok(Waiting::ForClient),
                Poll::Ready(Ok(_)) if count == 0 && self.state == State::Ending => {
                    self.state = State::Complete
                }
                Poll::Ready(Ok(_)) if count == 0 => {}
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::ConnectionReset => {
                    self.state = State::Reset
                }
                Poll::Ready(_) => self.state = State::Broken,
            }
        }
        Ok(Waiting::No)
    }

    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), StatusCode>> {
        let frame = std::task::ready!(self.body.poll_frame(cx)).transpose()?;
        // Like nginx, the proxy drops an HTTP/1.1 request's trailers.
        self.data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
        if self.body.is_end() {
            self.state = State::Ending;
        }
        if self.body.length().is_none() {
            if !self.data.is_empty() {
                self.text.extend_from_slice(format!("{:x}\r\n", self.data.len()).as_bytes());
            }
            self.tail = match (self.data.is_empty(), self.body.is_end()) {
                (true, true) => b"0\r\n\r\n",
                (true, false) => b"",
                (false, true) => b"\r\n0\r\n\r\n",
                (false, false) => b"\r\n",
            };
        }
        Poll::Ready(Ok(()))
    }

    fn consume(&mut self, written: usize) {
        self.has_begun = true;
        let of_text = written.min(self.text.len());
        let of_data = (written - of_text).min(self.data.len());
        self.text.drain(..of_text);
        self.data.advance(of_data);
        self.tail.advance(written - of_text - of_data);
    }
}
