//! The client's socket as h2 sees it. Each of HTTP/2's many small frames would cost a system call,
//! so they are gathered until the connection's task has nothing more to do.

use std::{
    cell::RefCell,
    io::{self, IoSlice},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::refusals::Refusals;
use crate::client::{Client, ClientIo};

/// Writes are held back until they reach this size.
const GATHER_LIMIT: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Output {
    gathered: Vec<u8>,
    pub refusals: Refusals,
}

pub(super) struct Http2Io<'a> {
    socket: ClientIo,
    output: &'a RefCell<Output>,
}

impl Output {
    pub fn poll_send(&mut self, cx: &mut Context<'_>, client: &Client) -> Poll<io::Result<()>> {
        let socket = &mut *client.socket.borrow_mut();
        while !self.gathered.is_empty() {
            let written = ready!(socket.poll_write(cx, &[IoSlice::new(&self.gathered)]))?;
            self.gathered.drain(..written);
        }
        socket.poll_flush(cx)
    }
}

impl<'a> Http2Io<'a> {
    pub fn new(client: &Rc<Client>, output: &'a RefCell<Output>) -> Self {
        Self { socket: ClientIo(client.clone()), output }
    }
}

impl AsyncRead for Http2Io<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Http2Io<'_> {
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
        let output = &mut *self.output.borrow_mut();
        if output.gathered.len() >= GATHER_LIMIT {
            ready!(output.poll_send(cx, &self.socket.0))?;
        }
        let before = output.gathered.len();
        slices.iter().for_each(|slice| output.gathered.extend_from_slice(slice));
        output.refusals.watch(&output.gathered[before..]);
        Poll::Ready(Ok(output.gathered.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.output.borrow_mut().poll_send(cx, &self.socket.0))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
