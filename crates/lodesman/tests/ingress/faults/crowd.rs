//! Clients of every protocol whose requests all differ, so that each knows its own reply.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lodesman_testkit::{Client, HOST, Lodesman, Protocol, Request, eventually};
use tokio::task::JoinSet;

/// Two plain, one with TLS, and three that share an HTTP/2 connection.
pub const CLIENTS: usize = 6;
const MAX_DURATION: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Status 200 with the very bytes that belong to the request.
    Whole,
    Status(u16),
    /// The client's library reported an error.
    Broken,
    /// Status 200 with other bytes: cut short unseen, or another client's.
    Wrong,
}

/// How often each outcome came, by path and method.
#[derive(Debug, Default)]
pub struct Outcomes(BTreeMap<(&'static str, &'static str), BTreeMap<Outcome, usize>>);

/// Each client sends a GET and a POST to each path in turn.
pub struct Crowd {
    shared: Arc<Shared>,
    clients: JoinSet<()>,
}

struct Shared {
    paths: Vec<&'static str>,
    laps: [AtomicUsize; CLIENTS],
    outcomes: Mutex<Outcomes>,
    stop: AtomicBool,
}

#[derive(Clone, Copy)]
enum Door {
    Plain(SocketAddr),
    Tls(SocketAddr),
    /// No fault of one stream may cost the connection, so it is never made anew.
    Http2,
}

/// The body of both the request and the reply. It takes the proxy more than one read.
pub fn content(target: &str) -> String {
    format!("{target};").repeat(6000 / target.len())
}

impl Crowd {
    pub async fn start(proxy: &Lodesman, paths: &[&'static str]) -> Self {
        let shared = Arc::new(Shared {
            paths: paths.into(),
            laps: Default::default(),
            outcomes: Mutex::default(),
            stop: AtomicBool::new(false),
        });
        let (plain, http2) = (proxy.http_address(), proxy.tls_client(Protocol::Http2).await);
        let run = |index| {
            let (door, kept) = match index {
                0 | 1 => (Door::Plain(plain), None),
                2 => (Door::Tls(proxy.https_address()), None),
                _ => (Door::Http2, Some(http2.share())),
            };
            shared.clone().run(index, door, kept)
        };
        Self { clients: (0..CLIENTS).map(run).collect(), shared }
    }

    /// Waits until every client has been through its paths `laps` more times.
    pub async fn advance(&self, laps: usize) {
        let done = || self.shared.laps.each_ref().map(|done| done.load(Ordering::Relaxed));
        let before = done();
        for lap in 1..=laps {
            let has_advanced =
                async || done().iter().zip(before).all(|(now, old)| *now >= old + lap);
            eventually("every client advances", has_advanced).await;
        }
    }

    pub async fn finish(self) -> Outcomes {
        self.shared.stop.store(true, Ordering::Relaxed);
        self.clients.join_all().await;
        let outcomes = std::mem::take(&mut *self.shared.outcomes.lock().unwrap());
        println!("{outcomes:?}");
        outcomes
    }
}

impl Outcomes {
    #[track_caller]
    pub fn assert_only(&self, path: &'static str, allowed: &[Outcome]) {
        self.assert_method(path, "GET", allowed);
        self.assert_method(path, "POST", allowed);
    }

    #[track_caller]
    pub fn assert_method(&self, path: &'static str, method: &'static str, allowed: &[Outcome]) {
        let seen = &self.0[&(path, method)];
        assert!(seen.keys().all(|each| allowed.contains(each)), "{method} /{path}: {seen:?}");
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.0.values().filter_map(|seen| seen.get(&outcome)).sum()
    }
}

impl Shared {
    async fn run(self: Arc<Self>, index: usize, door: Door, mut kept: Option<Client>) {
        let (started, count) = (Instant::now(), self.paths.len());
        while !self.stop.load(Ordering::Relaxed) && started.elapsed() < MAX_DURATION {
            let lap = self.laps[index].load(Ordering::Relaxed);
            // Each starts at another path, so that sound and faulty requests overlap.
            for &path in self.paths.iter().cycle().skip(index).take(count) {
                for method in ["GET", "POST"] {
                    let target = format!("/{path}/{method}-{index}-{lap}");
                    let outcome = door.exchange(&mut kept, method, &target).await;
                    let Outcomes(outcomes) = &mut *self.outcomes.lock().unwrap();
                    *outcomes.entry((path, method)).or_default().entry(outcome).or_default() += 1;
                }
            }
            self.laps[index].fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Door {
    async fn exchange(self, kept: &mut Option<Client>, method: &str, target: &str) -> Outcome {
        let mut client = match (kept.take(), self) {
            (Some(client), _) => client,
            (None, Self::Plain(address)) => Client::plain(address, Protocol::Http1).await.unwrap(),
            (None, Self::Tls(at)) => Client::tls(at, HOST, Protocol::Http1).await.unwrap(),
            (None, Self::Http2) => unreachable!("its connection is always kept"),
        };
        let body = if method == "POST" { content(target) } else { String::new() };
        let reply = client.try_send(&Request::new(method, target).body(body)).await;
        if matches!(self, Self::Http2) || reply.as_ref().is_ok_and(|reply| !reply.closes()) {
            *kept = Some(client);
        }
        match reply {
            Ok(reply) if reply.status != 200 => Outcome::Status(reply.status),
            Ok(reply) if reply.body == content(target) => Outcome::Whole,
            Ok(_) => Outcome::Wrong,
            Err(_) => Outcome::Broken,
        }
    }
}
