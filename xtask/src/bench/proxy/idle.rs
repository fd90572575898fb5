//! The memory that idle keep-alive connections hold.

use std::time::Duration;

use anyhow::ensure;
use lodesman_testkit::{Request, Wire};

use super::row::Row;
use super::{Bench, report};
use crate::bench::machine::resident_memory;

const CONNECTIONS: usize = 10_000;
const REST: Duration = Duration::from_secs(3);

/// Each connection has carried one request. Returns a table.
pub async fn measure(bench: &Bench) -> anyhow::Result<String> {
    let (request, mut rows) = (Request::get("/"), Vec::new());
    for recipe in bench.recipes(Row::Idle) {
        let contender = bench.start(recipe, Row::Idle.setup()).await?;
        let resident = || anyhow::Ok(resident_memory(&contender.process)? as f64 / 1_048_576.0);
        let ask = async |wire: &mut Wire| {
            let status = wire.exchange(&request).await.status;
            ensure!(status == 200, "{} answered {status}", contender.name);
            Ok(())
        };
        let (before, mut wires) = (resident()?, Vec::new());
        for _ in 0..CONNECTIONS {
            let mut wire = Wire::connect(contender.http()).await;
            ask(&mut wire).await?;
            wires.push(wire);
        }
        tokio::time::sleep(REST).await;
        let after = resident()?;
        // Closing them would be a cheap way to save memory.
        for wire in wires.iter_mut().step_by(10) {
            ask(wire).await?;
        }
        rows.push([contender.name.into(), format!("{:.1}", after - before), format!("{after:.1}")]);
    }
    Ok(report::table([Row::Idle.title(), "MiB more", "MiB in all"].map(String::from), rows))
}
