//! One thread that serves connections, and the state that it shares with no other.

use std::{
    cell::RefCell,
    io,
    rc::Rc,
    sync::{Arc, atomic::AtomicU64},
    thread::Thread,
    time::{Duration, Instant},
};

use arc_swap::{ArcSwap, Cache};
use lodesman_routing::{Dealer, ListenerProtocol, RouteTable};
use parking_lot::Mutex;
use rand::{Rng, rngs::StdRng};
use tokio::{net::TcpStream, runtime, sync::mpsc, task::spawn_local};

use crate::{
    client,
    listen::{self, Accepted},
    listeners::OpenPort,
    panics,
    server::Shared,
    streams,
    telemetry::{LogBuffer, SeriesSet},
    upstream::{GrpcPool, Pool},
};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// A worker that leaves a connection waiting for this long gets no more while others can take them.
const STUCK_AFTER: Duration = Duration::from_millis(50);

pub(crate) enum Handover {
    Connection(std::net::TcpStream, Accepted),
    UdpPort(OpenPort<std::net::UdpSocket>),
    /// Descriptors have run out, so idle connections to backends must go.
    CloseIdle,
}

/// What other threads see of a worker. The locks are taken by it and by one reader, now and then.
#[repr(align(128))]
pub(crate) struct WorkerHandle {
    inbox: mpsc::UnboundedSender<Handover>,
    /// When the oldest handover was sent that the worker has not reacted to.
    waiting_since: Mutex<Option<Instant>>,
    pub connections: AtomicU64,
    pub accepted: AtomicU64,
    pub series: Mutex<SeriesSet>,
    pub log: Mutex<LogBuffer>,
}

pub(crate) struct Worker {
    pub index: usize,
    pub shared: Arc<Shared>,
    pub dealer: RefCell<Dealer>,
    pub pool: Pool,
    pub grpc_pool: GrpcPool,
    pub log_writer: Thread,
    table: RefCell<Cache<Arc<ArcSwap<RouteTable>>, Arc<RouteTable>>>,
    rng: RefCell<StdRng>,
}

/// A worker that is given `listeners` accepts for itself.
pub(crate) fn spawn(
    index: usize,
    shared: Arc<Shared>,
    mut inbox: mpsc::UnboundedReceiver<Handover>,
    listeners: Option<mpsc::UnboundedReceiver<OpenPort<std::net::TcpListener>>>,
    log_writer: Thread,
) -> io::Result<()> {
    let runtime =
        runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build()?;
    let serve = async move |worker: Rc<Worker>| {
        if let Some(listeners) = listeners {
            spawn_local(listen::serve(listeners, worker.shared.clone(), Some(worker.clone())));
        }
        let mut ticks = tokio::time::interval(TIDY_INTERVAL);
        loop {
            tokio::select! {
                Some(handover) = inbox.recv() => worker.take(handover),
                // Were this loop to end, the worker would still be dealt connections.
                _ = ticks.tick() => panics::contain(|| worker.tidy()).unwrap_or_default(),
                () = worker.shared.stopped.cancelled() => return,
            }
        }
    };
    std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
        let worker = Rc::new(Worker::new(index, shared, log_writer));
        tokio::task::LocalSet::new().block_on(&runtime, async { spawn_local(serve(worker)).await })
    })?;
    Ok(())
}

impl WorkerHandle {
    pub fn new(inbox: mpsc::UnboundedSender<Handover>) -> Self {
        Self {
            inbox,
            waiting_since: Mutex::default(),
            connections: AtomicU64::new(0),
            accepted: AtomicU64::new(0),
            series: Mutex::default(),
            log: Mutex::default(),
        }
    }

    /// A worker that has stopped drops the connection.
    pub fn send(&self, handover: Handover) {
        self.waiting_since.lock().get_or_insert_with(Instant::now);
        drop(self.inbox.send(handover));
    }

    pub fn is_stuck(&self) -> bool {
        self.waiting_since.lock().is_some_and(|since| since.elapsed() >= STUCK_AFTER)
    }
}

impl Worker {
    fn new(index: usize, shared: Arc<Shared>, log_writer: Thread) -> Self {
        let mut rng: StdRng = rand::make_rng();
        Self {
            index,
            dealer: RefCell::new(Dealer::new(rng.next_u64())),
            pool: Pool::default(),
            grpc_pool: GrpcPool::default(),
            log_writer,
            table: RefCell::new(Cache::new(shared.table.clone())),
            rng: RefCell::new(rng),
            shared,
        }
    }

    pub fn serve(self: &Rc<Self>, socket: TcpStream, accepted: Accepted) {
        match accepted.listener.protocol {
            ListenerProtocol::Tcp => {
                spawn_local(streams::tcp::serve(self.clone(), socket, accepted))
            }
            _ => spawn_local(client::serve(self.clone(), socket, accepted)),
        };
    }

    /// Lends the current table. Nothing holds one across an await, so old ones are freed at once.
    pub fn with_table<T>(&self, read: impl FnOnce(&RouteTable) -> T) -> T {
        read(self.table.borrow_mut().load())
    }

    pub fn handle(&self) -> &WorkerHandle {
        &self.shared.workers[self.index]
    }

    pub fn new_request_id(&self) -> [u8; 32] {
        let mut random = [0; 16];
        self.rng.borrow_mut().fill_bytes(&mut random);
        // Without a table or interleaving, this is a few vector instructions.
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut id = [0; 32];
        for (at, byte) in random.into_iter().enumerate() {
            (id[at], id[at + 16]) = (digit(byte & 15), digit(byte >> 4));
        }
        id
    }

    fn take(self: &Rc<Self>, handover: Handover) {
        *self.handle().waiting_since.lock() = None;
        match handover {
            Handover::CloseIdle => self.pool.close_idle(),
            Handover::Connection(socket, accepted) => {
                if let Ok(socket) = TcpStream::from_std(socket) {
                    self.serve(socket, accepted);
                }
            }
            Handover::UdpPort(port) => drop(spawn_local(streams::udp::serve(port, self.clone()))),
        }
    }

    fn tidy(&self) {
        self.with_table(|table| {
            self.pool.expire(table.settings.upstream_keepalive_timeout);
            self.grpc_pool.expire(table.settings.upstream_keepalive_timeout);
            self.handle().series.lock().tidy(table);
        });
        if self.index == 0 {
            self.shared.resolver.expire();
            self.shared.listeners.follow_table(&self.shared);
        }
    }
}
