//! The state that all of the proxy's threads can see: the route table, the budgets, the phase of
//! the shutdown, and a handle on each worker.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use lodesman_route::{Authorities, RouteTable};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    budgets::Budgets,
    config::{Identity, SendTimeout},
    dns::Resolver,
    handover::Handover,
    rate_limits::Counters,
    telemetry::{LogBuffer, MetricsConfig, RunMonitor, SeriesSet, room::Room},
    tls::Tls,
    traces::Traces,
};

/// A worker that leaves a connection waiting for this long gets no more while others can take them.
const STUCK_AFTER: Duration = Duration::from_millis(50);

/// There is one of these for the whole proxy.
pub(crate) struct Shared {
    pub table: Arc<ArcSwap<RouteTable>>,
    pub tables_served: AtomicU64,
    /// When the current table took effect, in seconds since the Unix epoch.
    pub table_time: AtomicU64,
    /// A random id, by which `lodesman release` notices that a restart has reset the counts.
    pub process: u64,
    pub started: Instant,
    pub identity: Identity,
    pub disable_request_metrics: bool,
    pub metrics: MetricsConfig,
    /// Only scrapes take this lock.
    pub room: Mutex<Room>,
    /// The name of the leader election's Lease, and whether this replica holds it.
    pub leadership: Mutex<Option<(String, bool)>>,
    pub run_monitor: RunMonitor,
    pub tls: Tls,
    pub traces: Arc<Traces>,
    pub authorities: Authorities,
    pub resolver: Resolver,
    pub send_timeout: SendTimeout,
    pub limits: Counters,
    pub budgets: Arc<Budgets>,
    pub workers: Workers,
    /// Set when the shutdown begins. The probes then fail, but requests are still served.
    pub is_leaving: AtomicBool,
    /// Fires when the first table arrives. Until then, connections wait in the kernel's backlog.
    pub opened: CancellationToken,
    /// Fires when the proxy stops accepting and begins to wait for open connections.
    pub draining: CancellationToken,
    /// Mirrors `draining`, so that requests can read it without taking the token's lock.
    pub is_draining: AtomicBool,
    /// Fires when the drain is over, and ends all threads.
    pub stopped: CancellationToken,
    /// Tracks every listener and client connection. The drain waits until none is left.
    pub open: TaskTracker,
}

/// A handle for each worker that the proxy may ever have. It dereferences to those that have started.
pub(crate) struct Workers {
    all: Box<[WorkerHandle]>,
    started: AtomicUsize,
    /// How many of those take new connections. The others only serve the ones that they have.
    active: AtomicUsize,
}

/// The part of a worker that other threads can see. Its locks are seldom contended, since only the
/// worker and an occasional reader take them. The alignment keeps workers off each other's cache
/// lines.
#[repr(align(128))]
pub(crate) struct WorkerHandle {
    inbox: mpsc::UnboundedSender<Handover>,
    /// When the oldest handover that the worker has not yet taken was sent.
    waiting_since: Mutex<Option<Instant>>,
    pub connections: Arc<AtomicU64>,
    pub accepted: AtomicU64,
    pub series: Mutex<SeriesSet>,
    pub log: Mutex<LogBuffer>,
}

impl Shared {
    pub fn is_ready(&self) -> bool {
        self.opened.is_cancelled() && !self.is_leaving()
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }
}

impl Workers {
    pub fn new(all: Box<[WorkerHandle]>) -> Self {
        Self { all, started: AtomicUsize::new(0), active: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn handle(&self, index: usize) -> &WorkerHandle {
        &self.all[index]
    }

    pub fn capacity(&self) -> usize {
        self.all.len()
    }

    pub fn note_started(&self) {
        self.started.fetch_add(1, Ordering::Release);
    }

    pub fn active(&self) -> usize {
        self.active.load(Ordering::Acquire)
    }

    pub fn set_active(&self, count: usize) {
        self.active.store(count.min(self.len()), Ordering::Release);
    }
}

impl Deref for Workers {
    type Target = [WorkerHandle];

    fn deref(&self) -> &[WorkerHandle] {
        &self.all[..self.started.load(Ordering::Acquire)]
    }
}

impl<'w> IntoIterator for &'w Workers {
    type Item = &'w WorkerHandle;
    type IntoIter = std::slice::Iter<'w, WorkerHandle>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl WorkerHandle {
    pub fn new(inbox: mpsc::UnboundedSender<Handover>) -> Self {
        Self {
            inbox,
            waiting_since: Mutex::default(),
            connections: Arc::default(),
            accepted: AtomicU64::new(0),
            series: Mutex::default(),
            log: Mutex::default(),
        }
    }

    /// If the worker has stopped, the handover is dropped, which closes its socket.
    pub fn send(&self, handover: Handover) {
        self.waiting_since.lock().get_or_insert_with(Instant::now);
        drop(self.inbox.send(handover));
    }

    /// The worker calls this for each handover that it takes, to show that it is not stuck.
    pub fn note_received(&self) {
        *self.waiting_since.lock() = None;
    }

    pub fn is_stuck(&self) -> bool {
        self.waiting_since.lock().is_some_and(|since| since.elapsed() >= STUCK_AFTER)
    }
}
