//! Relays the datagrams of a UDP service or route. Each client address gets a session with its own
//! socket to the backend, so that replies can be sent back to the right client.

mod socket;
mod target;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use lodesman_route::{Backend, Cause, Endpoint, ListenerId};
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::Interest,
    net::UdpSocket,
    sync::mpsc::{self, Receiver, Sender},
    task::{spawn_local, yield_now},
    time::sleep,
};

use self::{
    socket::{Flow, ServiceSocket},
    target::Target,
};
use super::record::Record;
use crate::{
    budgets::{self, BudgetClaim},
    handover::{Bound, OpenPort},
    upstream::{addresses, fault},
    worker::{QUIET, Worker},
};

const DATAGRAM_LIMIT: usize = 64 << 10;
/// The most sessions on one port. At the limit, a new session ends those that have been quiet
/// longest.
const SESSION_LIMIT: u64 = 16_384;
/// How many datagrams are taken in before the sessions get a turn. Taking one in is far quicker
/// than passing it on, and the kernel drops what does not fit in its buffer meanwhile.
const BATCH: usize = 1024;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// The datagrams that may wait for one session; more are dropped.
const QUEUE_LIMIT: usize = 256;
/// In a drain, how long a session waits for a reply: as long as a name server may take.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
/// The session of a Gateway's route lasts until it has been silent for this long, however many
/// replies it has had.
const ROUTE_IDLE_LIMIT: Duration = Duration::from_secs(60);
const NO_BACKEND: &str = "the port has no route, or no backend with a weight above 0";

struct Session {
    worker: Rc<Worker>,
    service_socket: Rc<ServiceSocket>,
    id: ListenerId,
    flow: Flow,
    target: Option<Target>,
    link: Option<BackendSocket>,
    /// Each target that the session has had gets a record of its own.
    record: Option<Box<Record>>,
    /// The replies that are still to come.
    owed: u64,
}

/// A session's socket, connected to one of the backend's endpoints.
struct BackendSocket {
    backend: Arc<Backend>,
    endpoint: Endpoint,
    socket: UdpSocket,
    _descriptor: BudgetClaim,
}

/// Why a datagram was not relayed.
struct Undelivered(Cause, io::Error);

impl Undelivered {
    fn because(cause: Cause) -> Self {
        Self(cause, io::Error::other(cause.meaning()))
    }
}

impl From<io::Error> for Undelivered {
    fn from(error: io::Error) -> Self {
        Self(Cause::BackendUnreachable, error)
    }
}

/// For each session, its queue of datagrams and the time when its client last sent one.
type Sessions = HashMap<Flow, (Sender<Bytes>, Instant)>;

/// Serves a UDP port until its listener leaves the table.
pub(crate) async fn serve(port: OpenPort<std::net::UdpSocket>, worker: Rc<Worker>) {
    let OpenPort { socket, listener, number, removed, open, bound } = port;
    // The port stays open during a drain for the sake of its sessions, which the drain waits for.
    drop(open);
    if let Some(Err(error)) =
        removed.run_until_cancelled(receive(socket, bound, listener, worker)).await
    {
        tracing::error!("cannot wait for datagrams on port {number}: {error}");
    }
}

async fn receive(
    socket: std::net::UdpSocket,
    bound: Arc<Bound>,
    id: ListenerId,
    worker: Rc<Worker>,
) -> io::Result<()> {
    let service_socket = Rc::new(ServiceSocket::new(socket, bound)?);
    let (mut sessions, limit) = (Sessions::default(), session_limit());
    let mut space = vec![0; DATAGRAM_LIMIT];
    loop {
        service_socket.readable().await?;
        for _ in 0..BATCH {
            let Ok((length, flow)) = service_socket.try_receive(&mut space) else { break };
            if sessions.get(&flow).is_none_or(|(queue, _)| queue.is_closed()) {
                if worker.shared.is_draining() {
                    continue;
                }
                make_room(&mut sessions, limit);
                let (queue, datagrams) = mpsc::channel(QUEUE_LIMIT);
                let (worker, service_socket) = (worker.clone(), service_socket.clone());
                let session = Session {
                    worker,
                    service_socket,
                    id,
                    flow,
                    target: None,
                    link: None,
                    record: None,
                    owed: 0,
                };
                spawn_local(session.run(datagrams));
                sessions.insert(flow, (queue, Instant::now()));
            }
            if let Some((queue, last_heard)) = sessions.get_mut(&flow) {
                *last_heard = Instant::now();
                drop(queue.try_send(Bytes::copy_from_slice(&space[..length])));
            }
        }
        yield_now().await;
    }
}

/// Each session holds a descriptor, and half of those are left for everything else.
fn session_limit() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    SESSION_LIMIT.min(descriptors / 2) as usize
}

