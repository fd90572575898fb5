//! The client's socket, with the bytes that were read from it but not used yet. It holds a buffer
//! only while there are such bytes, and notes when writes are blocked, which the timeouts need.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Instant,
};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

use super::Client;
use crate::transport::Transport;

/// The size of a read into the stack, from where only the bytes that came are copied.
const SHORT_READ: usize = 16 << 10;
/// The size of a read straight into the buffer, while an upload keeps the socket full.
const LONG_READ: usize = 128 << 10;
const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

pub(crate) struct ClientSocket {
    pub transport: Transport,
    pub unread: BytesMut,
    /// An HTTP/2 client has sent something since this was last cleared.
    pub has_read: bool,
    /// Since when writes have been blocked because the client is not reading.
    pub blocked_since: Option<Instant>,
    /// The last read was so long that more is likely to be waiting.
    is_flowing: bool,
    /// What is still to be written of a `100 Continue`.
    unsent_continue: &'static [u8],
}

/// The client's socket, for code that takes any stream.
pub(crate) struct ClientIo(pub Rc<Client>);

impl ClientSocket {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            unread: BytesMut::new(),
            has_read: false,
            blocked_since: None,
            is_flowing: false,
            unsent_continue: b"",
        }
    }

    /// Waits until there are unread bytes. `false` is the end of the stream.
    #[inline]
    pub fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if self.unread.is_empty() { self.poll_more(cx) } else { Poll::Ready(true) }
    }

    /// Adds to the unread bytes. `false` is the end of the stream.
    #[inline]
    pub fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if !std::mem::take(&mut self.is_flowing) {
            let keep = |socket: &mut Self, bytes: &[u8]| {
                socket.unread.extend_from_slice(bytes);
                socket.is_flowing = bytes.len() == SHORT_READ;
            };
            return self.poll_borrowed(cx, keep).map(|kept| kept.is_some());
        }
        self.unread.reserve(LONG_READ);
        let read = poll_read_buf(Pin::new(&mut self.transport), cx, &mut self.unread);
        self.is_flowing = matches!(read, Poll::Ready(Ok(SHORT_READ..)));
        if !self.is_flowing {
            self.unread = BytesMut::from(&self.unread[..]);
        }
        read.map(|read| matches!(read, Ok(1..)))
    }

    /// Reads into the stack, and lends the bytes to `take`. `None` is the end of the stream.
    #[inline]
    pub fn poll_borrowed<T>(
        &mut self,
        cx: &mut Context<'_>,
        take: impl FnOnce(&mut Self, &[u8]) -> T,
    ) -> Poll<Option<T>> {
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
        let mut space = [MaybeUninit::uninit(); SHORT_READ];
        let mut buffer = ReadBuf::uninit(&mut space);
        let read = ready!(Pin::new(&mut self.transport).poll_read(cx, &mut buffer));
        let has_bytes = read.is_ok() && !buffer.filled().is_empty();
        Poll::Ready(has_bytes.then(|| take(self, buffer.filled())))
    }

    pub fn starts_http2(&self, is_allowed: bool) -> bool {
        let alpn = match &self.transport {
            Transport::Tls(transport) => transport.get_ref().1.alpn_protocol(),
            Transport::Plain(_) => None,
        };
        alpn.map_or_else(
            || is_allowed && self.unread.starts_with(b"PRI "),
            |protocol| protocol == b"h2",
        )
    }

    /// Notes that the client waits for `100 Continue` before it sends its body.
    pub fn owe_continue(&mut self) {
        self.unsent_continue = CONTINUE;
    }

    /// Sends the `100 Continue` that is owed, as far as the socket takes it. A failure is left for
    /// the next read or write to report.
    pub fn send_continue(&mut self, cx: &mut Context<'_>) {
        while !self.unsent_continue.is_empty()
            && let Poll::Ready(Ok(written @ 1..)) =
                Pin::new(&mut self.transport).poll_write(cx, self.unsent_continue)
        {
            self.unsent_continue.advance(written);
        }
        _ = Pin::new(&mut self.transport).poll_flush(cx);
    }

    /// What must go before the response: the rest of a `100 Continue` that has been begun.
    #[inline]
    pub fn take_begun_continue(&mut self) -> &'static [u8] {
        let rest = std::mem::take(&mut self.unsent_continue);
        if rest.len() < CONTINUE.len() { rest } else { b"" }
    }

    #[inline]
    pub fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.transport).poll_write_vectored(cx, slices);
        match self.note_progress(result) {
            Poll::Ready(Ok(0)) => Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            result => result,
        }
    }

    #[inline]
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.transport).poll_flush(cx);
        self.note_progress(result)
    }

    /// Takes note of whether a write was blocked.
    #[inline]
    pub fn note_progress<T>(&mut self, result: Poll<T>) -> Poll<T> {
        self.blocked_since = match result {
            Poll::Pending => self.blocked_since.or_else(|| Some(Instant::now())),
            Poll::Ready(_) => None,
        };
        result
    }
}

impl AsyncRead for ClientIo {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let socket = &mut *self.0.socket.borrow_mut();
        if socket.unread.is_empty() {
            socket.unread = BytesMut::new();
            ready!(Pin::new(&mut socket.transport).poll_read(cx, buffer))?;
        } else {
            let length = socket.unread.len().min(buffer.remaining());
            buffer.put_slice(&socket.unread[..length]);
            socket.unread.advance(length);
        }
        socket.has_read = true;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.socket.borrow_mut().poll_write(cx, &[IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.socket.borrow_mut().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.socket.borrow_mut().transport).poll_shutdown(cx)
    }
}
