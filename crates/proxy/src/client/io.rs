//! The client's stream as hyper sees it, with what the connection's task needs to know of it.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Instant,
};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Client;
use crate::stream::Stream;

/// Writes are held back until they reach this size, or until the poll ends.
const GATHER_LIMIT: usize = 32 << 10;

pub(super) struct Wire {
    pub stream: Stream,
    /// Read ahead of hyper, or handed back by it.
    pub unread: Bytes,
    /// Bytes have come since the last request ended.
    pub has_read: bool,
    /// Since when the client has taken nothing of what is to be written.
    pub blocked_since: Option<Instant>,
    /// Set for HTTP/2, whose many small frames would each cost a system call.
    pub gathered: Option<Vec<u8>>,
}

pub(super) struct Io(pub Rc<Client>);

impl Wire {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unread: Bytes::new(), has_read: false, blocked_since: None, gathered: None }
    }

    /// Waits for bytes without holding a buffer. `false` is the end of the stream.
    pub fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if self.unread.is_empty() {
            let mut space = [MaybeUninit::uninit(); 4096];
            let mut buffer = ReadBuf::uninit(&mut space);
            if ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer)).is_ok() {
                self.unread = Bytes::copy_from_slice(buffer.filled());
            }
        }
        Poll::Ready(!self.unread.is_empty())
    }

    pub fn starts_http2(&self, is_allowed: bool) -> bool {
        let alpn = match &self.stream {
            Stream::Tls(stream) => stream.get_ref().1.alpn_protocol(),
            Stream::Plain(_) => None,
        };
        alpn.map_or_else(
            || is_allowed && self.unread.starts_with(b"PRI "),
            |protocol| protocol == b"h2",
        )
    }

    pub fn poll_write_gathered(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(gathered) = self.gathered.as_mut().filter(|gathered| !gathered.is_empty()) {
            let result = Pin::new(&mut self.stream).poll_write(cx, gathered);
            if let Poll::Ready(Ok(written)) = result {
                gathered.drain(..written);
            }
            ready!(self.note(result))?;
        }
        let result = Pin::new(&mut self.stream).poll_flush(cx);
        self.note(result)
    }

    fn note<T>(&mut self, result: Poll<T>) -> Poll<T> {
        self.blocked_since = match result {
            Poll::Pending => self.blocked_since.or_else(|| Some(Instant::now())),
            Poll::Ready(_) => None,
        };
        result
    }
}

impl AsyncRead for Io {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let wire = &mut *self.0.wire.borrow_mut();
        if wire.unread.is_empty() {
            ready!(Pin::new(&mut wire.stream).poll_read(cx, buffer))?;
        } else {
            let length = wire.unread.len().min(buffer.remaining());
            buffer.put_slice(&wire.unread[..length]);
            wire.unread.advance(length);
            if wire.unread.is_empty() {
                wire.unread = Bytes::new();
            }
        }
        wire.has_read = true;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Io {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let wire = &mut *self.0.wire.borrow_mut();
        if wire.gathered.as_ref().is_some_and(|gathered| gathered.len() >= GATHER_LIMIT) {
            ready!(wire.poll_write_gathered(cx))?;
        }
        if let Some(gathered) = &mut wire.gathered {
            let before = gathered.len();
            slices.iter().for_each(|slice| gathered.extend_from_slice(slice));
            return Poll::Ready(Ok(gathered.len() - before));
        }
        let result = Pin::new(&mut wire.stream).poll_write_vectored(cx, slices);
        wire.note(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let wire = &mut *self.0.wire.borrow_mut();
        match wire.gathered {
            Some(_) => Poll::Ready(Ok(())),
            None => wire.poll_write_gathered(cx),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let wire = &mut *self.0.wire.borrow_mut();
        ready!(wire.poll_write_gathered(cx))?;
        Pin::new(&mut wire.stream).poll_shutdown(cx)
    }
}
