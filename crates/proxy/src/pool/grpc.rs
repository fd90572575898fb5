//! One worker's HTTP/2 connections to backends.
//!
//! A connection can go silent without closing, as when a NAT forgets it. So one that leaves a call
//! unanswered gets a PING, and no further call until it has answered that. Healthy connections are
//! never pinged on a timer, since gRPC servers hang up on clients that do so.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use h2::{
    Ping, PingPong, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::Request;
use tokio::{
    task::{AbortHandle, spawn_local},
    time::timeout,
};

use super::PoolKey;
use crate::{budgets::BudgetClaim, transport::Transport};

const STREAM_WINDOW: u32 = 256 << 10;
/// The window for a client that has many calls at once. If it stops reading, every one of its
/// windows fills with data that we must hold.
const NARROW_STREAM_WINDOW: u32 = 32 << 10;
const STREAM_LIMIT: usize = 100;
/// The windows of all streams fit in it, so a client that stops reading holds up no other.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (STREAM_LIMIT as u32 + 1);

/// How long calls may go without any response before their connection is probed.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// gRPC servers put up with this many pings between two responses.
const PROBE_LIMIT: u8 = 2;

#[derive(Default)]
pub(crate) struct GrpcPool {
    channels: RefCell<HashMap<PoolKey, Vec<Rc<Channel>>>>,
}

/// Each request in flight holds a reference. The connection closes when the last one is dropped.
pub(crate) struct Channel {
    sender: SendRequest<Bytes>,
    has_small_windows: bool,
    requests: Cell<u32>,
    opened: Instant,
    last_used: Cell<Instant>,
    /// When the oldest call was sent after which the backend has not responded at all.
    silent_since: Cell<Option<Instant>>,
    /// `None` while a probe is using it.
    pings: Cell<Option<PingPong>>,
    probes_since_response: Cell<u8>,
    state: Cell<State>,
    driver: AbortHandle,
    _descriptor: BudgetClaim,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Trusted,
    Probed,
    /// The connection takes no new calls. Those in flight go on, as the backend may only be busy.
    Retired,
}

/// Held while a call waits for its response. If the call times out or its client leaves while the
/// backend is silent, dropping this probes the connection.
pub(crate) struct ProbeOnDrop<'a>(pub &'a Rc<Channel>);

impl GrpcPool {
    /// Starts HTTP/2 on a new connection, and adds it to the pool. Small windows are for the
    /// calls of a client that has many at once.
    pub async fn open(
        &self,
        pool_key: PoolKey,
        transport: Transport,
        descriptor: BudgetClaim,
        has_small_windows: bool,
    ) -> Result<Rc<Channel>, h2::Error> {
        let (sender, mut connection) = h2::client::Builder::new()
            .initial_window_size(if has_small_windows {
                NARROW_STREAM_WINDOW
            } else {
                STREAM_WINDOW
            })
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(1)
            .max_header_list_size(64 << 10)
            .enable_push(false)
            .handshake(transport)
            .await?;
        let now = Instant::now();
        let channel = Rc::new(Channel {
            sender,
            has_small_windows,
            requests: Cell::new(0),
            opened: now,
            last_used: Cell::new(now),
            silent_since: Cell::new(None),
            pings: Cell::new(connection.ping_pong()),
            probes_since_response: Cell::new(0),
            state: Cell::new(State::Trusted),
            driver: spawn_local(connection).abort_handle(),
            _descriptor: descriptor,
        });
        self.channels.borrow_mut().entry(pool_key).or_default().push(channel.clone());
        Ok(channel)
    }

    pub fn expire(&self, idle_limit: Duration, lifetime: Duration) {
        self.channels.borrow_mut().retain(|_, channels| {
            channels.retain(|channel| {
                let is_idle = Rc::strong_count(channel) == 1
                    && channel.last_used.get().elapsed() >= idle_limit;
                channel.is_open() && !is_idle && channel.opened.elapsed() < lifetime
            });
            !channels.is_empty()
        });
    }

    /// An open connection with room for one more call.
    pub fn find(
        &self,
        pool_key: &PoolKey,
        request_limit: u32,
        has_small_windows: bool,
    ) -> Option<Rc<Channel>> {
        let mut channels = self.channels.borrow_mut();
        let channels = channels.get_mut(pool_key)?;
        channels.retain(|channel| channel.is_open() && channel.requests.get() < request_limit);
        let has_room = |channel: &&Rc<Channel>| {
            channel.has_small_windows == has_small_windows
                && Rc::strong_count(channel)
                    <= channel.sender.current_max_send_streams().min(STREAM_LIMIT)
        };
        let is_trusted = |channel: &&Rc<Channel>| {
            if channel.silent_since.get().is_some_and(|at| at.elapsed() >= SUSPICIOUS_SILENCE) {
                channel.probe();
            }
            channel.state.get() == State::Trusted
        };
        channels.iter().filter(has_room).find(is_trusted).cloned()
    }
}

impl Channel {
    pub fn open_stream(
        &self,
        request: Request<()>,
        is_end: bool,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), h2::Error> {
        self.requests.set(self.requests.get().saturating_add(1));
        let now = Instant::now();
        self.last_used.set(now);
        self.silent_since.set(self.silent_since.get().or(Some(now)));
        self.sender.clone().send_request(request, is_end)
    }

    pub fn note_response(&self) {
        self.silent_since.set(None);
        self.probes_since_response.set(0);
    }

    fn probe(self: &Rc<Self>) {
        if self.state.get() != State::Trusted {
            return;
        }
        let probes = self.probes_since_response.get();
        let Some(mut pings) = self.pings.take().filter(|_| probes < PROBE_LIMIT) else {
            return self.state.set(State::Retired);
        };
        self.probes_since_response.set(probes + 1);
        self.state.set(State::Probed);
        // A strong reference would count as a call.
        let channel = Rc::downgrade(self);
        spawn_local(async move {
            let pong = timeout(PROBE_TIMEOUT, pings.ping(Ping::opaque())).await;
            let Some(channel) = channel.upgrade() else { return };
            channel.state.set(if let Ok(Ok(_)) = pong { State::Trusted } else { State::Retired });
            channel.silent_since.set(None);
            channel.pings.set(Some(pings));
        });
    }

    fn is_open(&self) -> bool {
        let ready = self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        self.state.get() != State::Retired && !matches!(ready, Poll::Ready(Err(_)))
    }
}

impl Drop for Channel {
    /// An orderly close waits to send GOAWAY, which a silent peer might never accept.
    fn drop(&mut self) {
        if self.state.get() != State::Trusted {
            self.driver.abort();
        }
    }
}

impl Drop for ProbeOnDrop<'_> {
    fn drop(&mut self) {
        // When the worker stops, its tasks are dropped and no new one can be spawned.
        if self.0.silent_since.get().is_some() && tokio::runtime::Handle::try_current().is_ok() {
            self.0.probe();
        }
    }
}
