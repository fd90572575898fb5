//! Copies bytes in both directions without reading them. WebSocket tunnels, TCP services and TLS
//! passthrough all use this.

use std::{
    future::poll_fn,
    io,
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{transport::Transport, watchdog::Watchdog};

/// The backend's side of a connection that was upgraded, such as to a WebSocket.
pub(crate) struct Tunnel {
    pub backend: Transport,
    /// Bytes from the backend that arrived together with its 101 response.
    pub early: Bytes,
    pub idle_limit: Duration,
    /// Gets the bytes that the client and the backend sent. It owns the request that was upgraded,
    /// which is therefore logged only when the tunnel ends.
    pub on_close: Box<dyn FnOnce(u64, u64)>,
}

/// One direction of a relay. Most relays are idle, so it holds a buffer only while the receiver is
/// behind.
#[derive(Default)]
struct Direction {
    pending: Bytes,
    relayed: u64,
    has_ended: bool,
    is_shut: bool,
}

impl Tunnel {
    pub async fn run(mut self: Box<Self>, mut client: impl AsyncRead + AsyncWrite + Unpin) {
        let backend = (&mut self.backend, std::mem::take(&mut self.early));
        let (up, down) =
            relay((&mut client, Bytes::new()), backend, self.idle_limit, |_, _| ()).await;
        (self.on_close)(up, down);
    }
}

/// Relays until both sides have closed, one fails, or nothing has moved for `idle_limit`. Each side
/// comes with the bytes that were already read from it. Returns how many bytes the client and the
/// backend sent. `count` is told of those bytes as they pass.
pub(crate) async fn relay(
    (client, from_client): (&mut (impl AsyncRead + AsyncWrite + Unpin), Bytes),
    (backend, from_backend): (&mut (impl AsyncRead + AsyncWrite + Unpin), Bytes),
    idle_limit: Duration,
    mut count: impl FnMut(u64, u64),
) -> (u64, u64) {
    let mut up = Direction { pending: from_client, ..Direction::default() };
    let mut down = Direction { pending: from_backend, ..Direction::default() };
    let mut watchdog = Watchdog::new();
    poll_fn(|cx| {
        let before = (up.relayed, down.relayed);
        let polled = [up.poll(cx, client, backend), down.poll(cx, backend, client)];
        count(up.relayed - before.0, down.relayed - before.1);
        match polled {
            [Poll::Ready(Ok(())), Poll::Ready(Ok(()))]
            | [Poll::Ready(Err(_)), _]
            | [_, Poll::Ready(Err(_))] => return Poll::Ready(()),
            _ if before != (up.relayed, down.relayed) => watchdog.feed(),
            _ => {}
        }
        watchdog.poll_expired(cx, idle_limit)
    })
    .await;
    (up.relayed, down.relayed)
}

impl Direction {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut (impl AsyncRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<()>> {
        let mut to = Pin::new(to);
        let mut space = [MaybeUninit::uninit(); 32 << 10];
        while !self.is_shut {
            while !self.pending.is_empty() {
                let written = ready!(to.as_mut().poll_write(cx, &self.pending))?;
                self.pending.advance(written);
                self.relayed += written as u64;
            }
            self.pending = Bytes::new();
            ready!(to.as_mut().poll_flush(cx))?;
            if self.has_ended {
                ready!(to.as_mut().poll_shutdown(cx))?;
                self.is_shut = true;
                break;
            }
            let mut buffer = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut *from).poll_read(cx, &mut buffer))?;
            self.has_ended = buffer.filled().is_empty();
            self.pending = Bytes::copy_from_slice(buffer.filled());
        }
        Poll::Ready(Ok(()))
    }
}
