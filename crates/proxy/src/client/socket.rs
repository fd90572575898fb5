//! The client's socket, wrapped for hyper. The wrapper notes when reads and writes make progress,
//! which the timeouts need, and batches HTTP/2's small writes.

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
use crate::transport::Transport;

/// Writes are held back until they reach this size, or until the poll ends.
const GATHER_LIMIT: usize = 32 << 10;

pub(crate) struct ClientSocket {
    pub transport: Transport,
    /// Bytes that were read before hyper asked for them, or that hyper handed back unparsed.
    pub unread: Bytes,
    /// Bytes have come since the last request ended.
    pub has_read: bool,
    /// Since when writes have been blocked because the client is not reading.
    pub blocked_since: Option<Instant>,
    /// The writes that are being batched. Only HTTP/2 has this, since each of its many small frames
    /// would otherwise cost a system call.
    pub gathered: Option<Vec<u8>>,
}

/// What hyper reads from and writes to.
pub(crate) struct ClientIo(pub Rc<Client>);

impl ClientSocket {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            unread: Bytes::new(),
            has_read: false,
            blocked_since: None,
            gathered: None,
        }
    }

    /// Waits for bytes without holding a buffer. `false` is the end of the stream.
    pub fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if self.unread.is_empty() {
            let mut space = [MaybeUninit::uninit(); 4096];
            let mut buffer = ReadBuf::uninit(&mut space);
            if ready!(Pin::new(&mut self.transport).poll_read(cx, &mut buffer)).is_ok() {
                self.unread = Bytes::copy_from_slice(buffer.filled());
            }
        }
        Poll::Ready(!self.unread.is_empty())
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

    pub fn poll_write_gathered(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(gathered) = self.gathered.as_mut().filter(|gathered| !gathered.is_empty()) {
            let result = Pin::new(&mut self.transport).poll_write(cx, gathered);
            if let Poll::Ready(Ok(written)) = result {
                gathered.drain(..written);
            }
            ready!(self.note(result))?;
        }
        let result = Pin::new(&mut self.transport).poll_flush(cx);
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

impl AsyncRead for ClientIo {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let socket = &mut *self.0.socket.borrow_mut();
        if socket.unread.is_empty() {
            ready!(Pin::new(&mut socket.transport).poll_read(cx, buffer))?;
        } else {
            let length = socket.unread.len().min(buffer.remaining());
            buffer.put_slice(&socket.unread[..length]);
            socket.unread.advance(length);
            if socket.unread.is_empty() {
                socket.unread = Bytes::new();
            }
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
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let socket = &mut *self.0.socket.borrow_mut();
        if socket.gathered.as_ref().is_some_and(|gathered| gathered.len() >= GATHER_LIMIT) {
            ready!(socket.poll_write_gathered(cx))?;
        }
        if let Some(gathered) = &mut socket.gathered {
            let before = gathered.len();
            slices.iter().for_each(|slice| gathered.extend_from_slice(slice));
            return Poll::Ready(Ok(gathered.len() - before));
        }
        let result = Pin::new(&mut socket.transport).poll_write_vectored(cx, slices);
        socket.note(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let socket = &mut *self.0.socket.borrow_mut();
        match socket.gathered {
            Some(_) => Poll::Ready(Ok(())),
            None => socket.poll_write_gathered(cx),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let socket = &mut *self.0.socket.borrow_mut();
        ready!(socket.poll_write_gathered(cx))?;
        Pin::new(&mut socket.transport).poll_shutdown(cx)
    }
}
