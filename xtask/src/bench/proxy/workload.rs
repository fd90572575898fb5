//! What the clients do during one measurement.

mod ab;
mod h2load;
mod wrk;

use std::fs;
use std::time::Duration;

use anyhow::ensure;
use lodesman_testkit::{Process, Protocol};

use super::contender::Contender;
use super::work::{BROWSER_HEADERS, REQUEST_HEADERS};
use crate::bench::machine::{Core, CpuClock};

/// OpenSSL 3.0's own order. The group decides what a handshake costs, and systems differ in theirs.
const OPENSSL_SETTINGS: &str = "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\n\
    Groups = X25519:P-256:X448:P-521:P-384\n";

/// The requests in flight, at most.
const CONCURRENCY: u32 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Browser,
    Http1,
    Tls,
    Http2,
    Handshake,
    Large,
    /// Each connection rests for a random time after a reply, this long on average.
    Paced(Duration),
    /// Asks each of the contender's routes in turn.
    Tour,
}

/// One contender in one round.
#[derive(Clone)]
pub struct Sample {
    /// Per request, user and system, over all threads.
    pub cpu_microseconds: f64,
    pub requests_per_second: f64,
    pub p99_milliseconds: Option<f64>,
}

/// What a load generator reports.
#[derive(Debug, PartialEq)]
struct Outcome {
    requests: u64,
    failures: u64,
    requests_per_second: f64,
    p99: Option<Duration>,
}

impl Workload {
    pub fn paced(requests_per_second: f64) -> Self {
        Self::Paced(Duration::from_secs_f64(f64::from(CONCURRENCY) / requests_per_second))
    }

    pub fn headers(self) -> &'static [(&'static str, &'static str)] {
        if self == Self::Browser { BROWSER_HEADERS } else { REQUEST_HEADERS }
    }

    pub fn is_secure(self) -> bool {
        matches!(self, Self::Tls | Self::Http2 | Self::Handshake)
    }

    pub fn protocol(self) -> Protocol {
        if self == Self::Http2 { Protocol::Http2 } else { Protocol::Http1 }
    }

    pub async fn measure(
        self,
        contender: &Contender,
        core: Core,
        seconds: u32,
    ) -> anyhow::Result<Sample> {
        let (mut command, read): (_, fn(&str) -> _) = match self {
            Self::Http2 => (h2load::command(contender, core, seconds)?, h2load::read),
            Self::Handshake => (ab::command(contender, core, seconds)?, ab::read),
            _ => (wrk::command(self, contender, core, seconds)?, wrk::read),
        };
        let settings = contender.folder().join("openssl.cnf");
        fs::write(&settings, OPENSSL_SETTINGS)?;
        command.env("OPENSSL_CONF", settings);

        let before = CpuClock::read(&contender.process)?;
        let mut load = Process::spawn(&mut command);
        // Polling for the exit meanwhile would disturb the cores under measurement.
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
        let has_succeeded = load.exited().await.success();
        let cpu = CpuClock::read(&contender.process)?.since(&before);

        let (name, output) = (contender.name, load.stdout());
        let Some(Outcome { requests, failures, requests_per_second, p99 }) =
            read(&output).filter(|_| has_succeeded)
        else {
            anyhow::bail!("the load on {name} failed:\n{output}{}", load.stderr());
        };
        ensure!(requests > 0 && failures == 0, "{name} failed {failures} of {requests} requests");
        Ok(Sample {
            cpu_microseconds: cpu.as_secs_f64() * 1e6 / requests as f64,
            requests_per_second,
            p99_milliseconds: p99.map(|p99| p99.as_secs_f64() * 1e3),
        })
    }
}
