//! One contender at one size. Every contender goes through the very same steps.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use lodesman_testkit::Process;
use tokio::time::{sleep, timeout};

use super::contender::{Contender, Running};
use super::estate::{self, Estate, Side};
use super::kind::Kind;
use super::probe::Probe;
use super::turnover::{self, Batch, Churn};
use crate::bench::machine::{self, CpuClock};
use crate::bench::statistics::Quartiles;

pub struct Plan {
    pub starts: u32,
    pub edits: u32,
    /// How many HTTPRoutes are created at once.
    pub batch: u32,
    pub deadline: Duration,
}

/// The first figure that is missing is the one that ran past the deadline.
#[derive(Default)]
pub struct Figures {
    pub start_seconds: Option<f64>,
    pub edits: Option<Edits>,
    pub memory: Option<Memory>,
    /// This and what follows is measured only for HTTPRoutes.
    pub churn: Option<Churn>,
    pub batch: Option<Batch>,
    /// How long the batch takes to create while no controller runs.
    pub quiet_create_seconds: Option<f64>,
}

pub struct Edits {
    pub count: usize,
    pub effect_milliseconds: Quartiles,
    pub write_milliseconds: Quartiles,
}

pub struct Memory {
    /// At rest after the edits.
    pub resident_mebibytes: f64,
    /// Up to the end, when every host has had a request.
    pub peak_mebibytes: f64,
}

pub async fn all(
    contender: &Contender,
    estate: &Estate<'_>,
    plan: &Plan,
) -> anyhow::Result<Figures> {
    let Some((running, seconds)) = starts(contender, estate, plan).await? else {
        return Ok(Figures::default());
    };
    let mut sides = Sides::new();
    let edits = edits(&running, estate, plan, &mut sides).await?;
    let memory = match edits {
        Some(_) => Some(memory(&running, estate, &sides).await?),
        None => None,
    };
    let mut figures = Figures { start_seconds: Some(seconds), edits, memory, ..Figures::default() };
    if estate.kind == Kind::HttpRoute && figures.memory.is_some() {
        let side = sides.get(&0).copied().unwrap_or(Side::Old);
        figures.churn = turnover::churn(running.address, estate, side, plan.deadline).await;
        settle(&running.process).await?;
        let controller = contender.gateway_controller();
        figures.batch = Some(turnover::batch(estate, controller, plan.batch, plan.deadline).await);
    }
    drop(running);
    if figures.batch.is_some() {
        estate.delete_visitors().await?;
        figures.quiet_create_seconds = Some(turnover::create(estate, plan.batch).await);
        estate.delete_visitors().await?;
    }
    for &index in sides.keys() {
        estate.edit(index, Side::Old).await;
    }
    Ok(figures)
}

/// Where each edited route now points.
type Sides = BTreeMap<u32, Side>;

const MEBIBYTE: f64 = 1024.0 * 1024.0;

/// The median start-up time, and the process that was started last.
async fn starts(
    contender: &Contender,
    estate: &Estate<'_>,
    plan: &Plan,
) -> anyhow::Result<Option<(Running, f64)>> {
    let (began, mut seconds) = (Instant::now(), Vec::new());
    loop {
        // The API server is still tidying up after the last step.
        sleep(Duration::from_millis(500)).await;
        let mut running = contender.spawn(estate).await?;
        let serving = serving(running.address, estate.size(), running.spawned);
        tokio::select! {
            took = timeout(plan.deadline, serving) => match took {
                Ok(took) => seconds.push(took.as_secs_f64()),
                Err(_) => return Ok(None),
            },
            () = exit_of(&mut running.process) => {
                bail!("it exited:\n{}{}", running.process.stdout(), running.process.stderr());
            }
        }
        if seconds.len() == plan.starts as usize || began.elapsed() > plan.deadline {
            return Ok(Some((running, Quartiles::of(seconds).median)));
        }
    }
}

/// The time until the last host serves, or later if one in a sample of the others lags behind it.
async fn serving(address: SocketAddr, size: u32, spawned: Instant) -> Duration {
    let mut probe = Probe::new(address);
    let mut took = probe.wait_for(size - 1, Side::Old, spawned).await;
    for index in spread(20, size) {
        if !probe.sees(index, Side::Old).await {
            took = probe.wait_for(index, Side::Old, spawned).await;
        }
    }
    took
}

async fn edits(
    running: &Running,
    estate: &Estate<'_>,
    plan: &Plan,
    sides: &mut Sides,
) -> anyhow::Result<Option<Edits>> {
    let mut probe = Probe::new(running.address);
    let (began, mut effects, mut writes) = (Instant::now(), Vec::new(), Vec::new());
    for index in spread(plan.edits, estate.size()) {
        settle(&running.process).await?;
        let side = sides.entry(index).or_insert(Side::Old);
        ensure!(probe.sees(index, *side).await, "{} is not served", estate::host(index));
        *side = side.other();
        let sent = Instant::now();
        // Together, since a controller may hear of the edit before its author does.
        let effect = timeout(plan.deadline, probe.wait_for(index, *side, sent));
        let (write, effect) = tokio::join!(estate.edit(index, *side), effect);
        let Ok(effect) = effect else { return Ok(None) };
        effects.push(effect.as_secs_f64() * 1000.0);
        writes.push(write.as_secs_f64() * 1000.0);
        if began.elapsed() > plan.deadline {
            break;
        }
    }
    Ok(Some(Edits {
        count: effects.len(),
        effect_milliseconds: Quartiles::of(effects),
        write_milliseconds: Quartiles::of(writes),
    }))
}

/// Also proves that the contender holds every route.
async fn memory(running: &Running, estate: &Estate<'_>, sides: &Sides) -> anyhow::Result<Memory> {
    settle(&running.process).await?;
    // Allocators hand back what is free only after a while.
    sleep(Duration::from_secs(3)).await;
    let resident = machine::resident_memory(&running.process)?;
    let mut probe = Probe::new(running.address);
    for index in 0..estate.size() {
        let side = sides.get(&index).copied().unwrap_or(Side::Old);
        ensure!(probe.sees(index, side).await, "{} is not served", estate::host(index));
    }
    Ok(Memory {
        resident_mebibytes: resident as f64 / MEBIBYTE,
        peak_mebibytes: running.process.peak_memory() as f64 / MEBIBYTE,
    })
}

/// Waits until the process is all but idle, so that no edit queues behind earlier work. One that is
/// never idle is measured as it is, after ten seconds.
async fn settle(process: &Process) -> anyhow::Result<()> {
    const WINDOW: Duration = Duration::from_millis(100);
    for _ in 0..100 {
        let before = CpuClock::read(process)?;
        sleep(WINDOW).await;
        if CpuClock::read(process)?.since(&before) < WINDOW / 20 {
            break;
        }
    }
    Ok(())
}

async fn exit_of(process: &mut Process) {
    while process.is_running() {
        sleep(Duration::from_millis(100)).await;
    }
}

/// `count` indexes, evenly spaced below `size`. They repeat if there are too few.
fn spread(count: u32, size: u32) -> impl Iterator<Item = u32> {
    (0..count).map(move |step| step * size / count)
}
