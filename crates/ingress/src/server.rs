//! Runs a proxy from start-up to shutdown, and gives it a new route table whenever objects change.

use std::{cell::Cell, sync::Arc, thread, time::Duration};

use anyhow::{Context, bail, ensure};
use lodesman_cluster::ingress::Controller;
use lodesman_files::Watcher;
use lodesman_logging::log_report;
use lodesman_objects::count;
use lodesman_proxy::{Config, Proxy};
use lodesman_route::{RouteTable, settings::log::LogLevel};
use lodesman_serving::Signals;
use tokio::sync::watch;
use tracing::Level;

use crate::routes::{FileRoutes, Refresh};

/// After a failed read, try again this often even without an edit. The cause may be temporary, such
/// as running out of file descriptors.
const REREAD_INTERVAL: Duration = Duration::from_secs(5);

/// A running proxy, and the events that its owner waits for.
pub struct Server {
    pub proxy: Arc<Proxy>,
    applied: watch::Receiver<()>,
    signals: Signals,
}

#[derive(PartialEq)]
pub enum Event {
    /// Objects changed, and new requests now use the new routes.
    Applied,
    /// SIGTERM or SIGINT.
    Stop,
}

impl Server {
    /// Starts a proxy that follows files. It reads them before it listens, so that a broken file
    /// stops the start.
    pub fn from_files(mut routes: FileRoutes, config: Config) -> anyhow::Result<Self> {
        let watcher = routes.watcher();
        let first = routes.refresh();
        first.reports.iter().for_each(log_report);
        ensure!(!first.failed, "not starting, as a manifest cannot be read");
        let (server, updater) = Self::start(config)?;
        updater.open(Refresh { reports: Vec::new(), ..first });
        // Parsing and compiling block, so they have a thread to themselves.
        let thread = thread::Builder::new().name("manifests".into());
        thread
            .spawn(move || updater.follow_files(routes, watcher))
            .context("cannot start a thread")?;
        Ok(server)
    }

    /// Starts a proxy that has no routes yet. It answers probes at once, and becomes ready when the
    /// [`Updater`] gives it the first table.
    pub fn start(config: Config) -> anyhow::Result<(Self, Updater)> {
        let signals = Signals::listen().context("cannot listen for signals")?;
        let proxy = Arc::new(Proxy::start(config)?);
        let (sender, applied) = watch::channel(());
        let updater = Updater { proxy: proxy.clone(), applied: sender, level: Cell::default() };
        Ok((Self { proxy, applied, signals }, updater))
    }

    pub async fn next_event(&mut self) -> anyhow::Result<Event> {
        tokio::select! {
            () = self.signals.next() => Ok(Event::Stop),
            changed = self.applied.changed() => {
                if changed.is_err() {
                    bail!("the objects are no longer watched");
                }
                Ok(Event::Applied)
            }
        }
    }

    /// Shuts down gracefully: fails the readiness probe, keeps serving for `grace`, then lets
    /// requests in flight finish. Changes to objects still apply meanwhile. Another signal ends the
    /// wait at once.
    pub async fn drain(mut self, grace: Duration) {
        self.proxy.turn_unready();
        let draining = async {
            if !grace.is_zero() {
                tracing::info!("unready; serving for another {grace:?}");
                tokio::time::sleep(grace).await;
            }
            let deadline = self.proxy.drain_deadline();
            tracing::info!("draining for up to {deadline:?}; another signal exits at once");
            self.proxy.drain().await
        };
        tokio::select! {
            cut = draining => match cut {
                0 => tracing::info!("stopped"),
                _ => tracing::warn!("the deadline cut off {}", count(cut, "connection")),
            },
            () = self.signals.next() => tracing::warn!("exiting without waiting for requests"),
        }
    }
}

/// Hands each new route table to the proxy, and logs the problems that come with it.
pub struct Updater {
    proxy: Arc<Proxy>,
    applied: watch::Sender<()>,
    /// The last table's `error-log-level`.
    level: Cell<LogLevel>,
}

impl Updater {
    /// Installs the first table, which makes the proxy ready.
    pub fn open(&self, first: Refresh) {
        first.reports.iter().for_each(log_report);
        self.follow_log_level(&first.table);
        self.proxy.serve(first.table);
        tracing::info!("read {}", count(first.changes, "object"));
        let addresses = self.proxy.addresses();
        tracing::info!(http = %addresses.http, https = %addresses.https, healthz = %addresses.healthz, "ready");
    }

    pub async fn follow_cluster(self, mut controller: Controller) {
        loop {
            let applied = controller.next().await;
            self.apply(Refresh::of_cluster(&controller, applied));
        }
    }

    fn follow_files(self, mut routes: FileRoutes, mut watcher: Watcher) {
        let mut has_failed = false;
        while !self.applied.is_closed() {
            match has_failed {
                true => _ = watcher.wait_for(REREAD_INTERVAL),
                false => watcher.wait(),
            }
            let refresh = routes.refresh();
            has_failed = refresh.failed;
            let changes = refresh.changes;
            self.apply(refresh);
            if changes > 0 {
                tracing::info!("{} changed", count(changes, "object"));
            }
        }
    }

    /// Only a change is passed on, so a command that starts with a quieter log keeps it.
    fn follow_log_level(&self, table: &RouteTable) {
        let level = table.settings.log.level;
        if self.level.replace(level) != level {
            lodesman_logging::set_level(match level {
                LogLevel::Debug => Level::DEBUG,
                LogLevel::Info => Level::INFO,
                LogLevel::Warn => Level::WARN,
                LogLevel::Error => Level::ERROR,
            });
        }
    }

    fn apply(&self, refresh: Refresh) {
        self.follow_log_level(&refresh.table);
        self.proxy.serve(refresh.table);
        refresh.reports.iter().for_each(log_report);
        if refresh.changes > 0 {
            self.applied.send_replace(());
        }
    }
}
