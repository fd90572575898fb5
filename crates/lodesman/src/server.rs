//! A proxy that follows its objects, from start-up to the drain.

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Context, bail, ensure};
use lodesman_objects::Watcher;
use lodesman_proxy::{Config, Proxy};
use lodesman_routing::RouteTable;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};

use crate::{output, routes::Routes};

/// ingress-nginx's `worker-shutdown-timeout`.
const DRAIN_DEADLINE: Duration = Duration::from_secs(240);

/// Runs `main` on the runtime that also serves probes and metrics. Workers have their own.
pub fn block_on<T>(main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start a runtime")?;
    let result = runtime.block_on(main);
    // A blocked name lookup must not hold up the exit.
    runtime.shutdown_background();
    result
}

pub struct Server {
    pub proxy: Proxy,
    tables: watch::Receiver<Arc<RouteTable>>,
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
    /// Reads the objects and then listens, so that no request meets an empty table.
    pub fn start(mut routes: Routes, config: Config) -> anyhow::Result<Self> {
        let watcher = routes.watcher();
        let first = routes.refresh();
        first.reports.iter().for_each(output::log);
        ensure!(!first.failed, "not starting, as a manifest cannot be read");
        tracing::info!("read {}", output::count(first.changes, "object"));

        let signals = Signals::listen().context("cannot listen for signals")?;
        let proxy = Proxy::start(config)?;
        proxy.serve(routes.table());
        let (sender, tables) = watch::channel(routes.table());
        thread::Builder::new()
            .name("manifests".into())
            .spawn(move || follow(routes, watcher, &sender))
            .context("cannot start a thread")?;
        Ok(Self { proxy, tables, signals })
    }

    /// Serves until something happens. Changes take effect only while this is awaited.
    pub async fn next_event(&mut self) -> anyhow::Result<Event> {
        tokio::select! {
            () = self.signals.next() => Ok(Event::Stop),
            changed = self.tables.changed() => {
                if changed.is_err() {
                    bail!("the manifests are no longer watched");
                }
                self.proxy.serve(self.tables.borrow_and_update().clone());
                Ok(Event::Applied)
            }
        }
    }

    /// Lets requests in flight finish, unless another signal comes.
    pub async fn drain(mut self) {
        tracing::info!("draining for up to {DRAIN_DEADLINE:?}; another signal exits at once");
        tokio::select! {
            cut = self.proxy.drain(DRAIN_DEADLINE) => match cut {
                0 => tracing::info!("stopped"),
                _ => tracing::warn!("the deadline cut off {}", output::count(cut, "connection")),
            },
            () = self.signals.next() => tracing::warn!("exiting without waiting for requests"),
        }
    }
}

/// Parsing and compiling block, so they have a thread to themselves.
fn follow(mut routes: Routes, mut watcher: Watcher, tables: &watch::Sender<Arc<RouteTable>>) {
    while !tables.is_closed() {
        watcher.wait();
        let refresh = routes.refresh();
        refresh.reports.iter().for_each(output::log);
        if refresh.changes > 0 {
            tables.send_replace(routes.table());
            tracing::info!("{} changed", output::count(refresh.changes, "object"));
        }
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn listen() -> std::io::Result<Self> {
        let (terminate, interrupt) = (SignalKind::terminate(), SignalKind::interrupt());
        Ok(Self { terminate: signal(terminate)?, interrupt: signal(interrupt)? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
