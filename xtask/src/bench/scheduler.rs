//! What a pod costs Lodesman and kube-scheduler on a real API server, and `simulate` without one.
//!
//! The schedulers run in turn, on the same nodes and with equal pods.

mod capacity;
mod cleanup;
mod contender;
mod devices;
mod measure;
mod report;
mod simulate;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{ValueEnum, value_parser};
use lodesman_testkit::cluster::{self, Cluster};

use super::machine;
use contender::{Contender, Peer};
use workload::{Rules, Workload};

#[derive(clap::Args)]
pub struct Options {
    /// Measures this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Who runs beside Lodesman; with no value, nobody
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "kube-scheduler,cap")]
    peers: Vec<Peer>,
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// How many pods each scheduler places on the API server
    #[arg(long, default_value_t = 3000, value_parser = value_parser!(u32).range(100..=20_000))]
    pods: u32,
    /// How often each contender is measured; every other round has the reverse order
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// How many nodes the capacity questions are asked of, with 30 pods for each
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u32).range(200..=5000))]
    capacity_nodes: u32,
}

/// In the order in which they run, as the cluster only grows.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// 1,000 nodes, and pods with requests only
    #[value(name = "plain-1000")]
    Plain1000,
    /// 1,000 nodes with 8 GPUs each, and pods that each claim one
    #[value(name = "gpus-1000")]
    Gpus1000,
    /// 1,000 nodes, and pods with zone spread and host anti-affinity
    #[value(name = "spread-1000")]
    Spread1000,
    /// The same on 5,000 nodes
    #[value(name = "spread-5000")]
    Spread5000,
    /// 5,000 nodes that are all scored, and pods with requests only
    #[value(name = "scored-5000")]
    Scored5000,
    /// `lodesman simulate` with 15,000 and 150,000 pods on 5,000 nodes
    Simulate,
    /// `lodesman simulate`'s capacity questions, beside a plain simulation
    Capacity,
}

impl Row {
    fn workload(self, pods: u32) -> Option<Workload> {
        let (nodes, rules) = match self {
            Self::Plain1000 => (1000, Rules::None),
            Self::Gpus1000 => (1000, Rules::Gpu),
            Self::Spread1000 => (1000, Rules::Spread),
            Self::Spread5000 => (5000, Rules::Spread),
            Self::Scored5000 => (5000, Rules::None),
            Self::Simulate | Self::Capacity => return None,
        };
        let (apps, scores_every_node) = (pods / workload::REPLICAS, self == Self::Scored5000);
        Some(Workload { nodes, pods, apps, rules, scores_every_node })
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let is_chosen = |row: &Row| options.rows.is_empty() || options.rows.contains(row);
    let rows = Row::value_variants().iter().copied().filter(is_chosen);
    let workloads: Vec<_> = rows.filter_map(|row| row.workload(options.pods)).collect();
    for Workload { nodes, pods, .. } in workloads.iter().filter(|it| it.rules == Rules::Gpu) {
        let gpus = nodes * devices::GPUS_PER_NODE;
        ensure!(
            *pods <= gpus,
            "gpus-1000 has only {gpus} GPUs: lower --pods, or choose other --rows"
        );
    }

    // The sandbox has no network. It runs these lines again, and finds all built and installed.
    let binary = options.binary.map_or_else(crate::cargo::build_release, Ok)?;
    let mut contenders = vec![Contender::lodesman(binary.clone())?];
    for peer in options.peers {
        contenders.push(Contender::peer(peer)?);
    }
    cluster::isolate()?;

    println!("{}.\n", machine::description()?);
    if !workloads.is_empty() {
        let runs = on_cluster(&contenders, &workloads, options.rounds).await?;
        println!("{}", report::on_cluster(&runs));
    }
    if is_chosen(&Row::Simulate) {
        println!("{}", report::simulated(&simulate::all(&binary)?));
    }
    if is_chosen(&Row::Capacity) {
        println!("{}", capacity::table(&binary, options.capacity_nodes)?);
    }
    Ok(())
}

async fn on_cluster<'a>(
    contenders: &'a [Contender],
    workloads: &'a [Workload],
    rounds: u32,
) -> anyhow::Result<Vec<report::Run<'a>>> {
    eprintln!("Starting the API server");
    let cluster = Cluster::start().await;
    let (mut nodes, mut measured, mut runs) = (0, 0, Vec::new());
    for workload in workloads {
        cluster.api.create_all((nodes..workload.nodes).map(workload::node)).await;
        nodes = workload.nodes;
        let new = |contender| report::Run { workload, contender, rounds: Vec::new() };
        // The cap allocates nothing, so it says nothing of pods with claims.
        let has_gpus = workload.rules == Rules::Gpu;
        let entrants = contenders.iter().filter(|it| it.is_scheduler() || !has_gpus);
        let mut row: Vec<_> = entrants.map(new).collect();
        if has_gpus {
            devices::publish(&cluster.api, nodes).await;
        }
        let mut order: Vec<_> = row.iter_mut().collect();
        for _ in 0..rounds {
            for report::Run { contender, rounds, .. } in &mut order {
                eprintln!("Measuring {}: {workload}", contender.name);
                measured += 1;
                let namespace = format!("run-{measured}");
                let figures = measure::run(&cluster, contender, workload, &namespace).await;
                rounds.push(figures.with_context(|| format!("{}: {workload}", contender.name))?);
            }
            order.reverse();
        }
        runs.extend(row);
        if has_gpus {
            devices::withdraw(&cluster.api, nodes).await?;
        }
    }
    Ok(runs)
}
