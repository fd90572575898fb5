//! The state of one client's HTTP connection. `downstream` drives the connection, and every request
//! on it holds a reference to this state.

mod cooldown;
mod incoming;
mod send_queue;
mod socket;
mod uploads;

use std::{
    cell::{Cell, OnceCell, RefCell},
    net::{IpAddr, Shutdown},
    rc::Rc,
    task::Waker,
    time::{Duration, Instant},
};

use lodesman_route::Connection;
use socket2::SockRef;
use tokio::time::timeout;

use self::{cooldown::Cooldown, send_queue::SendQueues, uploads::Uploads};
pub(crate) use self::{
    incoming::Incoming,
    send_queue::{BodyChunk, SMALL_READ, SendQueue},
    socket::{ClientIo, ClientSocket},
    uploads::UploadShare,
};
use crate::{
    budgets::BudgetClaim, handover::ConnectionPermit, idle::IdleConnection, pool::SignedIn,
    worker::Worker,
};

/// How long an HTTP/2 client has to take its last bytes and close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
const LEAST_HEAD_ROOM: usize = 64 << 10;

/// One client's connection. The connection's task and the requests share it on one thread.
pub(crate) struct Client {
    pub worker: Rc<Worker>,
    pub connection: Connection,
    pub permit: ConnectionPermit,
    /// HTTP/1.1 cannot carry another request until this one's body has been read.
    pub has_unread_body: Cell<bool>,
    /// The connection's task, while another task may be reading that body.
    body_watcher: Cell<Option<Waker>>,
    /// The connection takes no further requests, and the client is told to open a new one.
    pub is_retired: Cell<bool>,
    pub signed_in: SignedIn,
    pub cooldown: Cooldown,
    /// Most connections never need these two, so each is made on first use.
    send_queues: OnceCell<Rc<SendQueues>>,
    uploads: OnceCell<Rc<Uploads>>,
    resets_at_close: Cell<bool>,
    pub socket: RefCell<ClientSocket>,
    requests: Cell<u32>,
    in_flight: Cell<u32>,
    /// When the last request ended.
    pub idle_since: Cell<Instant>,
}

impl Client {
    /// Takes up a connection that is new, or that has been idle.
    pub fn new(worker: Rc<Worker>, idle: IdleConnection) -> Rc<Self> {
        let IdleConnection { transport, connection, permit, signed_in, requests, since } = idle;
        Rc::new(Self {
            worker,
            connection,
            permit,
            is_retired: Cell::new(false),
            has_unread_body: Cell::new(false),
            body_watcher: Cell::new(None),
            signed_in,
            cooldown: Cooldown::default(),
            send_queues: OnceCell::new(),
            uploads: OnceCell::new(),
            resets_at_close: Cell::new(false),
            socket: RefCell::new(ClientSocket::new(transport)),
            requests: Cell::new(requests),
            in_flight: Cell::new(0),
            idle_since: Cell::new(since),
        })
    }

    /// Hands the connection to its worker until the client sends more. Nothing may be unread.
    pub fn park(self) {
        self.worker.idle.park(IdleConnection {
            transport: self.socket.into_inner().transport,
            connection: self.connection,
            permit: self.permit,
            signed_in: self.signed_in,
            requests: self.requests.get(),
            since: self.idle_since.get(),
        });
    }

    pub fn request_started(&self) {
        self.requests.set(self.requests.get().saturating_add(1));
        self.in_flight.set(self.in_flight.get() + 1);
    }

    pub fn request_ended(&self, now: Instant) {
        self.in_flight.set(self.in_flight.get() - 1);
        self.idle_since.set(now);
        if let Ok(mut socket) = self.socket.try_borrow_mut() {
            socket.has_read = false;
        }
    }

    pub fn wake_at_end_of_body(&self, waker: &Waker) {
        self.body_watcher.set(Some(waker.clone()));
    }

    /// Notes that a request's body has been read. The connection's task then watches the socket
    /// again, to notice if the client leaves.
    pub fn body_ended(&self) {
        self.has_unread_body.set(false);
        self.body_watcher.take().into_iter().for_each(Waker::wake);
    }

