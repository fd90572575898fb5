//! Relays datagrams. A client's address has a session, whose socket brings the replies back to it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    rc::Rc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use lodesman_objects::Protocol;
use lodesman_routing::Endpoint;
use tokio::{
    io::Interest,
    net::UdpSocket,
    sync::mpsc::{self, Receiver, Sender},
    task::spawn_local,
    time::sleep,
};

use crate::{telemetry::may_complain, upstream::addresses, worker::Worker};

const DATAGRAM_LIMIT: usize = 64 << 10;
/// For each port. A new session then ends those that have been quiet longest.
const SESSION_LIMIT: usize = 4096;
/// The datagrams that may wait for one session; more are dropped.
const QUEUE_LIMIT: usize = 256;
/// In a drain, how long a session waits for a reply: as long as a name server may take.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);

struct Session {
    worker: Rc<Worker>,
    listener: Rc<UdpSocket>,
    port: u16,
    client: SocketAddr,
    link: Option<(Endpoint, UdpSocket)>,
    /// The replies that are still to come.
    owed: u64,
}

pub(super) async fn serve(
    socket: std::net::UdpSocket,
    port: u16,
    worker: Rc<Worker>,
) -> io::Result<()> {
    let listener = Rc::new(UdpSocket::from_std(socket)?);
    let mut sessions: HashMap<SocketAddr, (Sender<Bytes>, Instant)> = HashMap::default();
    let mut space = vec![0; DATAGRAM_LIMIT];
    loop {
        let Ok((length, client)) = listener.recv_from(&mut space).await else { continue };
        if sessions.get(&client).is_none_or(|(queue, _)| queue.is_closed()) {
            if worker.shared.is_draining() {
                continue;
            }
            make_room(&mut sessions);
            let (queue, datagrams) = mpsc::channel(QUEUE_LIMIT);
            let (worker, listener) = (worker.clone(), listener.clone());
            spawn_local(
                Session { worker, listener, port, client, link: None, owed: 0 }.run(datagrams),
            );
            sessions.insert(client, (queue, Instant::now()));
        }
        if let Some((queue, last_heard)) = sessions.get_mut(&client) {
            *last_heard = Instant::now();
            drop(queue.try_send(Bytes::copy_from_slice(&space[..length])));
        }
    }
}

/// Frees an eighth at a time, so that a flood of new addresses does not pay a scan for each.
fn make_room(sessions: &mut HashMap<SocketAddr, (Sender<Bytes>, Instant)>) {
    if sessions.len() < SESSION_LIMIT {
        return;
    }
    sessions.retain(|_, (queue, _)| !queue.is_closed());
    let mut heard: Vec<_> = sessions.values().map(|(_, last_heard)| *last_heard).collect();
    if let Some(excess) = heard.len().checked_sub(SESSION_LIMIT / 8 * 7) {
        let (_, &mut oldest_kept, _) = heard.select_nth_unstable(excess);
        sessions.retain(|_, (_, last_heard)| *last_heard > oldest_kept);
    }
}

impl Session {
    async fn run(mut self, mut datagrams: Receiver<Bytes>) {
        let shared = self.worker.shared.clone();
        let _open = shared.open.token();
        loop {
            let settings = self.worker.with_table(|table| table.settings.streams);
            let is_draining = shared.is_draining();
            let step = tokio::select! {
                datagram = datagrams.recv() => {
                    let Some(datagram) = datagram else { return };
                    self.owed += u64::from(settings.responses);
                    self.send(&datagram).await
                }
                reply = self.reply() => {
                    self.owed = self.owed.saturating_sub(1);
                    match reply {
                        Ok(reply) => self.listener.send_to(&reply, self.client).await.map(drop),
                        Err(error) => Err(error),
                    }
                }
                () = sleep(if is_draining { DRAIN_PATIENCE } else { settings.idle_limit }) => return,
                () = shared.draining.cancelled(), if !is_draining => continue,
            };
            if let Err(error) = step {
                if may_complain() {
                    tracing::warn!("the UDP service on port {}: {error}", self.port);
                }
                (self.link, self.owed) = (None, 0);
            }
            if self.owed == 0 && datagrams.is_empty() {
                return;
            }
        }
    }

    /// A session keeps to its endpoint for as long as that is one of the Service's.
    async fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        let backend = self.worker.with_table(|table| {
            table.stream(Protocol::Udp, self.port).map(|service| service.backend.clone())
        });
        let backend = backend.ok_or(io::ErrorKind::NotConnected)?;
        let link = match self.link.take().filter(|(it, _)| backend.endpoints().contains(it)) {
            Some(link) => link,
            None => {
                let endpoint = backend.next_endpoint(|_| false);
                let endpoint = endpoint.ok_or_else(|| io::Error::other("no endpoint is ready"))?;
                let socket = connect(&self.worker, &endpoint).await?;
                (endpoint, socket)
            }
        };
        self.link.insert(link).1.send(datagram).await.map(drop)
    }

    /// Holds no buffer while it waits.
    async fn reply(&self) -> io::Result<Vec<u8>> {
        let Some((_, socket)) = &self.link else { return std::future::pending().await };
        loop {
            if socket.ready(Interest::READABLE | Interest::ERROR).await?.is_error() {
                return Err(socket
                    .take_error()?
                    .unwrap_or(io::ErrorKind::ConnectionRefused.into()));
            }
            let mut reply = Vec::with_capacity(DATAGRAM_LIMIT);
            match socket.try_recv_buf(&mut reply) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome.map(|_| reply),
            }
        }
    }
}

async fn connect(worker: &Worker, endpoint: &Endpoint) -> io::Result<UdpSocket> {
    let address = *addresses(worker, endpoint).await?.first().ok_or(io::ErrorKind::NotFound)?;
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(address).await?;
    Ok(socket)
}
