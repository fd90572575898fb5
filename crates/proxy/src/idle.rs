//! Holds one worker's HTTP/1 connections between requests. Most connections are idle most of the
//! time, so here they have no task, no timer and no buffer. `downstream` takes them up again.

use std::{
    cell::RefCell,
    sync::Arc,
    task::{Context, Wake, Waker},
    time::Instant,
};

use lodesman_route::Connection;
use slab::Slab;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::{handover::ConnectionPermit, pool::SignedIn, transport::Transport};

/// All that a connection has to remember from one request to the next.
pub(crate) struct IdleConnection {
    pub transport: Transport,
    pub connection: Connection,
    pub permit: ConnectionPermit,
    pub signed_in: SignedIn,
    pub requests: u32,
    /// When the last request ended.
    pub since: Instant,
}

pub(crate) struct IdleConnections {
    parked: RefCell<Slab<Box<IdleConnection>>>,
    woken: UnboundedSender<usize>,
}

/// Announces a connection's key when its socket becomes readable.
struct Announcer {
    key: usize,
    woken: UnboundedSender<usize>,
}

impl IdleConnection {
    pub fn new(transport: Transport, connection: Connection, permit: ConnectionPermit) -> Self {
        let (signed_in, since) = (SignedIn::default(), Instant::now());
        Self { transport, connection, permit, signed_in, requests: 0, since }
    }
}

impl IdleConnections {
    /// The receiver gets the key of each connection whose client has sent something or left. A key
    /// may have been reused by then, so its connection may turn out to have nothing to read.
    pub fn new() -> (Self, UnboundedReceiver<usize>) {
        let (woken, receiver) = unbounded_channel();
        (Self { parked: RefCell::default(), woken }, receiver)
    }

    /// The last read must have found nothing, since bytes that TLS has buffered would wake nobody.
    pub fn park(&self, connection: IdleConnection) {
        let mut parked = self.parked.borrow_mut();
        let key = parked.insert(Box::new(connection));
        let waker = Waker::from(Arc::new(Announcer { key, woken: self.woken.clone() }));
        let socket = parked[key].transport.socket();
        if socket.poll_read_ready(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
    }

    pub fn take(&self, key: usize) -> Option<IdleConnection> {
        self.parked.borrow_mut().try_remove(key).map(|connection| *connection)
    }

    /// Takes the connection with this key, if it has been idle since before `limit`.
    pub fn take_if_older(&self, key: usize, limit: Instant) -> Option<IdleConnection> {
        let is_older = self.parked.borrow().get(key)?.since <= limit;
        is_older.then(|| self.take(key))?
    }

    /// Every key is below this.
    pub fn key_limit(&self) -> usize {
        let mut parked = self.parked.borrow_mut();
        if parked.is_empty() {
            *parked = Slab::new();
        }
        parked.capacity()
    }
}

impl Wake for Announcer {
    fn wake(self: Arc<Self>) {
        // The receiver is gone only when the worker stops.
        _ = self.woken.send(self.key);
    }
}
