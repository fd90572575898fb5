//! Opens and closes ports, so that they match the listeners in the route table.
//!
//! The ports of `--http-port` and `--https-port` are bound at the start, before there is a table,
//! so that a port in use stops the start. From the first table on, all listeners are treated alike.
//! Closing a TCP port leaves the connections that it has accepted open.

use std::{
    io,
    net::{IpAddr, SocketAddr, TcpListener, UdpSocket},
    sync::{Arc, Weak, atomic::Ordering},
};

use foldhash::HashMap;
use lodesman_route::{Listener, ListenerId, ListenerProtocol};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc::UnboundedSender};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    handover::{Bound, Handover, OpenPort},
    shared::Shared,
    sockets,
};

/// The ports that are open, or that should be.
pub(crate) struct Listeners {
    address: Option<IpAddr>,
    /// Carries each bound TCP port to the thread that accepts connections.
    tcp_ports: UnboundedSender<OpenPort<TcpListener>>,
    ports: Mutex<Ports>,
    /// Fires when a socket has closed, since another listener may be waiting for its port.
    pub closed: Arc<Notify>,
}

#[derive(Default)]
struct Ports {
    /// `None` is a port that could not be bound.
    wanted: HashMap<ListenerId, Option<Port>>,
    /// The sockets of removed listeners, by port, until their threads have closed them.
    closing: Vec<(u16, Weak<Bound>)>,
}

/// Dropping it tells the thread that serves the port to close it.
struct Port {
    _closer: DropGuard,
    bound: Weak<Bound>,
}

enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
}

impl Listeners {
    pub fn new(address: Option<IpAddr>, tcp_ports: UnboundedSender<OpenPort<TcpListener>>) -> Self {
        Self { address, tcp_ports, ports: Mutex::default(), closed: Arc::default() }
    }

    /// Opens a port before the first table, and returns the address that it got.
    pub fn open_early(&self, listener: ListenerId, shared: &Shared) -> io::Result<SocketAddr> {
        let (port, address) = self.open(listener, shared)?;
        self.ports.lock().wanted.insert(listener, Some(port));
        Ok(address)
    }

    /// Opens and closes ports to match the current table, and retries those that were in use.
    pub fn follow_table(&self, shared: &Shared) {
        if shared.tables_served.load(Ordering::Acquire) == 0 {
            return;
        }
        let mut ports = self.ports.lock();
        let Ports { wanted: ports, closing } = &mut *ports;
        let table = shared.table.load();
        let removed = ports.extract_if(|&id, _| table.listener(id).is_none());
        closing.extend(removed.filter_map(|(id, port)| Some((id.port, port?.bound))));
        closing.retain(|(_, bound)| bound.strong_count() > 0);
        for listener in table.listeners().iter().filter(|_| !shared.is_draining()) {
            if matches!(ports.get(&listener.id), Some(Some(_)))
                || closing.iter().any(|(port, _)| *port == listener.id.port)
            {
                continue;
            }
            match self.open(listener.id, shared) {
                Ok((port, _)) => drop(ports.insert(listener.id, Some(port))),
                // Only the first failure is logged, as the port is tried again every second.
                Err(error) if ports.insert(listener.id, None).is_none() => {
                    let (port, purpose) = (listener.id.port, purpose(listener));
                    tracing::error!("cannot listen on port {port} for {purpose}: {error}");
                }
                Err(_) => {}
            }
        }
    }

    fn open(&self, listener: ListenerId, shared: &Shared) -> io::Result<(Port, SocketAddr)> {
        let (socket, address) = match listener.protocol {
            ListenerProtocol::Udp => {
                let socket = sockets::bind_udp(self.address, listener.port)?;
                let address = socket.local_addr()?;
                (Socket::Udp(socket), address)
            }
            _ => {
                let (socket, address) = sockets::bind(self.address, listener.port)?;
                (Socket::Tcp(socket), address)
            }
        };
        let (number, removed, open) =
            (address.port(), CancellationToken::new(), shared.open.token());
        let bound = Arc::new(Bound { on_close: self.closed.clone() });
        let port = Port { _closer: removed.clone().drop_guard(), bound: Arc::downgrade(&bound) };
        match socket {
            Socket::Tcp(socket) => {
                drop(self.tcp_ports.send(OpenPort {
                    socket,
                    listener,
                    number,
                    removed,
                    open,
                    bound,
                }));
            }
            // One worker serves every UDP port, so that a client's datagrams meet in one session.
            Socket::Udp(socket) => shared.workers.handle(0).send(Handover::UdpPort(OpenPort {
                socket,
                listener,
                number,
                removed,
                open,
                bound,
            })),
        }
        Ok((port, address))
    }
}

fn purpose(listener: &Listener) -> String {
    let own = listener.servers.iter().filter(|set| !set.is_shared);
    if let Some(server) = own.flat_map(|set| set.servers.values()).next() {
        return format!("the Gateway {}", server.gateway);
    }
    match (&listener.service, listener.id.protocol) {
        (Some(service), _) => service.backend.service.to_string(),
        (None, ListenerProtocol::Https) => "HTTPS".into(),
        (None, _) => "HTTP".into(),
    }
}