/// Frees an eighth at a time, so that a flood of new addresses does not pay a scan for each.
fn make_room(sessions: &mut Sessions, limit: usize) {
    if sessions.len() < limit {
        return;
    }
    sessions.retain(|_, (queue, _)| !queue.is_closed());
    let mut heard: Vec<_> = sessions.values().map(|(_, last_heard)| *last_heard).collect();
    if let Some(excess) = heard.len().checked_sub((limit / 8 * 7).max(1)) {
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
            let idle_limit = match (is_draining, self.is_of_route()) {
                (true, true) if self.owed == 0 => QUIET,
                (true, _) => DRAIN_PATIENCE,
                (false, true) => ROUTE_IDLE_LIMIT,
                (false, false) => settings.idle_limit,
            };
            let sent = tokio::select! {
                datagram = datagrams.recv() => {
                    let Some(datagram) = datagram else { return };
                    let Some(target) = self.follow_table() else { return };
                    self.owed = match target {
                        Target::Service => self.owed + u64::from(settings.responses),
                        Target::Member { .. } => 1,
                    };
                    self.send(target, &datagram).await
                }
                reply = self.reply() => {
                    self.owed = self.owed.saturating_sub(1);
                    match reply {
                        Ok(_) if !self.has_target() => {
                            (self.target, self.link, self.record, self.owed) = (None, None, None, 0);
                            Ok(())
                        }
                        Ok(reply) => self.pass_back(&reply).await,
                        Err(error) => Err(error.into()),
                    }
                }
                () = sleep(idle_limit) => return,
                () = shared.draining.cancelled(), if !is_draining => continue,
            };
            if let Err(Undelivered(cause, error)) = sent {
                self.record().fail(cause, &error);
                if let Some((link, fault)) = self.link.as_ref().zip(fault(&error)) {
                    link.backend.rotation.set_aside(&link.endpoint, fault, Instant::now());
                }
                (self.link, self.owed) = (None, 0);
            }
            if self.owed == 0 && datagrams.is_empty() && !self.is_of_route() {
                return;
            }
        }
    }

    fn is_of_route(&self) -> bool {
        matches!(self.target, Some(Target::Member { .. }))
    }

    fn has_target(&self) -> bool {
        self.target.is_some_and(|it| self.worker.with_table(|table| it.holds(table, self.id)))
    }

    /// Starts afresh if the port no longer leads to the session's target, as when it has passed to
    /// another Gateway. `None` if the client is not served.
    fn follow_table(&mut self) -> Option<Target> {
        let is_blocked = self.worker.with_table(|table| {
            table.settings.blocks.addresses.contains(self.flow.client.ip().to_canonical())
                && table.listener(self.id).is_some_and(|it| it.servers.is_some())
        });
        if is_blocked {
            self.record().refuse(Cause::Denied);
            return None;
        }
        if !self.has_target() {
            let target =
                self.worker.with_table(|table| Target::choose(&self.worker, table, self.id));
            (self.target, self.link, self.record, self.owed) = (target, None, None, 0);
            let id = self.id;
            match self.worker.with_table(|table| target?.backend(table, id)) {
                Some((backend, _)) => self.record().lead_to(&backend),
                None => self.record().fail(Cause::InvalidRoute, &NO_BACKEND),
            }
        }
        self.target
    }

    fn record(&mut self) -> &mut Record {
        self.record.get_or_insert_with(|| {
            let source = self.worker.with_table(|table| {
                table.listener(self.id)?.servers.as_ref()?.stream()?.source.clone()
            });
            Record::new(&self.worker, "UDP", (self.flow.client, self.id.port), source)
        })
    }

    async fn pass_back(&mut self, reply: &[u8]) -> Result<(), Undelivered> {
        let sent = self.service_socket.send(reply, self.flow).await;
        sent.map_err(|error| Undelivered(Cause::Internal, error))?;
        self.record().reached();
        self.record().add_bytes(0, reply.len() as u64);
        Ok(())
    }

    /// A session keeps to its endpoint for as long as that is one of the Service's.
    async fn send(&mut self, target: Target, datagram: &[u8]) -> Result<(), Undelivered> {
        self.record().add_bytes(datagram.len() as u64, 0);
        let invalid = |reason: &str| Undelivered(Cause::InvalidRoute, io::Error::other(reason));
        let backend = match self.worker.with_table(|table| target.backend(table, self.id)) {
            Some((backend, None)) => backend,
            Some((_, Some(fault))) => return Err(invalid(&fault)),
            None => return Err(invalid(NO_BACKEND)),
        };
        let endpoints = addresses(&self.worker, &backend, LOOKUP_TIMEOUT).await?;
        let link = match self.link.take().filter(|link| endpoints.contains(&link.endpoint)) {
            Some(link) => link,
            None => {
                let next = backend.rotation.next(&endpoints, |_| false, Instant::now);
                let (endpoint, _) = next.ok_or_else(|| Undelivered::because(Cause::NoEndpoints))?;
                self.record().try_endpoint(&endpoint);
                let mut claim = self.worker.shared.budgets.claim(Some(&backend));
                (claim.resize(budgets::Resource::Descriptors, 1))
                    .map_err(|_| Undelivered::because(Cause::Overloaded))?;
                BackendSocket {
                    socket: connect(&endpoint).await?,
                    backend,
                    endpoint,
                    _descriptor: claim,
                }
            }
        };
        self.link.insert(link).socket.send(datagram).await?;
        Ok(())
    }

    /// Waits for a reply from the backend. The buffer is allocated only once one has arrived.
    async fn reply(&self) -> io::Result<Vec<u8>> {
        let Some(BackendSocket { backend, endpoint, socket, .. }) = &self.link else {
            return std::future::pending().await;
        };
        loop {
            if socket.ready(Interest::READABLE | Interest::ERROR).await?.is_error() {
                return Err(socket
                    .take_error()?
                    .unwrap_or(io::ErrorKind::ConnectionRefused.into()));
            }
            let mut reply = Vec::with_capacity(DATAGRAM_LIMIT);
            match socket.try_recv_buf(&mut reply) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
                Ok(_) => {
                    backend.rotation.note_success(endpoint, Instant::now);
                    return Ok(reply);
                }
            }
        }
    }
}

async fn connect(endpoint: &Endpoint) -> io::Result<UdpSocket> {
    let Endpoint::Address(address) = endpoint else { return Err(io::ErrorKind::NotFound.into()) };
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(address).await?;
    Ok(socket)
}
