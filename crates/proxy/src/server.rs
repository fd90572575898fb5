//! The crate's entry point. [`Proxy`] starts the threads, takes each new route table, and drains
//! the connections at shutdown.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant, UNIX_EPOCH},
};

use arc_swap::ArcSwap;
use lodesman_route::{AddressGuard, Listener, RouteTable, figures::Canary};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admin,
    budgets::Budgets,
    config::Config,
    dns::Resolver,
    listeners::Listeners,
    log_writer::LogWriter,
    shared::Shared,
    sockets,
    telemetry::RunMonitor,
    tls::{Tls, authorities},
    traces::Traces,
    worker_count::WorkerCount,
};

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

/// The addresses that were bound at the start, with the real ports where 0 was asked for.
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

/// A running proxy. Dropping it stops its threads without a drain.
pub struct Proxy {
    pub(crate) shared: Arc<Shared>,
    listeners: Arc<Listeners>,
    addresses: Addresses,
    admin: JoinHandle<()>,
    log_writer: LogWriter,
    worker_count: Mutex<WorkerCount>,
}

impl Proxy {
    /// Binds the ports and starts the workers. Probes and metrics are served on the caller's
    /// runtime.
    pub fn start(config: Config) -> Result<Self, StartError> {
        sockets::raise_descriptor_limit();
        let (worker_count, workers) = WorkerCount::new(config.workers);
        let (open, (tcp_ports, arrivals)) = (TaskTracker::new(), mpsc::unbounded_channel());
        let budgets = Budgets::new(config.memory_budget, config.spool_budget, open.clone());
        let shared = Arc::new(Shared {
            budgets: Arc::new(budgets),
            table: Arc::new(ArcSwap::from_pointee(RouteTable::empty(AddressGuard::default()))),
            tables_served: AtomicU64::new(0),
            table_time: AtomicU64::new(0),
            process: rand::random(),
            started: Instant::now(),
            identity: config.identity,
            disable_request_metrics: config.disable_request_metrics,
            metrics: config.metrics,
            room: Mutex::default(),
            leadership: Mutex::default(),
            run_monitor: RunMonitor::default(),
            limits: Default::default(),
            tls: Tls::new()?,
            traces: Traces::new(workers.capacity()),
            authorities: authorities::load(&config.trusted_ca_files)
                .map_err(StartError::Authorities)?,
            resolver: Resolver::new(&config.dns).map_err(StartError::Resolver)?,
            send_timeout: config.send_timeout,
            workers,
            is_leaving: AtomicBool::new(false),
            opened: CancellationToken::new(),
            draining: CancellationToken::new(),
            is_draining: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            open,
        });
        let listeners = Arc::new(Listeners::new(config.bind_address, tcp_ports));
        let open_early = |flag, Listener { id, .. }| {
            let opened = listeners.open_early(id, &shared);
            opened.map_err(|cause| StartError::Bind { flag, port: id.port, cause })
        };
        let http = open_early("--http-port", Listener::http(config.http_port))?;
        let https = open_early("--https-port", Listener::https(config.https_port))?;
        let (address, port) = (config.healthz_address.or(config.bind_address), config.healthz_port);
        let (admin_listener, healthz) = sockets::bind(address, port)
            .map_err(|cause| StartError::Bind { flag: "--healthz-port", port, cause })?;
        tokio::spawn(keep_house(shared.clone(), listeners.clone()));
        let proxy = Self {
            listeners,
            addresses: Addresses { http, https, healthz },
            log_writer: LogWriter::start(shared.clone())?,
            worker_count: Mutex::new(worker_count),
            admin: tokio::spawn(admin::serve(admin_listener.try_into()?, shared.clone())),
            shared,
        };
        proxy.worker_count.lock().start(&proxy.shared, arrivals, &proxy.log_writer.waker())?;
        Ok(proxy)
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    /// Routes every later request by `table`, and opens and closes ports to match its listeners.
    /// With the first call, the proxy begins to accept connections and turns ready.
    pub fn serve(&self, table: Arc<RouteTable>) {
        if !Arc::ptr_eq(&self.shared.table.load(), &table) {
            let (workers, log) = (table.settings.workers, self.log_writer.waker());
            self.shared.tls.sessions.follow(&table.settings.tls.sessions);
            self.shared.table.store(table);
            self.worker_count.lock().follow(workers, &self.shared, &log);
            self.shared.tables_served.fetch_add(1, Ordering::Release);
            let now = UNIX_EPOCH.elapsed().unwrap_or_default();
            self.shared.table_time.store(now.as_secs(), Ordering::Relaxed);
            self.listeners.follow_table(&self.shared);
        }
        self.shared.opened.cancel();
    }

    pub fn set_leadership(&self, lease: &str, is_leading: bool) {
        *self.shared.leadership.lock() = Some((lease.into(), is_leading));
    }

    /// The release runs that are unfinished but have stopped asking this replica for figures.
    pub fn unwatched_runs(&self) -> watch::Receiver<Vec<Canary>> {
        self.shared.run_monitor.unwatched.subscribe()
    }

    /// Makes `/readyz` and `/healthz` fail from now on. Requests are still served.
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
        tokio::join!(self.log_writer.flushed(), shared.traces.flushed());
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

/// Until the proxy stops, retries ports that were in use and looks for abandoned release runs.
async fn keep_house(shared: Arc<Shared>, listeners: Arc<Listeners>) {
    let mut tables_seen = 0;
    let pause = || tokio::time::timeout(HOUSEKEEPING_INTERVAL, listeners.closed.notified());
    while shared.stopped.run_until_cancelled(pause()).await.is_some() {
        listeners.follow_table(&shared);
        let tables = shared.tables_served.load(Ordering::Acquire);
        if std::mem::replace(&mut tables_seen, tables) != tables {
            shared.run_monitor.follow(&shared.table.load_full());
        }
        shared.run_monitor.announce();
    }
}
