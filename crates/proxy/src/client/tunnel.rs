//! Relays bytes both ways after a 101.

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

use super::io::Io;
use crate::{stream::Stream, telemetry::Record, watchdog::Watchdog};

pub(crate) struct Tunnel {
    pub backend: Stream,
    /// What the backend sent right behind its 101.
    pub early: Bytes,
    pub idle_limit: Duration,
    pub record: Box<Record>,
}

/// Holds a buffer only while its receiver is behind, as most tunnels are idle.
#[derive(Default)]
struct Direction {
    pending: Bytes,
    relayed: u64,
    has_ended: bool,
    is_shut: bool,
}

impl Tunnel {
    pub(super) async fn run(mut self: Box<Self>, mut client: Io) {
        let mut up = Direction::default();
        let mut down =
            Direction { pending: std::mem::take(&mut self.early), ..Direction::default() };
        let mut watchdog = Watchdog::new();
        poll_fn(|cx| {
            let before = (up.relayed, down.relayed);
            let results = [
                up.poll(cx, &mut client, &mut self.backend),
                down.poll(cx, &mut self.backend, &mut client),
            ];
            match results {
                [Poll::Ready(Ok(())), Poll::Ready(Ok(()))]
                | [Poll::Ready(Err(_)), _]
                | [_, Poll::Ready(Err(_))] => return Poll::Ready(()),
                _ if before != (up.relayed, down.relayed) => watchdog.feed(),
                _ => {}
            }
            watchdog.poll_expired(cx, self.idle_limit)
        })
        .await;
        self.record.received += up.relayed;
        self.record.sent_body += down.relayed;
    }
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
            match ready!(Pin::new(&mut *from).poll_read(cx, &mut buffer)) {
                // Many peers end TLS without a close_notify.
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                    return Poll::Ready(Err(error));
                }
                _ => self.has_ended = buffer.filled().is_empty(),
            }
            self.pending = Bytes::copy_from_slice(buffer.filled());
        }
        Poll::Ready(Ok(()))
    }
}
