//! Watching a controller from outside, as its clients do.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use lodesman_testkit::{Client, Protocol};
use tokio::time::{sleep, timeout};

use super::estate::{self, Side};

/// Keeps one connection open, so that a look costs the controller only a request.
pub struct Probe {
    address: SocketAddr,
    client: Option<Client>,
}

impl Probe {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, client: None }
    }

    /// Whether `side` answers for the route now.
    pub async fn sees(&mut self, index: u32, side: Side) -> bool {
        let outcome = timeout(PATIENCE, self.outcome(index)).await;
        outcome.ok().flatten().is_some_and(|outcome| outcome == side.name())
    }

    /// Asks until `side` answers, and returns the time since `start`.
    pub async fn wait_for(&mut self, index: u32, side: Side, start: Instant) -> Duration {
        while !self.sees(index, side).await {
            // Asking less often as time passes costs 1% in precision, and spares a slow contender.
            sleep((start.elapsed() / 100).max(Duration::from_millis(1))).await;
        }
        start.elapsed()
    }

    async fn outcome(&mut self, index: u32) -> Option<String> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => Client::plain(self.address, Protocol::Http1).await.ok()?,
        };
        let reply = client.try_send(&estate::request(index)).await.ok()?;
        self.client = (!reply.closes()).then_some(client);
        Some(reply.outcome())
    }
}

/// Under the client's own deadline, which would end the run.
const PATIENCE: Duration = Duration::from_secs(10);
