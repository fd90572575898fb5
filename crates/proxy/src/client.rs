//! A client's connection, from the handshake to the close.

mod http1;
mod http2;
mod inflow;
mod io;
mod opening;
mod outflow;
mod streams;
mod tunnel;

use std::{
    cell::{Cell, OnceCell, RefCell},
    net::IpAddr,
    net::Shutdown,
    rc::Rc,
    time::{Duration, Instant},
};

use lodesman_routing::{Connection, ListenerProtocol};
use socket2::SockRef;
use tokio::{net::TcpStream, time::timeout};
pub(crate) use tunnel::{Tunnel, relay};

pub(crate) use self::{
    inflow::Inflow,
    outflow::{NARROW_READ, Outflow, Piece},
    streams::BodyPoll,
};
use self::{
    inflow::Uploads,
    io::Wire,
    opening::{Opened, open},
    outflow::Backlog,
};
use crate::{
    budgets::Claim, listen::Accepted, request::Pause, stream::Stream, streams::tcp,
    upstream::SignedIn, worker::Worker,
};

/// How long a client may take over its handshake, or over a request's head.
pub(crate) const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a client may take no more of a response.
const SEND_TIMEOUT: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 60 });
/// ingress-nginx sets no limit on a connection that is passed through; this one reaps dead ones.
const PASSTHROUGH_TIMEOUT: Duration = Duration::from_hours(24);
/// How often a connection with a request in flight looks at its deadlines.
const BUSY_TICK: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 5 });
/// In a drain, a connection this quiet is closed; a busier one is told so in its next response.
const QUIET: Duration = Duration::from_millis(500);
/// How long an HTTP/2 client has to take its last bytes and close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Shared by the connection's task, hyper and the requests on it.
pub(crate) struct Client {
    pub worker: Rc<Worker>,
    pub connection: Connection,
    pub serial: u64,
    /// HTTP/1.1 cannot carry another request until this one's body has been read.
    pub has_unread_body: Cell<bool>,
    /// It takes no further request, and the client is asked to connect anew.
    pub is_retired: Cell<bool>,
    /// Left by a request that was answered with 101.
    pub tunnel: Cell<Option<Box<Tunnel>>>,
    /// Left by a response's body for its HTTP/2 stream, to tell which side that waits for.
    pub last_body_poll: Cell<Option<BodyPoll>>,
    /// Left by a response for its HTTP/2 stream, to tell whether the client is taking any of it.
    pub new_outflow: Cell<Option<Rc<Outflow>>>,
    pub signed_in: SignedIn,
    pub pause: Pause,
    /// Most connections never need these two, so each is made on first use.
    backlog: OnceCell<Rc<Backlog>>,
    uploads: OnceCell<Rc<Uploads>>,
    resets_at_close: Cell<bool>,
    wire: RefCell<Wire>,
    requests: Cell<u32>,
    in_flight: Cell<u32>,
    idle_since: Cell<Instant>,
}

pub(crate) async fn serve(worker: Rc<Worker>, socket: TcpStream, accepted: Accepted) {
    let Accepted { peer, listener, port, slot } = accepted;
    let mut connection = Connection::new(peer, port, listener.protocol == ListenerProtocol::Https);
    connection.listener = listener;
    let (has_proxy_header, uses_http2) = worker.with_table(|table| {
        (table.settings.forwarding.uses_proxy_protocol, table.settings.tls.uses_http2)
    });
    let stream = match connection.is_secure || has_proxy_header {
        false => Stream::Plain(socket),
        true => {
            let opening = Box::pin(open(&worker, socket, &mut connection, has_proxy_header));
            match patiently(&worker, HEAD_TIMEOUT, opening).await {
                Some(Ok(Opened::Http(stream))) => stream,
                Some(Ok(Opened::PassedThrough(socket, backend, hello))) => {
                    let pass =
                        tcp::pass(&worker, socket, &backend, hello.into(), PASSTHROUGH_TIMEOUT);
                    return Box::pin(pass).await;
                }
                _ => return,
            }
        }
    };
    let client = Rc::new(Client {
        worker,
        connection,
        serial: slot.serial,
        is_retired: Cell::new(false),
        has_unread_body: Cell::new(false),
        tunnel: Cell::new(None),
        last_body_poll: Cell::new(None),
        signed_in: SignedIn::default(),
        new_outflow: Cell::new(None),
        pause: Pause::default(),
        backlog: OnceCell::new(),
        uploads: OnceCell::new(),
        resets_at_close: Cell::new(false),
        wire: RefCell::new(Wire::new(stream)),
        requests: Cell::new(0),
        in_flight: Cell::new(0),
        idle_since: Cell::new(Instant::now()),
    });
    if !client.wait_for_bytes(HEAD_TIMEOUT).await {
        return;
    }
    let is_http2 = client.wire.borrow().starts_http2(uses_http2);
    match is_http2 {
        true => {
            Box::pin(http2::serve(&client)).await;
            Box::pin(client.wait_for_close()).await;
        }
        false => http1::serve(&client).await,
    }
}

