//! How many rolling updates end skewed, with and without RevisionSpread.

use std::path::PathBuf;

use clap::value_parser;
use lodesman_testkit::cluster::rollouts::{Contender, NODES_IN_A_ZONE, REPLICAS, Rollouts, ZONES};
use lodesman_testkit::cluster::{self, Cluster};

#[derive(clap::Args)]
pub struct Options {
    /// Runs this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// How many rolling updates each scheduler gets
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u16).range(1..=1000))]
    updates: u16,
}

pub async fn run(Options { binary, updates }: Options) -> anyhow::Result<()> {
    let binary = binary.map_or_else(crate::cargo::build_release, Ok)?;
    cluster::isolate()?;
    eprintln!("Starting the control plane");
    let mut cluster = Cluster::start().await;
    let rollouts = Rollouts::prepare(&mut cluster).await;
    let mut table = format!("| Scheduler | Skewed, of {updates} | Worst skew |\n|---|---|---|\n");
    for (name, contender) in [
        ("kube-scheduler", Contender::KubeScheduler),
        ("Lodesman", Contender::Lodesman(&binary)),
        ("Lodesman with RevisionSpread", Contender::LodesmanWithRevisionSpread(&binary)),
    ] {
        eprintln!("Rolling out with {name}");
        let skews = rollouts.skews(contender, updates.into()).await;
        let skewed = skews.iter().filter(|skew| **skew > 1).count();
        table += &format!("| {name} | {skewed} | {} |\n", skews.iter().max().unwrap_or(&0));
    }
    let zones = ZONES.len();
    println!(
        "{REPLICAS} replicas, {zones} zones of {NODES_IN_A_ZONE} nodes, maxSkew 1.\n\n{table}"
    );
    Ok(())
}
