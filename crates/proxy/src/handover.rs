//! The messages that carry sockets from one thread to another: newly bound ports, and newly
//! accepted connections.

use std::{
    net::{SocketAddr, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use lodesman_route::ListenerId;
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

/// A message to a worker.
pub(crate) enum Handover {
    Connection(std::net::TcpStream, Accepted),
    UdpPort(OpenPort<UdpSocket>),
    /// File descriptors have run out, so the worker should close its idle backend connections.
    CloseIdle,
}

/// A bound socket on its way to the thread that serves it.
pub(crate) struct OpenPort<S> {
    pub socket: S,
    pub listener: ListenerId,
    /// The port that was bound. It differs from the listener's if that is 0.
    pub number: u16,
    /// Fires when the listener leaves the table.
    pub removed: CancellationToken,
    /// Keeps a drain waiting until the port's last connections have been accepted.
    pub open: TaskTrackerToken,
    pub bound: Arc<Bound>,
}

/// Lives as long as a port's socket. When it is dropped, the port can be bound again.
pub(crate) struct Bound {
    pub on_close: Arc<Notify>,
}

/// What is known about a connection when it is accepted.
pub(crate) struct Accepted {
    pub peer: SocketAddr,
    /// The listener that took the connection, and the port that it is bound to.
    pub listener: ListenerId,
    pub port: u16,
    pub permit: ConnectionPermit,
}

/// While this lives, its connection counts towards a worker's load, and a drain waits for it.
pub(crate) struct ConnectionPermit {
    /// A number that no other connection of this process has.
    pub serial: u64,
    connections: Arc<AtomicU64>,
    _open: TaskTrackerToken,
}

impl ConnectionPermit {
    /// `connections` is the worker's count of open connections.
    pub fn new(serial: u64, connections: Arc<AtomicU64>, open: TaskTrackerToken) -> Self {
        connections.fetch_add(1, Ordering::Relaxed);
        Self { serial, connections, _open: open }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        self.on_close.notify_one();
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.connections.fetch_sub(1, Ordering::Relaxed);
    }
}
