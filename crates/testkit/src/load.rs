//! Steady traffic that counts what was lost while a test disturbs the proxy.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::{Client, Protocol, Reply, Request, eventually};

/// Repeats one request on several HTTP/1.1 connections. It stops by itself after a million
/// requests or two minutes, or ten minutes if it is paced.
pub struct Load {
    progress: Arc<Progress>,
    connections: JoinSet<Vec<Result<String, String>>>,
}

#[derive(Debug, Default)]
pub struct LoadReport {
    /// The replies with status 200, by [outcome](Reply::outcome).
    pub served: BTreeMap<String, usize>,
    /// Everything else, by description.
    pub failures: BTreeMap<String, usize>,
}

impl Load {
    pub fn start(address: SocketAddr, request: &Request, connections: usize) -> Self {
        Self::paced(address, request, connections, Duration::ZERO)
    }

    /// Each connection waits `pause` after each reply, which leaves the CPU to a control plane.
    pub fn paced(
        address: SocketAddr,
        request: &Request,
        connections: usize,
        pause: Duration,
    ) -> Self {
        let progress = Arc::<Progress>::default();
        let run = |_| repeat(address, request.clone(), pause, Arc::clone(&progress));
        Self { connections: (0..connections).map(run).collect(), progress }
    }

    /// Waits until `count` more requests have ended, so that a step overlaps with traffic on a
    /// machine of any speed.
    pub async fn advance(&self, count: usize) {
        let ended = || self.progress.ended.load(Ordering::Relaxed);
        let goal = ended() + count;
        eventually("the load advances", async || ended() >= goal).await;
    }

    /// Lets the requests in flight end, and counts.
    pub async fn finish(self) -> LoadReport {
        self.progress.stop.store(true, Ordering::Relaxed);
        let mut report = LoadReport::default();
        for result in self.connections.join_all().await.into_iter().flatten() {
            match result {
                Ok(outcome) => *report.served.entry(outcome).or_default() += 1,
                Err(failure) => *report.failures.entry(failure).or_default() += 1,
            }
        }
        report
    }
}

const MAX_REQUESTS: usize = 1_000_000;
const MAX_DURATION: Duration = Duration::from_secs(120);
const MAX_PACED_DURATION: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Progress {
    ended: AtomicUsize,
    stop: AtomicBool,
}

async fn repeat(
    address: SocketAddr,
    request: Request,
    pause: Duration,
    progress: Arc<Progress>,
) -> Vec<Result<String, String>> {
    let started = Instant::now();
    let limit = if pause.is_zero() { MAX_DURATION } else { MAX_PACED_DURATION };
    let (mut kept, mut results) = (None, Vec::new());
    while !progress.stop.load(Ordering::Relaxed) && started.elapsed() < limit {
        results.push(match exchange(&mut kept, address, &request).await {
            Ok(reply) if reply.status == 200 => Ok(reply.outcome()),
            Ok(reply) => Err(format!("status {}", reply.status)),
            Err(error) => Err(format!("{error:#}")),
        });
        if progress.ended.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS {
            break;
        }
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }
    results
}

async fn exchange(
    kept: &mut Option<Client>,
    address: SocketAddr,
    request: &Request,
) -> anyhow::Result<Reply> {
    let mut client = match kept.take() {
        Some(client) => client,
        None => Client::plain(address, Protocol::Http1).await?,
    };
    let reply = client.try_send(request).await?;
    *kept = (!reply.closes()).then_some(client);
    Ok(reply)
}
