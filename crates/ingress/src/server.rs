//! A proxy that follows its objects, from start-up to the drain.

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Context, bail, ensure};
use lodesman_cluster::ingress::Controller;
use lodesman_files::Watcher;
use lodesman_logging::log_report;
use lodesman_objects::count;
use lodesman_proxy::{Config, Proxy};
use lodesman_serving::Signals;
use tokio::sync::watch;

use crate::routes::{FileRoutes, Refresh};

/// A read may fail for a passing reason, such as a lack of descriptors, that no edit follows.
const REREAD_INTERVAL: Duration = Duration::from_secs(5);

pub struct Server {
    pub proxy: Arc<Proxy>,
    applied: watch::Receiver<()>,
    signals: Signals,
}

#[derive(PartialEq)]
pub enum Event {
    /// Objects changed, and new requests follow them.
    Applied,
    /// SIGTERM or SIGINT.
    Stop,
}

impl Server {
    /// Reads the files and then listens, so that a broken one stops the start.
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

    /// Listens at once, for the probes, and turns ready with the first table that it is fed.
    pub fn start(config: Config) -> anyhow::Result<(Self, Updater)> {
        let signals = Signals::listen().context("cannot listen for signals")?;
        let proxy = Arc::new(Proxy::start(config)?);
        let (sender, applied) = watch::channel(());
        Ok((Self { proxy: proxy.clone(), applied, signals }, Updater { proxy, applied: sender }))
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

    /// Turns unready, serves on for `grace`, then lets requests in flight finish. Changes go on
    /// applying. Another signal cuts it all short.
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

/// Puts route tables in force.
pub struct Updater {
    proxy: Arc<Proxy>,
    applied: watch::Sender<()>,
}

impl Updater {
    pub fn open(&self, first: Refresh) {
        first.reports.iter().for_each(log_report);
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

    fn apply(&self, refresh: Refresh) {
        self.proxy.serve(refresh.table);
        refresh.reports.iter().for_each(log_report);
        if refresh.changes > 0 {
            self.applied.send_replace(());
        }
    }
}
