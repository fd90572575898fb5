//! What a request costs in Lodesman and in its peers, each on one core and doing the same work.

mod contender;
mod origin;
mod peers;
mod report;
mod work;
mod workload;

use std::path::PathBuf;

use anyhow::Context;
use clap::value_parser;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::machine::{self, Core};
use contender::Contender;
use origin::Origin;
use peers::Peer;
use workload::{Sample, Workload};

#[derive(clap::Args)]
pub struct Options {
    /// Measures this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Who runs beside Lodesman; ratios are to the first
    #[arg(long, value_delimiter = ',', default_value = "nginx,haproxy,traefik")]
    peers: Vec<Peer>,
    /// What the clients do; each gets a table
    #[arg(long, value_delimiter = ',', default_value = "http1")]
    workloads: Vec<Workload>,
    /// How often each contender is measured
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// How long one measurement lasts
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=600))]
    seconds: u32,
    /// Decides the contenders' order in each round
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (load_core, proxy_core) = Core::two()?;
    let binary = options.binary.clone().map_or_else(crate::cargo::build_release, Ok)?;
    let origin = Origin::start(load_core).await?;
    let mut contenders =
        vec![Contender::start(&peers::Lodesman(binary), &origin, proxy_core).await?];
    for peer in &options.peers {
        contenders.push(Contender::start(peer.recipe(), &origin, proxy_core).await?);
    }
    for contender in &contenders {
        let verified = work::verify(contender.address()).await;
        verified.with_context(|| format!("{} does not do the work", contender.name))?;
    }

    let Options { rounds, seconds, seed, .. } = options;
    println!("{}. {rounds} rounds of {seconds} s, seed {seed}.", machine::description()?);
    for &workload in &options.workloads {
        let samples = measure(&options, workload, &contenders, load_core).await?;
        println!("\n{}\n\n{}", workload.description(), report::table(&contenders, &samples));
    }
    println!("Figures are medians. Ratios are taken within each round; quartiles are in brackets.");
    Ok(())
}

/// Each contender's samples, in the order of the rounds.
async fn measure(
    options: &Options,
    workload: Workload,
    contenders: &[Contender],
    load_core: Core,
) -> anyhow::Result<Vec<Vec<Sample>>> {
    eprintln!("Warming up");
    for contender in contenders {
        workload.measure(contender, load_core, 1).await?;
    }
    let mut samples = vec![Vec::new(); contenders.len()];
    let mut order = Vec::from_iter(0..contenders.len());
    let mut random = StdRng::seed_from_u64(options.seed);
    for round in 1..=options.rounds {
        order.shuffle(&mut random);
        let mut progress = Vec::new();
        for &index in &order {
            let sample = workload.measure(&contenders[index], load_core, options.seconds).await?;
            progress.push(format!("{} {:.1} µs", contenders[index].name, sample.cpu_microseconds));
            samples[index].push(sample);
        }
        eprintln!("Round {round}/{}: {}", options.rounds, progress.join(", "));
    }
    Ok(samples)
}