/// Waits up to `limit`, but only briefly once a drain has begun.
pub(crate) async fn patiently<T>(
    worker: &Worker,
    limit: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    let drained = async {
        worker.shared.draining.cancelled().await;
        tokio::time::sleep(QUIET).await;
    };
    tokio::select! {
        biased;
        output = timeout(limit, future) => output.ok(),
        () = drained => None,
    }
}

impl Client {
    pub fn request_started(&self) {
        self.requests.set(self.requests.get().saturating_add(1));
        self.in_flight.set(self.in_flight.get() + 1);
    }

    pub fn request_ended(&self, now: Instant) {
        self.in_flight.set(self.in_flight.get() - 1);
        self.idle_since.set(now);
        if let Ok(mut wire) = self.wire.try_borrow_mut() {
            wire.has_read = false;
        }
    }

    pub fn requests(&self) -> u32 {
        self.requests.get()
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.get() as usize
    }

    /// The most that a request may read from its backend at a time, if the connection is crowded.
    #[inline]
    pub fn read_limit(&self) -> Option<usize> {
        Backlog::read_limit(self.backlog.get().map(Rc::as_ref), self.in_flight())
    }

    pub fn outflow(&self, claim: Claim) -> Rc<Outflow> {
        Outflow::new(self.backlog.get_or_init(Rc::default).clone(), claim)
    }

    pub fn inflow(&self) -> Inflow {
        Inflow::new(self.uploads.get_or_init(Rc::default).clone())
    }

    /// Asked for only when a variable reads it, as it takes a system call.
    pub fn local_ip(&self) -> Option<IpAddr> {
        let address = self.wire.try_borrow().ok()?.stream.socket().local_addr().ok()?;
        Some(address.ip().to_canonical())
    }

    pub fn has_had(&self, requests: u32) -> bool {
        self.requests.get() >= requests || self.is_retired.get()
    }

    /// With a reset, a response that only the close ends cannot pass for whole, whoever cuts it off.
    pub fn reset_at_close(&self, resets: bool) {
        if self.resets_at_close.replace(resets) != resets {
            let linger = resets.then_some(Duration::ZERO);
            drop(SockRef::from(self.wire.borrow().stream.socket()).set_linger(linger));
        }
    }

    /// `false` when the client has left, or stays silent.
    async fn wait_for_bytes(&self, limit: Duration) -> bool {
        let arrival = std::future::poll_fn(|cx| self.wire.borrow_mut().poll_arrival(cx));
        patiently(&self.worker, limit, arrival).await == Some(true)
    }

    /// An HTTP/2 client grants windows as it reads. A closed socket would answer those with a reset,
    /// and drop what is left of the last response.
    async fn wait_for_close(&self) {
        drop(SockRef::from(self.wire.borrow().stream.socket()).shutdown(Shutdown::Write));
        let discard = async {
            while std::future::poll_fn(|cx| self.wire.borrow_mut().poll_arrival(cx)).await {
                self.wire.borrow_mut().unread.clear();
            }
        };
        let _elapsed = timeout(CLOSE_TIMEOUT, discard).await;
    }

    /// More than a head may be, so that a client gets the status for one that is too large.
    fn head_room(&self) -> usize {
        self.worker.with_table(|table| 2 * table.settings.head_limits.head)
    }

    fn keep_alive(&self) -> Duration {
        self.worker.with_table(|table| table.settings.keep_alive)
    }

    fn is_stalled(&self) -> bool {
        self.wire.borrow().blocked_since.is_some_and(|since| since.elapsed() >= SEND_TIMEOUT)
    }
}