    /// Whether the next request should have begun by now.
    pub fn is_overdue(&self) -> bool {
        self.idle_since.get().elapsed() >= self.idle_limit()
    }

    /// How long the connection may go without a request.
    pub fn idle_limit(&self) -> Duration {
        if self.requests.get() == 0 { self.head_timeout() } else { self.keep_alive() }
    }

    pub fn head_timeout(&self) -> Duration {
        self.worker.with_table(|table| table.settings.client_header_timeout)
    }

    pub fn requests(&self) -> u32 {
        self.requests.get()
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.get() as usize
    }

    /// The most that a request may read from its backend at a time. There is a limit only if the
    /// connection has many streams or much unsent data.
    #[inline]
    pub fn read_limit(&self) -> Option<usize> {
        SendQueues::read_limit(self.send_queues.get().map(Rc::as_ref), self.in_flight())
    }

    pub fn send_queue(&self, claim: BudgetClaim) -> Rc<SendQueue> {
        SendQueue::new(self.send_queues.get_or_init(Rc::default).clone(), claim)
    }

    pub fn upload_share(&self) -> UploadShare {
        UploadShare::new(self.uploads.get_or_init(Rc::default).clone())
    }

    /// Our own address on this connection. It takes a system call, so it is fetched only on demand.
    pub fn local_ip(&self) -> Option<IpAddr> {
        let address = self.socket.try_borrow().ok()?.transport.socket().local_addr().ok()?;
        Some(address.ip().to_canonical())
    }

    /// Whether the connection is retired, or has reached the limit of `requests`.
    pub fn is_used_up(&self, requests: u32) -> bool {
        self.requests.get() >= requests || self.is_retired.get()
    }

    /// Makes the socket close with a TCP reset. A response without a length ends when the
    /// connection closes, so only a reset can tell the client that it was cut short.
    pub fn reset_at_close(&self, resets: bool) {
        if self.resets_at_close.replace(resets) != resets {
            let linger = resets.then_some(Duration::ZERO);
            drop(SockRef::from(self.socket.borrow().transport.socket()).set_linger(linger));
        }
    }

    /// Waits for the client to send something. Returns `false` if it closes or `limit` passes
    /// first.
    pub async fn wait_for_bytes(&self, limit: Duration) -> bool {
        let arrival = std::future::poll_fn(|cx| self.socket.borrow_mut().poll_arrival(cx));
        self.worker.timeout_or_drain(limit, arrival).await == Some(true)
    }

    /// Waits for an HTTP/2 client to close first. It sends window updates as it reads, and a closed
    /// socket would answer those with a reset that discards the rest of the last response.
    pub async fn wait_for_close(&self) {
        drop(SockRef::from(self.socket.borrow().transport.socket()).shutdown(Shutdown::Write));
        let discard = async {
            while std::future::poll_fn(|cx| self.socket.borrow_mut().poll_arrival(cx)).await {
                self.socket.borrow_mut().unread.clear();
            }
        };
        let _elapsed = timeout(CLOSE_TIMEOUT, discard).await;
    }

    /// How much of a request's head is read. It is above the configured limit, so that a head
    /// which is a little too large is still read whole, and logged with its host.
    pub fn head_room(&self) -> usize {
        self.worker.with_table(|table| (2 * table.settings.head_limits.head()).max(LEAST_HEAD_ROOM))
    }

    pub fn keep_alive(&self) -> Duration {
        self.worker.with_table(|table| table.settings.keep_alive)
    }

    /// Whether the client has read part of a long response since the last call.
    pub fn take_send_progress(&self) -> bool {
        self.send_queues.get().is_some_and(|send_queues| send_queues.has_moved.take())
    }

    /// Whether the socket has been full for longer than the send timeout.
    pub fn is_stalled(&self) -> bool {
        let limit = self.worker.shared.send_timeout.limit;
        self.socket.borrow().blocked_since.is_some_and(|since| since.elapsed() >= limit)
    }
}
