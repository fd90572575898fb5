//! Clients of several habits, at a fixed rate, so that every machine does the same work.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use lodesman_testkit::{Client, HOST, Lodesman, Protocol, Request};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, timeout};

const PATIENCE: Duration = Duration::from_secs(20);

/// 200 requests a second in all. Each hangs up before `keep-alive-requests` would make it.
const HABITS: [Habit; 7] = [
    Habit { tls: None, rate: 45, reuse: 900, upload: 0 },
    Habit { tls: None, rate: 20, reuse: 1, upload: 0 },
    // Large enough to wait on disk.
    Habit { tls: None, rate: 5, reuse: 100, upload: 200 << 10 },
    Habit { tls: Some(Protocol::Http1), rate: 40, reuse: 900, upload: 0 },
    Habit { tls: Some(Protocol::Http2), rate: 50, reuse: 900, upload: 0 },
    Habit { tls: Some(Protocol::Http2), rate: 30, reuse: 100, upload: 1 << 10 },
    Habit { tls: Some(Protocol::Http2), rate: 10, reuse: 1, upload: 0 },
];

#[derive(Default)]
pub struct Outcomes {
    pub sent: u64,
    pub failures: BTreeMap<String, u64>,
}

#[derive(Clone, Copy)]
struct Habit {
    /// `None` is plain HTTP/1.1.
    tls: Option<Protocol>,
    /// Requests a second.
    rate: u32,
    /// Requests on one connection.
    reuse: u64,
    upload: usize,
}

pub async fn run(proxy: &Lodesman, end: Instant) -> Outcomes {
    let address = |habit: Habit| habit.tls.map_or(proxy.http_address(), |_| proxy.https_address());
    let clients = JoinSet::from_iter(HABITS.map(|habit| habit.follow(address(habit), end)));
    let mut all = Outcomes::default();
    for Outcomes { sent, failures } in clients.join_all().await {
        all.sent += sent;
        for (failure, count) in failures {
            *all.failures.entry(failure).or_default() += count;
        }
    }
    all
}

impl Habit {
    async fn follow(self, address: SocketAddr, end: Instant) -> Outcomes {
        let mut ticks = interval(Duration::from_secs(1) / self.rate);
        let (mut outcomes, mut kept) = (Outcomes::default(), None);
        while Instant::now() < end {
            ticks.tick().await;
            let client = kept.take().filter(|_| outcomes.sent % self.reuse != 0);
            let exchange = timeout(PATIENCE, self.exchange(address, client, outcomes.sent));
            match exchange.await.context("no reply").flatten() {
                Ok(client) => kept = Some(client),
                Err(error) => *outcomes.failures.entry(format!("{error:#}")).or_default() += 1,
            }
            outcomes.sent += 1;
        }
        outcomes
    }

    async fn exchange(
        self,
        address: SocketAddr,
        kept: Option<Client>,
        number: u64,
    ) -> anyhow::Result<Client> {
        let mut client = match (kept, self.tls) {
            (Some(client), _) => client,
            (None, Some(protocol)) => Client::tls(address, HOST, protocol).await?,
            (None, None) => Client::plain(address, Protocol::Http1).await?,
        };
        let target = format!("/{number}/{}", rand::random::<u32>());
        let method = if self.upload == 0 { "GET" } else { "POST" };
        let request = Request::new(method, &target).body(vec![b'x'; self.upload]);
        let reply = client.try_send(&request).await?;
        let echo = reply.try_echo().with_context(|| format!("status {}", reply.status))?;
        anyhow::ensure!(echo.target == target, "the reply to another request");
        anyhow::ensure!(echo.body_bytes == self.upload, "an upload of another length");
        Ok(client)
    }
}
