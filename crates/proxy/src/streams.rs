//! The ports of TCP and UDP services, which come and go with the route table.

pub(crate) mod tcp;
mod udp;

use std::{
    io,
    net::{IpAddr, TcpListener, UdpSocket},
    rc::Rc,
};

use foldhash::HashMap;
use lodesman_objects::Protocol;
use parking_lot::Mutex;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::task_tracker::TaskTrackerToken,
};

use crate::{
    listen::{self, Listener, Port, Purpose},
    server::Shared,
    worker::{Handover, Worker},
};

pub(crate) struct StreamPorts {
    address: Option<IpAddr>,
    /// `None` is a port that could not be bound. Dropping a guard closes its port.
    ports: Mutex<HashMap<(Protocol, u16), Option<DropGuard>>>,
}

/// A port on its way to the worker that listens on it.
pub(crate) struct Bound {
    socket: Socket,
    number: u16,
    removed: CancellationToken,
    open: TaskTrackerToken,
}

enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
}

impl StreamPorts {
    pub fn new(address: Option<IpAddr>) -> Self {
        Self { address, ports: Mutex::default() }
    }

    /// Opens and closes ports to match the table, and tries again those that were taken.
    pub fn follow(&self, shared: &Shared) {
        let mut ports = self.ports.lock();
        let table = shared.table.load();
        ports.retain(|&(protocol, number), _| table.stream(protocol, number).is_some());
        for service in table.streams.iter().filter(|_| !shared.is_draining()) {
            let port @ (protocol, number) = (service.protocol, service.port);
            if matches!(ports.get(&port), Some(Some(_))) {
                continue;
            }
            match self.bind(protocol, number) {
                Ok(socket) => {
                    let (removed, open) = (CancellationToken::new(), shared.open.token());
                    ports.insert(port, Some(removed.clone().drop_guard()));
                    shared.workers[0].send(Handover::Port(Bound { socket, number, removed, open }));
                }
                Err(error) if ports.insert(port, None).is_none() => {
                    let service = &service.backend.service;
                    tracing::error!("cannot listen on port {number} for {service}: {error}");
                }
                Err(_) => {}
            }
        }
    }

    fn bind(&self, protocol: Protocol, number: u16) -> io::Result<Socket> {
        Ok(match protocol {
            Protocol::Udp => Socket::Udp(listen::bind_udp(self.address, number)?),
            _ => Socket::Tcp(listen::bind(self.address, number)?.0),
        })
    }
}

impl Bound {
    pub async fn listen(self, worker: Rc<Worker>) {
        let Self { socket, number, removed, open } = self;
        match socket {
            Socket::Tcp(socket) => {
                let port = Port { purpose: Purpose::Tcp, number };
                drop(worker.shared.listeners.send(Listener { socket, port, removed, open }));
            }
            Socket::Udp(socket) => {
                // It carries on for its sessions, which hold the drain open themselves.
                drop(open);
                if let Some(Err(error)) =
                    removed.run_until_cancelled(udp::serve(socket, number, worker)).await
                {
                    tracing::error!("cannot wait for datagrams on port {number}: {error}");
                }
            }
        }
    }
}
