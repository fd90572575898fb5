//! Accepts connections, and gives each to the worker that has the fewest.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
    rc::Rc,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{
    server::Shared,
    worker::{Handover, Worker},
};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// When descriptors run out, connections wait in the backlog for this long at a time.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// For listeners, runtimes, watches and probes.
const OWN_DESCRIPTORS: u64 = 64;

pub(crate) struct Listener {
    pub socket: TcpListener,
    pub port: Port,
}

#[derive(Clone, Copy)]
pub(crate) struct Port {
    pub purpose: Purpose,
    pub number: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Http,
    Https,
    Tcp,
}

/// All of a new connection but its socket.
pub(crate) struct Accepted {
    pub peer: SocketAddr,
    pub port: Port,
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

/// Clients get three quarters of the descriptors. With all of them, none could reach a backend.
fn client_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let share = (limit.saturating_sub(OWN_DESCRIPTORS) / 4 * 3).max(limit / 4);
    usize::try_from(share).unwrap_or(usize::MAX)
}

/// Runs until the drain begins.
pub(crate) async fn accept(listener: Listener, worker: Rc<Worker>) {
    let shared = &worker.shared;
    let socket = match tokio::net::TcpListener::from_std(listener.socket) {
        Ok(socket) => socket,
        Err(error) => return tracing::error!("cannot wait for connections: {error}"),
    };
    let serve = async {
        shared.opened.cancelled().await;
        let (limit, mut warned) = (client_limit(), None::<Instant>);
        loop {
            let cause = if shared.open.len() >= limit {
                format!("the limit on open files leaves room for {limit}")
            } else {
                let accepted = socket.accept().await;
                match accepted.and_then(|(new, peer)| assign(new, peer, listener.port, &worker)) {
                    Ok(()) => continue,
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                    Err(error) => {
                        worker.pool.close_idle();
                        error.to_string()
                    }
                }
            };
            if warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                warned = Some(Instant::now());
                tracing::warn!("cannot accept connections for now: {cause}");
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    };
    shared.draining.run_until_cancelled(serve).await;
    // Closing the listener would reset connections that the kernel has already completed.
    let Ok(socket) = socket.into_std() else { return };
    while let Ok((socket, peer)) = socket.accept() {
        let socket = socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket));
        drop(socket.and_then(|socket| assign(socket, peer, listener.port, &worker)));
    }
}

fn assign(socket: TcpStream, peer: SocketAddr, port: Port, worker: &Rc<Worker>) -> io::Result<()> {
    let slot = Slot::take(&worker.shared);
    let chosen = slot.worker;
    let accepted = Accepted { peer, port, slot };
    match chosen == worker.index {
        true => worker.serve(socket, accepted),
        false => {
            worker.shared.workers[chosen].send(Handover::Connection(socket.into_std()?, accepted))
        }
    }
    Ok(())
}

impl Slot {
    fn take(shared: &Arc<Shared>) -> Self {
        let load = |worker: &usize| {
            let handle = &shared.workers[*worker];
            (handle.connections.load(Ordering::Relaxed), handle.accepted.load(Ordering::Relaxed))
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
