//! One worker's idle HTTP/1.1 connections to backends. The most recently used is taken first, and
//! those that stay idle expire.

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
use lodesman_route::Settings;
use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf};

use super::PoolKey;
use crate::{transport::Transport, watchdog::Watchdog};

#[derive(Default)]
pub(crate) struct Pool {
    /// Oldest first.
    idle: RefCell<HashMap<PoolKey, VecDeque<Box<BackendConnection>>>>,
    count: Cell<usize>,
}

pub(crate) struct BackendConnection {
    pub transport: Transport,
    pub buffer: BytesMut,
    pub watchdog: Watchdog,
    pub requests: u32,
    /// It has carried credentials that sign in a connection, and so belongs to one client.
    pub is_signed_in: bool,
    pub pool_key: PoolKey,
    /// How long it has been idle, in calls of `Pool::expire`. Counting these saves requests from
    /// reading the clock.
    idle_ticks: u32,
    /// When it has been open for `upstream-keepalive-time`.
    worn_out_at: Instant,
}

impl Pool {
    /// Takes an idle connection. With `must_be_open`, a system call confirms that the backend has
    /// not just closed it, which matters for a request that cannot be retried.
    pub fn take(&self, pool_key: &PoolKey, must_be_open: bool) -> Option<Box<BackendConnection>> {
        let mut idle = self.idle.borrow_mut();
        let connections = idle.get_mut(pool_key)?;
        while let Some(mut connection) = connections.pop_back() {
            self.count.set(self.count.get() - 1);
            if connection.is_quiet() && (!must_be_open || connection.is_quiet_right_now()) {
                return Some(connection);
            }
        }
        None
    }

    /// Keeps a connection for reuse. Its request must be fully sent, and its response fully read.
    pub fn put(&self, mut connection: Box<BackendConnection>, settings: &Settings) {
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
        idle.entry(connection.pool_key.clone()).or_default().push_back(connection);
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
                    && !connection.is_worn_out(Instant::now())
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

impl BackendConnection {
    pub fn new(transport: Transport, pool_key: PoolKey, lifetime: Duration) -> Box<Self> {
        Box::new(Self {
            transport,
            buffer: BytesMut::new(),
            watchdog: Watchdog::new(),
            requests: 0,
            is_signed_in: false,
            pool_key,
            idle_ticks: 0,
            worn_out_at: Instant::now() + lifetime,
        })
    }

    pub fn is_worn_out(&self, now: Instant) -> bool {
        now >= self.worn_out_at
    }

    /// Whether the backend has neither closed the connection nor sent anything, as far as the
    /// runtime has noticed. This seldom takes a system call.
    pub fn is_quiet(&mut self) -> bool {
        let mut space = [0];
        if let Transport::Plain(socket) = &self.transport {
            return socket.try_read(&mut space).is_err_and(would_block);
        }
        let cx = &mut Context::from_waker(Waker::noop());
        let read = std::future::poll_fn(|cx| {
            Pin::new(&mut self.transport).poll_read(cx, &mut ReadBuf::new(&mut space))
        });
        // tokio answers "pending" to a task that has run for long, whatever the socket holds.
        // `unconstrained` turns that off.
        std::pin::pin!(tokio::task::unconstrained(read)).poll(cx).is_pending()
    }

    /// Like [`Self::is_quiet`], but it always asks the kernel.
    pub fn is_quiet_right_now(&self) -> bool {
        let peeked = SockRef::from(self.transport.socket()).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(would_block)
    }
}

fn would_block(error: io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}
