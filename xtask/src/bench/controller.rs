//! What a cluster's size costs Lodesman and its peers: start-up, memory, and edit to effect.
//!
//! They run in turn on one real API server. Side by side, each would hear the other's edits and
//! take its cores.

mod contender;
mod estate;
mod measure;
mod probe;
mod report;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use lodesman_testkit::cluster::{self, Cluster};

use super::machine;
use contender::{Contender, Peer};
use estate::Estate;
use measure::Plan;

#[derive(clap::Args)]
pub struct Options {
    /// Measures this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Who runs beside Lodesman; with no value, nobody
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "traefik")]
    peers: Vec<Peer>,
    /// The numbers of Ingresses to measure at
    #[arg(long, value_delimiter = ',', default_value = "1000,10000")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    sizes: Vec<u32>,
    /// How often each contender is started at each size
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    starts: u32,
    /// How many edits are timed for each contender at each size
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=1000))]
    edits: u32,
    /// Gives up on a start or an edit after this long, and repeats neither for longer
    #[arg(long, value_name = "SECONDS", default_value_t = 45)]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    deadline: u64,
}

pub async fn run(mut options: Options) -> anyhow::Result<()> {
    // The sandbox has no network. It runs these lines again, and finds all built and installed.
    let binary = options.binary.map_or_else(crate::cargo::build_release, Ok)?;
    let mut contenders = vec![Contender::lodesman(binary)?];
    for peer in options.peers {
        contenders.push(Contender::peer(peer)?);
    }
    cluster::isolate()?;

    eprintln!("Starting the API server");
    let cluster = Cluster::start().await;
    let mut estate = Estate::new(&cluster).await;
    let deadline = Duration::from_secs(options.deadline);
    let plan = Plan { starts: options.starts, edits: options.edits, deadline };
    options.sizes.sort_unstable();
    options.sizes.dedup();
    let mut rows = Vec::new();
    for size in options.sizes {
        eprintln!("Growing the cluster to {size} Ingresses");
        estate.grow_to(size).await;
        for contender in &contenders {
            eprintln!("Measuring {}", contender.name());
            let figures = measure::all(contender, &estate, &plan).await;
            let figures = figures.with_context(|| format!("{} at {size}", contender.name()))?;
            let (name, version) = (contender.name(), contender.version.clone());
            rows.push(report::Row { name, version, size, figures });
        }
    }

    println!("{}.\n\n{}", machine::description()?, report::figures(&rows, deadline));
    if rows.len() > 1 {
        println!("{}", report::ratios(&rows));
    }
    println!("Times are medians; quartiles are in brackets. Edit to effect includes the write.");
    Ok(())
}
