//! What a cluster's size costs Lodesman and its peers: start-up, memory, and edit to effect.
//! With HTTPRoutes, also the time to write status, and the requests lost while routes change.
//!
//! They run in turn on one real API server. Side by side, each would hear the other's edits and
//! take its cores.

mod contender;
mod estate;
mod handover;
mod kind;
mod measure;
mod probe;
mod report;
mod turnover;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use lodesman_testkit::cluster::{self, Cluster, gateway_api};

use super::machine;
use contender::{Contender, Peer};
use estate::Estate;
use handover::Handover;
use kind::Kind;
use measure::Plan;

#[derive(clap::Args)]
pub struct Options {
    /// Measures this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Who runs beside Lodesman; with no value, nobody
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "traefik")]
    peers: Vec<Peer>,
    /// The kinds of route to measure, each on a cluster of its own
    #[arg(long, value_delimiter = ',', default_value = "ingress,httproute")]
    kinds: Vec<Kind>,
    /// The numbers of routes to measure at [default: 1000,10000 Ingresses; 5000 HTTPRoutes]
    #[arg(long, value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    sizes: Vec<u32>,
    /// How often each contender is started at each size
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    starts: u32,
    /// How many edits are timed for each contender at each size
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=1000))]
    edits: u32,
    /// How many HTTPRoutes are created at once, to time their status
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=2000))]
    batch: u32,
    /// Gives up on a start, an edit or the status after this long, and repeats none for longer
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
    if options.kinds.contains(&Kind::HttpRoute) {
        gateway_api::fetch()?;
    }
    cluster::isolate()?;

    let deadline = Duration::from_secs(options.deadline);
    let plan =
        Plan { starts: options.starts, edits: options.edits, batch: options.batch, deadline };
    options.sizes.sort_unstable();
    options.sizes.dedup();
    println!("{}.\n", machine::description()?);
    for kind in options.kinds {
        let sizes =
            if options.sizes.is_empty() { kind.usual_sizes() } else { options.sizes.clone() };
        let rows = measure_kind(kind, &sizes, &contenders, &plan).await?;
        println!("{}", report::figures(kind, &rows, deadline));
        if kind == Kind::HttpRoute {
            println!("{}", report::turnover(&rows, plan.batch, deadline));
        }
        if rows.len() > 1 {
            println!("{}", report::ratios(&rows));
        }
    }
    println!("Times are medians; quartiles are in brackets. Edit to effect includes the write.");
    Ok(())
}

async fn measure_kind(
    kind: Kind,
    sizes: &[u32],
    contenders: &[Contender],
    plan: &Plan,
) -> anyhow::Result<Vec<report::Row>> {
    eprintln!("Starting the API server");
    let cluster = Cluster::start().await;
    let mut estate = Estate::new(&cluster, kind).await;
    let mut handovers = Vec::new();
    if kind == Kind::HttpRoute {
        estate.grow_to(1).await;
        for contender in contenders {
            handovers.push(Handover::prepare(contender, &estate).await?);
        }
    }

    let mut rows = Vec::new();
    for &size in sizes {
        eprintln!("Growing the cluster to {size} {}", kind.plural());
        estate.grow_to(size).await;
        for (index, contender) in contenders.iter().enumerate() {
            let (name, version) = (contender.name(), contender.version.clone());
            if let Some(handover) = handovers.get(index) {
                eprintln!("Giving the Gateway to {name}");
                handover.carry_out(&mut estate).await;
            }
            eprintln!("Measuring {name}");
            let figures = measure::all(contender, &estate, plan).await;
            let figures = figures.with_context(|| format!("{name} at {size}"))?;
            rows.push(report::Row { name, version, size, figures });
        }
    }
    Ok(rows)
}
