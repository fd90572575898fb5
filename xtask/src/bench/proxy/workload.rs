//! What the clients do during one measurement.

use std::time::Duration;

use anyhow::ensure;
use lodesman_testkit::{Process, Wrk, WrkReport, tools};

use super::contender::Contender;
use super::work::{REPLY_BYTES, REQUEST_HEADERS};
use crate::bench::machine::{Core, CpuClock};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workload {
    /// HTTP/1.1 with keep-alive, as fast as replies come
    Http1,
}

/// One contender in one round.
#[derive(Clone)]
pub struct Sample {
    /// Per request, user and system, over all threads.
    pub cpu_microseconds: f64,
    pub requests_per_second: f64,
    pub p99_milliseconds: f64,
    /// The most that has been resident since the start.
    pub memory_mebibytes: f64,
}

impl Workload {
    pub fn description(self) -> String {
        match self {
            Self::Http1 => {
                format!(
                    "HTTP/1.1, {CONNECTIONS} keep-alive connections, {REPLY_BYTES}-byte replies:"
                )
            }
        }
    }

    pub async fn measure(
        self,
        contender: &Contender,
        core: Core,
        seconds: u32,
    ) -> anyhow::Result<Sample> {
        let before = CpuClock::read(&contender.process)?;
        let report = match self {
            Self::Http1 => wrk(contender, core, seconds).await?,
        };
        let cpu = CpuClock::read(&contender.process)?.since(&before);
        let WrkReport { requests, failures, requests_per_second, p99 } = report;
        let name = contender.name;
        ensure!(requests > 0 && failures == 0, "{name} failed {failures} of {requests} requests");
        Ok(Sample {
            cpu_microseconds: cpu.as_secs_f64() * 1e6 / requests as f64,
            requests_per_second,
            p99_milliseconds: p99.as_secs_f64() * 1e3,
            memory_mebibytes: contender.process.peak_memory() as f64 / f64::from(1 << 20),
        })
    }
}

const CONNECTIONS: u32 = 64;

async fn wrk(contender: &Contender, core: Core, seconds: u32) -> anyhow::Result<WrkReport> {
    let address = contender.address();
    let load = Wrk { address, headers: REQUEST_HEADERS, connections: CONNECTIONS, seconds };
    let mut wrk = Process::spawn(core.command(&tools::WRK.path()?)?.args(load.arguments()));
    // Polling for the exit meanwhile would disturb the cores under measurement.
    tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    ensure!(wrk.exited().await.success(), "wrk failed: {}", wrk.stderr());
    WrkReport::parse(&wrk.stdout())
}
