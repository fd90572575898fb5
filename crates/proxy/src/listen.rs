//! Accepts connections, and gives each to the worker that has the fewest.
//!
//! With several workers this runs on a thread of its own, so that a busy one delays no other's
//! connections. A lone worker accepts for itself, which saves waking a second thread.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
    rc::Rc,
    sync::{Arc, atomic::Ordering},
};

use lodesman_routing::ListenerId;
use lodesman_serving::Gate;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tokio::{
    net::TcpStream,
    runtime,
    sync::mpsc::UnboundedReceiver,
    task::{LocalSet, spawn_local},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{
    listeners::OpenPort,
    server::Shared,
    worker::{Handover, Worker},
};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Deals out the connections of one port.
struct Dispatcher {
    shared: Arc<Shared>,
    listener: ListenerId,
    port: u16,
    /// The only worker, if this is its thread.
    local: Option<Rc<Worker>>,
}

/// All of a new connection but its socket.
pub(crate) struct Accepted {
    pub peer: SocketAddr,
    /// The listener that took the connection, and the port that it is bound to.
    pub listener: ListenerId,
    pub port: u16,
    pub slot: Slot,
}

/// Counts a connection against its worker, and holds a drain open, until it is dropped.
pub(crate) struct Slot {
    shared: Arc<Shared>,
    /// No two connections of this process have the same.
    pub serial: u64,
    worker: usize,
    _open: TaskTrackerToken,
}

/// A listener that does not block. Without an address it takes all, IPv4 and IPv6.
pub fn bind(address: Option<IpAddr>, port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = bound(address, port, Type::STREAM)?;
    // Accepted sockets inherit this, which saves a system call for each.
    socket.set_tcp_nodelay(true)?;
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from(socket);
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

pub(crate) fn bind_udp(address: Option<IpAddr>, port: u16) -> io::Result<UdpSocket> {
    Ok(bound(address, port, Type::DGRAM)?.into())
}

fn bound(address: Option<IpAddr>, port: u16, kind: Type) -> io::Result<Socket> {
    let Some(address) = address else {
        return bound(Some(Ipv6Addr::UNSPECIFIED.into()), port, kind).or_else(|error| match error
            .kind()
        {
            io::ErrorKind::AddrInUse => Err(error),
            _ => bound(Some(Ipv4Addr::UNSPECIFIED.into()), port, kind),
        });
    };
    let address = SocketAddr::new(address, port);
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // For UDP this would let two programs share the port.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

pub(crate) fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Accepts for the workers on a thread of its own.
pub(crate) fn spawn(
    listeners: UnboundedReceiver<OpenPort<TcpListener>>,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let run = move || LocalSet::new().block_on(&runtime, serve(listeners, shared, None));
    std::thread::Builder::new().name("accept".into()).spawn(run).map(drop)
}

/// Accepts on each listener that arrives, until the proxy stops.
pub(crate) async fn serve(
    mut listeners: UnboundedReceiver<OpenPort<TcpListener>>,
    shared: Arc<Shared>,
    local: Option<Rc<Worker>>,
) {
    while let Some(Some(listener)) = shared.stopped.run_until_cancelled(listeners.recv()).await {
        let OpenPort { socket, listener, number: port, removed, open } = listener;
        let dispatcher =
            Dispatcher { shared: shared.clone(), listener, port, local: local.clone() };
        spawn_local(async move {
            removed.run_until_cancelled(dispatcher.run(socket)).await;
            drop(open);
        });
    }
}

impl Dispatcher {
    /// Runs until the drain begins.
    async fn run(mut self, socket: TcpListener) {
        let shared = self.shared.clone();
        let socket = match tokio::net::TcpListener::from_std(socket) {
            Ok(socket) => socket,
            Err(error) => return tracing::error!("cannot wait for connections: {error}"),
        };
        let serve = async {
            shared.opened.cancelled().await;
            lodesman_serving::accept(&socket, &mut self).await
        };
        shared.draining.run_until_cancelled(serve).await;
        // Closing the listener would reset connections that the kernel has already completed.
        let Ok(socket) = socket.into_std() else { return };
        while let Ok((socket, peer)) = socket.accept() {
            if let Ok(socket) =
                socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket))
            {
                self.admit(socket, peer);
            }
        }
    }
}

impl Gate for Dispatcher {
    fn check_room(&self) -> Result<(), String> {
        self.shared.budgets.check_room_for_client()
    }

    fn make_room(&mut self) {
        self.shared.workers.iter().for_each(|worker| worker.send(Handover::CloseIdle));
    }

    fn admit(&mut self, socket: TcpStream, peer: SocketAddr) {
        let slot = Slot::take(&self.shared);
        let chosen = &self.shared.workers[slot.worker];
        let accepted = Accepted { peer, listener: self.listener, port: self.port, slot };
        if let Some(worker) = &self.local {
            worker.serve(socket, accepted);
        } else if let Ok(socket) = socket.into_std() {
            chosen.send(Handover::Connection(socket, accepted));
        }
    }
}

impl Slot {
    fn take(shared: &Arc<Shared>) -> Self {
        let load = |worker: &usize| {
            let handle = &shared.workers[*worker];
            let counts = [&handle.connections, &handle.accepted];
            (handle.is_stuck(), counts.map(|count| count.load(Ordering::Relaxed)))
        };
        let worker = (0..shared.workers.len()).min_by_key(load).unwrap_or(0);
        shared.workers[worker].connections.fetch_add(1, Ordering::Relaxed);
        let earlier = shared.workers[worker].accepted.fetch_add(1, Ordering::Relaxed);
        let serial = earlier * shared.workers.len() as u64 + worker as u64 + 1;
        Self { shared: shared.clone(), serial, worker, _open: shared.open.token() }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.shared.workers[self.worker].connections.fetch_sub(1, Ordering::Relaxed);
    }
}
