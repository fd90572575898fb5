//! Looks after a worker's idle HTTP/1 connections: it serves those whose clients come back, and
//! closes those that have been idle for too long.

use std::{
    pin::Pin,
    rc::Rc,
    task::{Context, Waker},
    time::{Duration, Instant},
};

use tokio::{
    io::AsyncWrite,
    sync::mpsc::UnboundedReceiver,
    task::{spawn_local, yield_now},
    time::{sleep, timeout},
};

use super::http1;
use crate::{
    client::Client,
    transport::Transport,
    worker::{QUIET, Worker},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const DRAIN_SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// A sweep lets the worker's requests run after looking at this many connections. Closing one
/// counts for many.
const SWEEP_SLICE: usize = 4096;
const CLOSE_COST: usize = 64;

/// Runs until the worker stops.
pub(crate) async fn tend_idle(worker: Rc<Worker>, mut woken: UnboundedReceiver<usize>) {
    spawn_local(expire(worker.clone()));
    while let Some(key) = woken.recv().await {
        if let Some(idle) = worker.idle.take(key) {
            let is_busy = idle.since.elapsed() < QUIET;
            spawn_local(http1::serve(Client::new(worker.clone(), idle), is_busy));
        }
    }
}

async fn expire(worker: Rc<Worker>) {
    while timeout(SWEEP_INTERVAL, worker.shared.draining.cancelled()).await.is_err() {
        sweep(&worker, worker.with_table(|table| table.settings.keep_alive)).await;
    }
    // A request that is on its way when the drain begins is still served.
    sleep(QUIET).await;
    loop {
        sweep(&worker, QUIET).await;
        sleep(DRAIN_SWEEP_INTERVAL).await;
    }
}

/// Closes the connections that have been idle for `limit`.
async fn sweep(worker: &Worker, limit: Duration) {
    let Some(limit) = Instant::now().checked_sub(limit) else { return };
    let mut work = 0;
    for key in 0..worker.idle.key_limit() {
        work += 1;
        if let Some(mut idle) = worker.idle.take_if_older(key, limit) {
            work += CLOSE_COST;
            // The socket has room for TLS's last alert, or else its client is not reading.
            if let transport @ Transport::Tls(_) = &mut idle.transport {
                _ = Pin::new(transport).poll_shutdown(&mut Context::from_waker(Waker::noop()));
            }
        }
        if work >= SWEEP_SLICE {
            work = 0;
            yield_now().await;
        }
    }
}
