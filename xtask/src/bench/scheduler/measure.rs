//! One contender's run: pending pods are created, placed, checked and deleted.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::ensure;
use lodesman_testkit::Process;
use lodesman_testkit::cluster::{Api, Cluster};
use serde_json::Value;
use tokio::time::sleep;

use super::workload::{Rules, Workload};
use super::{cleanup::delete_all, contender::Contender, devices};
use crate::bench::machine::CpuClock;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A run fails when it makes no progress for this long.
const PATIENCE: Duration = Duration::from_secs(90);
/// For the API server to finish with what came before.
const REST: Duration = Duration::from_secs(1);

pub struct Figures {
    /// From the start of the process, so with its first lists.
    pub cpu_per_pod: Duration,
    pub pods_per_second: f64,
    /// In bytes.
    pub peak_memory: u64,
}

pub async fn run(
    cluster: &Cluster,
    contender: &Contender,
    workload: &Workload,
    namespace: &str,
) -> anyhow::Result<Figures> {
    let (api, path) = (&cluster.api, format!("/api/v1/namespaces/{namespace}"));
    api.create_namespace(namespace).await;
    if workload.rules == Rules::Gpu {
        api.create_all((0..workload.pods).map(|index| devices::claim(namespace, index))).await;
    }
    api.create_all((0..workload.pods).map(|index| workload.pod(namespace, index))).await;
    sleep(REST).await;

    let mut process = contender.spawn(cluster, workload, namespace)?;
    let took = time_events(api, &path, workload.pods, &mut process).await?;
    let figures = Figures {
        cpu_per_pod: CpuClock::read(&process)?.total() / workload.pods,
        pods_per_second: f64::from(workload.pods) / took.as_secs_f64(),
        peak_memory: process.peak_memory(),
    };
    sleep(REST).await;
    drop(process);

    let pods = api.list(&format!("{path}/pods")).await;
    let placed = pods.iter().filter_map(|pod| {
        Some((pod["metadata"]["labels"]["app"].as_str()?, pod["spec"]["nodeName"].as_str()?))
    });
    match contender.is_scheduler() {
        true => workload.check(placed)?,
        false => ensure!(placed.count() == workload.pods as usize, "some pods are not bound"),
    }
    check_events(&api.list(&format!("{path}/events")).await, workload.pods)?;
    delete_all(api, &format!("{path}/pods"), workload.pods).await?;
    if workload.rules == Rules::Gpu {
        devices::check_and_free(api, namespace, &pods).await?;
    }
    Ok(figures)
}

/// The time from the first pod's Event to the last one's. Counting Events costs the API server
/// less than a watch would, and lets nobody gain by putting them off.
async fn time_events(
    api: &Api,
    path: &str,
    pods: u32,
    process: &mut Process,
) -> anyhow::Result<Duration> {
    let (mut began, mut progressed, mut seen) = (Instant::now(), Instant::now(), 0);
    while seen < u64::from(pods) {
        sleep(POLL_INTERVAL).await;
        let asked = Instant::now();
        let page = api.get(&format!("{path}/events?limit=1")).await;
        let count = page["items"].as_array().map_or(0, Vec::len) as u64
            + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
        if count == 0 {
            began = asked;
        } else if count > seen {
            (seen, progressed) = (count, Instant::now());
        }
        let is_at_work = process.is_running() && progressed.elapsed() < PATIENCE;
        ensure!(is_at_work, "it stopped after {seen} Events:\n{}", process.stderr());
    }
    Ok(progressed - began)
}

fn check_events(events: &[Value], pods: u32) -> anyhow::Result<()> {
    let scheduled = events.iter().filter(|event| event["reason"] == "Scheduled");
    let named: HashSet<_> =
        scheduled.map(|event| event["involvedObject"]["name"].as_str()).collect();
    let (all, named) = (events.len(), named.len());
    ensure!([all, named] == [pods as usize; 2], "{named} pods are Scheduled, in {all} Events");
    Ok(())
}
