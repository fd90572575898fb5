//! Starts the proxy, feeds it route tables and stops it.

use std::{
    io,
    net::{IpAddr, SocketAddr, TcpListener},
    num::NonZeroUsize,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant, UNIX_EPOCH},
};

use arc_swap::ArcSwap;
use lodesman_routing::{AddressGuard, Authorities, Listener, RouteTable, figures::Canary};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admin,
    budgets::Budgets,
    listen,
    listeners::{Listeners, OpenPort},
    telemetry::{LogWriter, Watchers},
    tls::{Tls, authorities},
    upstream::{DnsConfig, Resolver},
    worker::{self, WorkerHandle},
};

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `None` is every address, IPv4 and IPv6.
    pub bind_address: Option<IpAddr>,
    /// For each port, 0 picks a free one. The HTTP and HTTPS ports are bound at the start, and stay
    /// open for as long as the route table lists them.
    pub http_port: u16,
    pub https_port: u16,
    pub healthz_port: u16,
    /// Replaces `bind_address` for that port.
    pub healthz_address: Option<IpAddr>,
    /// `None` follows the cgroup's CPU quota.
    pub workers: Option<NonZeroUsize>,
    /// In bytes. For each budget, `None` follows what the machine has.
    pub memory_budget: Option<usize>,
    pub spool_budget: Option<usize>,
    pub identity: Identity,
    pub disable_request_metrics: bool,
    /// Authorities to trust beside the system's and the cluster's.
    pub trusted_ca_files: Vec<PathBuf>,
    pub dns: DnsConfig,
}

