//! What a pod costs Lodesman and kube-scheduler on a real API server, and `simulate` without one.
//!
//! The schedulers run in turn, on the same nodes and with equal pods.

mod contender;
mod measure;
mod report;
mod simulate;
mod workload;

use std::path::PathBuf;

use anyhow::Context;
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
}

/// In the order in which they run, as the cluster only grows.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// 1,000 nodes, and pods with requests only
    #[value(name = "plain-1000")]
    Plain1000,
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
}

impl Row {
    fn workload(self, pods: u32) -> Option<Workload> {
        let (nodes, rules) = match self {
            Self::Plain1000 => (1000, Rules::None),
            Self::Spread1000 => (1000, Rules::Spread),
            Self::Spread5000 => (5000, Rules::Spread),
            Self::Scored5000 => (5000, Rules::None),
            Self::Simulate => return None,
        };
        let (apps, scores_every_node) = (pods / workload::REPLICAS, self == Self::Scored5000);
        Some(Workload { nodes, pods, apps, rules, scores_every_node })
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    // The sandbox has no network. It runs these lines again, and finds all built and installed.
    let binary = options.binary.map_or_else(crate::cargo::build_release, Ok)?;
    let mut contenders = vec![Contender::lodesman(binary.clone())?];
    for peer in options.peers {
        contenders.push(Contender::peer(peer)?);
    }
    cluster::isolate()?;

    let is_chosen = |row: &Row| options.rows.is_empty() || options.rows.contains(row);
    let rows = Row::value_variants().iter().copied().filter(is_chosen);
    let workloads: Vec<_> = rows.filter_map(|row| row.workload(options.pods)).collect();
    println!("{}.\n", machine::description()?);
    if !workloads.is_empty() {
        let runs = on_cluster(&contenders, &workloads, options.rounds).await?;
        println!("{}", report::on_cluster(&runs));
    }
    if is_chosen(&Row::Simulate) {
        println!("{}", report::simulated(&simulate::all(&binary)?));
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
        let mut row: Vec<_> = contenders.iter().map(new).collect();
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
    }
    Ok(runs)
}
