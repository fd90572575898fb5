//! One worker's idle HTTP/1.1 connections to backends.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io,
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Waker},
    time::{Duration, Instant},
};

use bytes::BytesMut;
use foldhash::HashMap;
use lodesman_routing::{Endpoint, Settings};
use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf};

use crate::{stream::Stream, watchdog::Watchdog};

/// After this a connection is replaced.
pub(super) const LIFETIME: Duration = Duration::from_hours(1);

/// An endpoint, and the id of the TLS settings that it is spoken to with.
pub(super) type Origin = (Endpoint, Option<u64>);

#[derive(Default)]
pub(crate) struct Pool {
    /// Oldest first.
    idle: RefCell<HashMap<Origin, VecDeque<Box<Connection>>>>,
    count: Cell<usize>,
}

pub(super) struct Connection {
    pub stream: Stream,
    pub buffer: BytesMut,
    pub watchdog: Watchdog,
    pub requests: u32,
    /// It has carried credentials that sign in a connection, and so belongs to one client.
    pub is_signed_in: bool,
    pub origin: Origin,
    /// In ticks of `Pool::expire`, which spares requests a look at the clock.
    idle_ticks: u32,
    opened: Instant,
}

impl Pool {
    /// `must_be_open` asks the kernel too, for a request that cannot be sent twice.
    pub(super) fn take(&self, origin: &Origin, must_be_open: bool) -> Option<Box<Connection>> {
        let mut idle = self.idle.borrow_mut();
        let connections = idle.get_mut(origin)?;
        while let Some(mut connection) = connections.pop_back() {
            self.count.set(self.count.get() - 1);
            if connection.is_quiet() && (!must_be_open || connection.is_quiet_right_now()) {
                return Some(connection);
            }
        }
        None
    }

    /// The caller vouches that both messages are complete.
    pub(super) fn put(&self, mut connection: Box<Connection>, settings: &Settings) {
        let capacity = settings.upstream_keepalive_connections as usize;
        if capacity == 0 || connection.requests >= settings.upstream_keepalive_requests {
            return;
        }
        let mut idle = self.idle.borrow_mut();
        if self.count.get() >= capacity {
            // Keeps the search below within `capacity`, however many backends were asked.
            idle.retain(|_, connections| !connections.is_empty());
            let fullest = idle.values_mut().max_by_key(|connections| connections.len());
            self.count.set(
                self.count.get() - usize::from(fullest.and_then(VecDeque::pop_front).is_some()),
            );
        }
        connection.idle_ticks = 0;
        idle.entry(connection.origin.clone()).or_default().push_back(connection);
        self.count.set(self.count.get() + 1);
    }

    /// Called once a second.
    pub fn expire(&self, idle_limit: Duration) {
        let mut idle = self.idle.borrow_mut();
        idle.retain(|_, connections| {
            connections.retain_mut(|connection| {
                connection.idle_ticks += 1;
                if connection.idle_ticks == 2 {
                    connection.buffer = BytesMut::new();
                }
                u64::from(connection.idle_ticks) <= idle_limit.as_secs()
                    && connection.opened.elapsed() < LIFETIME
                    && connection.is_quiet()
            });
            !connections.is_empty()
        });
        self.count.set(idle.values().map(VecDeque::len).sum());
    }

    pub fn close_idle(&self) {
        self.idle.borrow_mut().clear();
        self.count.set(0);
    }
}

impl Connection {
    pub fn new(stream: Stream, origin: Origin) -> Box<Self> {
        Box::new(Self {
            stream,
            buffer: BytesMut::new(),
            watchdog: Watchdog::new(),
            requests: 0,
            is_signed_in: false,
            origin,
            idle_ticks: 0,
            opened: Instant::now(),
        })
    }

    pub fn is_worn_out(&self, now: Instant) -> bool {
        now.duration_since(self.opened) >= LIFETIME
    }

    /// Neither closed nor sending unasked, as far as the runtime knows. Seldom a system call.
    pub fn is_quiet(&mut self) -> bool {
        let mut space = [0];
        if let Stream::Plain(socket) = &self.stream {
            return socket.try_read(&mut space).is_err_and(would_block);
        }
        let cx = &mut Context::from_waker(Waker::noop());
        let read = std::future::poll_fn(|cx| {
            Pin::new(&mut self.stream).poll_read(cx, &mut ReadBuf::new(&mut space))
        });
        // A task that has used up its budget would be told "pending" whatever the socket holds.
        std::pin::pin!(tokio::task::unconstrained(read)).poll(cx).is_pending()
    }

    pub fn is_quiet_right_now(&self) -> bool {
        let peeked = SockRef::from(self.stream.socket()).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(would_block)
    }
}

fn would_block(error: io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}
