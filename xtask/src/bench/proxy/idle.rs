//! The memory that idle keep-alive connections hold.

use std::time::Duration;

use anyhow::ensure;
use lodesman_testkit::{HOST, Wire};

use super::row::Row;
use super::{Bench, report};
use crate::bench::machine::resident_memory;

const CONNECTIONS: usize = 10_000;
const BATCH: usize = 100;
const REST: Duration = Duration::from_secs(3);

/// Each connection has carried one request. Returns a table.
pub async fn measure(bench: &Bench) -> anyhow::Result<String> {
    let mut rows = Vec::new();
    for recipe in bench.recipes(Row::Idle) {
        let contender = bench.start(recipe, Row::Idle.setup()).await?;
        let resident = || anyhow::Ok(resident_memory(&contender.process)? as f64 / 1_048_576.0);
        let (before, mut wires) = (resident()?, Vec::new());
        for start in (0..CONNECTIONS).step_by(BATCH) {
            for _ in 0..BATCH {
                wires.push(Wire::connect(contender.http()).await);
            }
            ask(&mut wires[start..], contender.name).await?;
        }
        tokio::time::sleep(REST).await;
        let after = resident()?;
        // Closing the oldest would be a cheap way to save memory.
        ask(&mut wires[..BATCH], contender.name).await?;
        rows.push([contender.name.into(), format!("{:.1}", after - before), format!("{after:.1}")]);
    }
    Ok(report::table([Row::Idle.title(), "MiB more", "MiB in all"].map(String::from), rows))
}

async fn ask(wires: &mut [Wire], name: &str) -> anyhow::Result<()> {
    for wire in &mut *wires {
        wire.send(format!("GET / HTTP/1.1\r\nHost: {HOST}\r\n\r\n")).await;
    }
    for wire in wires {
        let status = wire.reply().await.status;
        ensure!(status == 200, "{name} answered {status}");
    }
    Ok(())
}
