//! What a request costs in Lodesman and in its peers, each on one core and doing the same work.

mod backends;
mod chart;
mod contender;
mod idle;
mod peers;
mod report;
mod rounds;
mod routes;
mod row;
mod spread;
mod verify;
mod work;
mod workload;

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::{ValueEnum, value_parser};

use super::machine::{self, Core};
use backends::Backends;
use contender::{Contender, Recipe, Setup};
use peers::Peer;
use row::Row;

#[derive(clap::Args)]
pub struct Options {
    /// Measures this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Who runs beside Lodesman, in the rows that are theirs
    #[arg(long, value_delimiter = ',', default_value = "nginx,haproxy,traefik")]
    peers: Vec<Peer>,
    /// What is measured [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// How often each contender is measured
    #[arg(long, default_value_t = 11, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// How long one measurement lasts
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=600))]
    seconds: u32,
    /// Decides the contenders' order in each round
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Draws CPU per request, beside nginx's, into this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
}

/// What all rows share.
struct Bench {
    options: Options,
    lodesman: peers::Lodesman,
    backends: Backends,
    load_core: Core,
    proxy_core: Core,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let rows = if options.rows.is_empty() { Row::value_variants() } else { &options.rows }.to_vec();
    anyhow::ensure!(
        options.chart.is_none()
            || options.peers.contains(&Peer::Nginx) && rows.iter().any(|row| row.compares_cpu()),
        "--chart needs nginx among the peers, and a row that compares CPU with it"
    );
    let (load_core, proxy_core) = Core::two()?;
    machine::raise_descriptor_limit()?;
    let binary = options.binary.clone().map_or_else(crate::cargo::build_release, Ok)?;
    let (lodesman, backends) = (peers::Lodesman(binary), Backends::start(load_core).await?);
    let bench = Bench { options, lodesman, backends, load_core, proxy_core };

    let Options { rounds, seconds, seed, .. } = bench.options;
    println!("{}. {rounds} rounds of {seconds} s, seed {seed}.", machine::description()?);
    println!("{}.", bench.versions()?);
    let (mut measured, mut others) = (Vec::new(), String::new());
    for row in rows {
        eprintln!("{}", row.title());
        match row.workload() {
            Some(workload) => measured.push(rounds::measure(&bench, row, workload).await?),
            None if row == Row::Idle => others += &idle::measure(&bench).await?,
            None => others += &spread::measure(&bench).await?,
        }
    }
    print!("{}{others}", report::tables(&measured));
    if let Some(path) = &bench.options.chart {
        let written = fs::write(path, chart::draw(&measured));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

impl Bench {
    /// Lodesman, and then the chosen peers that run in `row`.
    fn recipes(&self, row: Row) -> impl Iterator<Item = &dyn Recipe> {
        let peers = row.peers().iter().filter(|peer| self.options.peers.contains(peer));
        [&self.lodesman as &dyn Recipe].into_iter().chain(peers.map(|peer| peer.recipe()))
    }

    async fn start(&self, recipe: &dyn Recipe, setup: Setup) -> anyhow::Result<Contender> {
        Contender::start(recipe, setup, self.backends.addresses(), self.proxy_core).await
    }

    fn versions(&self) -> anyhow::Result<String> {
        let named = self.recipes(Row::Http1).map(|recipe| {
            let version = machine::version(&recipe.program()?, recipe.version_argument())?;
            Ok(format!("{} {version}", recipe.name()))
        });
        Ok(named.collect::<anyhow::Result<Vec<_>>>()?.join(", "))
    }
}