/// The `controller_*` labels of every metric.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub class: String,
    pub namespace: String,
    pub pod: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub http: SocketAddr,
    pub https: SocketAddr,
    pub healthz: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on port {port} ({flag}): {cause}")]
    Bind { flag: &'static str, port: u16, cause: io::Error },
    #[error("cannot start a worker")]
    Worker(#[from] io::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error("cannot use --trusted-ca-file {0}")]
    Authorities(String),
    #[error("cannot use --resolv-conf: {0}")]
    Resolver(io::Error),
}

pub struct Proxy {
    pub(crate) shared: Arc<Shared>,
    addresses: Addresses,
    admin: JoinHandle<()>,
    log_writer: LogWriter,
}

/// What the workers and the admin port have in common.
pub(crate) struct Shared {
    pub table: Arc<ArcSwap<RouteTable>>,
    pub tables_served: AtomicU64,
    /// When the last was put in force, in seconds since the Unix epoch.
    pub table_time: AtomicU64,
    /// Tells this process's counts from those before a restart.
    pub process: u64,
    pub started: Instant,
    pub identity: Identity,
    pub disable_request_metrics: bool,
    /// The Lease that this replica stands for, and whether it holds it.
    pub leadership: Mutex<Option<(String, bool)>>,
    pub watchers: Watchers,
    pub tls: Tls,
    pub authorities: Authorities,
    pub resolver: Resolver,
    pub listeners: Listeners,
    pub limits: crate::request::limit::Counters,
    pub budgets: Arc<Budgets>,
    /// Takes each port that connections are to be accepted on.
    pub tcp_ports: mpsc::UnboundedSender<OpenPort<TcpListener>>,
    pub workers: Box<[WorkerHandle]>,
    pub is_leaving: AtomicBool,
    /// Fires with the first table. Until then connections wait in the kernel's backlog.
    pub opened: CancellationToken,
    pub draining: CancellationToken,
    /// The same as `draining`, without the token's lock.
    pub is_draining: AtomicBool,
    pub stopped: CancellationToken,
    /// Every listener and client connection.
    pub open: TaskTracker,
}

impl Proxy {
    /// Probes and metrics are served on the caller's runtime; workers have threads of their own.
    pub fn start(config: Config) -> Result<Self, StartError> {
        listen::raise_descriptor_limit();
        let count = config.workers.or_else(|| std::thread::available_parallelism().ok());
        let (senders, inboxes): (Vec<_>, Vec<_>) =
            (0..count.map_or(1, NonZeroUsize::get)).map(|_| mpsc::unbounded_channel()).unzip();
        let (open, (tcp_ports, arrivals)) = (TaskTracker::new(), mpsc::unbounded_channel());
        let budgets =
            Budgets::new(config.memory_budget, config.spool_budget, open.clone(), inboxes.len());
        let shared = Arc::new(Shared {
            budgets: Arc::new(budgets),
            tcp_ports,
            table: Arc::new(ArcSwap::from_pointee(RouteTable::empty(AddressGuard::default()))),
            tables_served: AtomicU64::new(0),
            table_time: AtomicU64::new(0),
            process: rand::random(),
            started: Instant::now(),
            identity: config.identity,
            disable_request_metrics: config.disable_request_metrics,
            leadership: Mutex::default(),
            watchers: Watchers::default(),
            limits: Default::default(),
            tls: Tls::new()?,
            authorities: authorities::load(&config.trusted_ca_files)
                .map_err(StartError::Authorities)?,
            resolver: Resolver::new(&config.dns).map_err(StartError::Resolver)?,
            listeners: Listeners::new(config.bind_address),
            workers: senders.into_iter().map(WorkerHandle::new).collect(),
            is_leaving: AtomicBool::new(false),
            opened: CancellationToken::new(),
            draining: CancellationToken::new(),
            is_draining: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            open,
        });
        let open_early = |flag, Listener { id, .. }| {
            let opened = shared.listeners.open_early(id, &shared);
            opened.map_err(|cause| StartError::Bind { flag, port: id.port, cause })
        };
        let http = open_early("--http-port", Listener::http(config.http_port))?;
        let https = open_early("--https-port", Listener::https(config.https_port))?;
        let (address, port) = (config.healthz_address.or(config.bind_address), config.healthz_port);
        let (admin_listener, healthz) = listen::bind(address, port)
            .map_err(|cause| StartError::Bind { flag: "--healthz-port", port, cause })?;
        tokio::spawn(Watchers::keep_track(shared.clone()));
        let proxy = Self {
            addresses: Addresses { http, https, healthz },
            log_writer: LogWriter::start(shared.clone())?,
            admin: tokio::spawn(admin::serve(admin_listener.try_into()?, shared.clone())),
            shared,
        };
        let mut arrivals = Some(arrivals);
        if let Some(arrivals) = arrivals.take_if(|_| inboxes.len() > 1) {
            listen::spawn(arrivals, proxy.shared.clone())?;
        }
        for (index, inbox) in inboxes.into_iter().enumerate() {
            let waker = proxy.log_writer.waker();
            worker::spawn(index, proxy.shared.clone(), inbox, arrivals.take(), waker)?;
        }
        Ok(proxy)
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    /// Routes every later request by `table`. The first call opens the ports and turns ready.
    pub fn serve(&self, table: Arc<RouteTable>) {
        if !Arc::ptr_eq(&self.shared.table.load(), &table) {
            self.shared.table.store(table);
            self.shared.tables_served.fetch_add(1, Ordering::Release);
            let now = UNIX_EPOCH.elapsed().unwrap_or_default();
            self.shared.table_time.store(now.as_secs(), Ordering::Relaxed);
            self.shared.listeners.follow_table(&self.shared);
        }
        self.shared.opened.cancel();
    }

    pub fn set_leadership(&self, lease: &str, is_leading: bool) {
        *self.shared.leadership.lock() = Some((lease.into(), is_leading));
    }

    /// The runs under way that have stopped asking this replica for figures.
    pub fn unwatched_runs(&self) -> watch::Receiver<Vec<Canary>> {
        self.shared.watchers.unwatched.subscribe()
    }

    /// Fails `/readyz` and `/healthz` for good, and goes on serving.
    pub fn turn_unready(&self) {
        self.shared.is_leaving.store(true, Ordering::Relaxed);
    }

    pub fn drain_deadline(&self) -> Duration {
        self.shared.table.load().settings.drain_deadline
    }

    /// Stops accepting and lets open connections finish. Returns how many the deadline cut off.
    pub async fn drain(&self) -> usize {
        let (shared, deadline) = (&self.shared, self.drain_deadline());
        self.turn_unready();
        shared.is_draining.store(true, Ordering::Relaxed);
        shared.draining.cancel();
        shared.open.close();
        let _elapsed = tokio::time::timeout(deadline, shared.open.wait()).await;
        let cut_off = shared.open.len();
        shared.stopped.cancel();
        self.log_writer.flushed().await;
        cut_off
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.cancel();
        self.log_writer.waker().unpark();
        self.admin.abort();
    }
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
