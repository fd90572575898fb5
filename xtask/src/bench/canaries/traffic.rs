//! Paced requests to one Deployment. They keep the time of each failure, which shows from outside
//! how long a failing version was served.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use lodesman_testkit::{Client, Protocol, Request};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep};

/// The time between two requests to one Deployment.
pub const PACE: Duration = Duration::from_millis(100);

/// The evidence against a version counts as clear at this failed response.
pub const CLEAR_AT: usize = 5;

#[derive(Default)]
pub struct Traffic {
    pub requests: usize,
    /// When each response with status 500 arrived. Only a failing image sends that status.
    pub failures: Vec<Instant>,
    /// The requests that ended with neither 200 nor 500.
    pub lost: usize,
}

impl Traffic {
    /// The time from the response that made the evidence clear to the last failed one. It is zero
    /// if the version was stopped sooner, and `None` if the version never answered.
    pub fn time_to_stop(&self) -> Option<Duration> {
        let last = self.failures.last()?;
        Some(last.duration_since(*self.failures.get(CLEAR_AT - 1).unwrap_or(last)))
    }
}

/// Starts after `delay`, and ends when the sender of `running` is dropped.
pub async fn send(
    address: SocketAddr,
    request: Request,
    delay: Duration,
    running: watch::Receiver<()>,
) -> Traffic {
    sleep(delay).await;
    let (mut traffic, mut kept, mut ticks) = (Traffic::default(), None, interval(PACE));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    while running.has_changed().is_ok() {
        ticks.tick().await;
        traffic.requests += 1;
        match status(&mut kept, address, &request).await {
            Some(200) => {}
            Some(500) => traffic.failures.push(Instant::now()),
            _ => traffic.lost += 1,
        }
    }
    traffic
}

async fn status(kept: &mut Option<Client>, address: SocketAddr, request: &Request) -> Option<u16> {
    let mut client = match kept.take() {
        Some(client) => client,
        None => Client::plain(address, Protocol::Http1).await.ok()?,
    };
    let reply = client.try_send(request).await.ok()?;
    *kept = (!reply.closes()).then_some(client);
    Some(reply.status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_to_stop_runs_from_the_fifth_failure_to_the_last() {
        let start = Instant::now();
        let seconds = |count: u64| {
            let failures = (0..count).map(|second| start + Duration::from_secs(second)).collect();
            Traffic { failures, ..Traffic::default() }.time_to_stop().map(|time| time.as_secs())
        };
        assert_eq!([0, 3, 5, 8].map(seconds), [None, Some(0), Some(0), Some(3)]);
    }
}
