//! Opens and closes ports, so that they match the listeners in the route table.
//!
//! The ports of `--http-port` and `--https-port` are bound at the start, before there is a table,
//! so that a port in use stops the start. From the first table on, all listeners are treated alike.
//! Closing a TCP port leaves the connections that it has accepted open.

use std::{
    io,
    net::{IpAddr, SocketAddr, TcpListener, UdpSocket},
    sync::atomic::Ordering,
};

use foldhash::HashMap;
use lodesman_route::{Listener, ListenerId, ListenerProtocol};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    handover::{Handover, OpenPort},
    shared::Shared,
    sockets,
};

/// The ports that are open, or that should be.
pub(crate) struct Listeners {
    address: Option<IpAddr>,
    /// Carries each bound TCP port to the thread that accepts connections.
    tcp_ports: UnboundedSender<OpenPort<TcpListener>>,
    /// `None` is a port that could not be bound. Dropping a guard closes its port.
    ports: Mutex<HashMap<ListenerId, Option<DropGuard>>>,
}

enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
}

impl Listeners {
    pub fn new(address: Option<IpAddr>, tcp_ports: UnboundedSender<OpenPort<TcpListener>>) -> Self {
        Self { address, tcp_ports, ports: Mutex::default() }
    }

    /// Opens a port before the first table, and returns the address that it got.
    pub fn open_early(&self, listener: ListenerId, shared: &Shared) -> io::Result<SocketAddr> {
        let (guard, address) = self.open(listener, shared)?;
        self.ports.lock().insert(listener, Some(guard));
        Ok(address)
    }

    /// Opens and closes ports to match the current table, and retries those that were in use.
    pub fn follow_table(&self, shared: &Shared) {
        if shared.tables_served.load(Ordering::Acquire) == 0 {
            return;
        }
        let mut ports = self.ports.lock();
        let table = shared.table.load();
        ports.retain(|&id, _| table.listener(id).is_some());
        for listener in table.listeners().iter().filter(|_| !shared.is_draining()) {
            if matches!(ports.get(&listener.id), Some(Some(_))) {
                continue;
            }
            match self.open(listener.id, shared) {
                Ok((guard, _)) => drop(ports.insert(listener.id, Some(guard))),
                // Only the first failure is logged, as the port is tried again every second.
                Err(error) if ports.insert(listener.id, None).is_none() => {
                    let (port, purpose) = (listener.id.port, purpose(listener));
                    tracing::error!("cannot listen on port {port} for {purpose}: {error}");
                }
                Err(_) => {}
            }
        }
    }

    fn open(&self, listener: ListenerId, shared: &Shared) -> io::Result<(DropGuard, SocketAddr)> {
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
        let guard = removed.clone().drop_guard();
        match socket {
            Socket::Tcp(socket) => {
                drop(self.tcp_ports.send(OpenPort { socket, listener, number, removed, open }));
            }
            // One worker serves every UDP port, so that a client's datagrams meet in one session.
            Socket::Udp(socket) => shared.workers[0].send(Handover::UdpPort(OpenPort {
                socket,
                listener,
                number,
                removed,
                open,
            })),
        }
        Ok((guard, address))
    }
}

fn purpose(listener: &Listener) -> String {
    match (&listener.service, listener.id.protocol) {
        (Some(service), _) => service.backend.service.to_string(),
        (None, ListenerProtocol::Https) => "HTTPS".into(),
        (None, _) => "HTTP".into(),
    }
}
