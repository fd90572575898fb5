//! How many connections each of Lodesman's workers holds, as the kernel sees it.

use std::collections::BTreeSet;

use lodesman_testkit::{Wire, eventually_equals};

use super::row::Row;
use super::{Bench, report};
use crate::bench::machine::polled_files;

const CONNECTIONS: usize = 1000;

/// Returns a table.
pub async fn measure(bench: &Bench) -> anyhow::Result<String> {
    let setup = Row::Spread.setup();
    let contender = bench.start(&bench.lodesman, setup).await?;
    let others = BTreeSet::from_iter(polled_files(&contender.process)?.into_iter().flatten());
    // Each worker has its own epoll instance. No request is sent, so no backend is connected.
    let counts = || {
        let polled = polled_files(&contender.process)?;
        let counts = polled.iter().map(|files| files.difference(&others).count());
        anyhow::Ok(Vec::from_iter(counts.filter(|count| *count > 0)))
    };
    let settled = async |open: usize| {
        let sum = async || counts().ok().map(|counts| counts.iter().sum());
        eventually_equals("the connections that are held", Some(open), sum).await;
    };

    let (mut wires, mut rows) = (Vec::new(), Vec::new());
    for step in ["1,000 opened", "Every fourth closed, and as many opened"] {
        // Those that taking turns would have given to one worker.
        wires = (wires.into_iter().zip(0..))
            .filter_map(|(wire, number)| (number % setup.workers != 0).then_some(wire))
            .collect();
        settled(wires.len()).await;
        while wires.len() < CONNECTIONS {
            wires.push(Wire::connect(contender.http()).await);
        }
        settled(CONNECTIONS).await;
        let counts = Vec::from_iter(counts()?.iter().map(usize::to_string));
        rows.push([step.to_owned(), counts.join(", ")]);
    }
    Ok(report::table(["Connections".into(), format!("On each of {} workers", setup.workers)], rows))
}
