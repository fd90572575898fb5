//! One row's contenders, measured in turn in shuffled rounds.

use anyhow::Context;
use lodesman_testkit::{Backend, Protocol, grpc};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::Bench;
use super::contender::{Api, Contender, Setup};
use super::routes::Routes;
use super::row::Row;
use super::workload::{Sample, Workload};
use crate::bench::statistics::Quartiles;

pub const ONE_ROUTE: &str = "one route";
pub const UNTRACED: &str = "untraced";
pub const AN_INGRESS: &str = "an Ingress";

pub struct Measured {
    pub row: Row,
    /// Each contender's name and samples, in the order of the rounds. Lodesman is first.
    pub samples: Vec<(&'static str, Vec<Sample>)>,
}

pub async fn measure(bench: &Bench, row: Row, mut workload: Workload) -> anyhow::Result<Measured> {
    let collector = (row == Row::Tracing).then(|| {
        let server = Backend::named("collector").protocol(Protocol::Http2);
        server.serve(async |request| grpc::accept(request).await.1)
    });
    let setup = Setup { collector: collector.as_ref().map(Backend::address), ..row.setup() };
    let contenders = start(bench, (row, setup), workload).await?;
    let mut rates = Vec::new();
    // This also warms them up.
    for contender in &contenders {
        rates.push(workload.measure(contender, bench.load_core, 1).await?.requests_per_second);
    }
    if let Workload::Paced(_) = workload {
        let fastest_peer = rates[1..].iter().copied().reduce(f64::max);
        workload = Workload::paced(fastest_peer.unwrap_or(rates[0]) / 3.0);
    }

    let options = &bench.options;
    let mut samples = Vec::from_iter(contenders.iter().map(|each| (each.name, Vec::new())));
    let mut order = Vec::from_iter(0..contenders.len());
    let mut random = StdRng::seed_from_u64(options.seed);
    for round in 1..=options.rounds {
        order.shuffle(&mut random);
        let mut progress = Vec::new();
        for &index in &order {
            let contender = &contenders[index];
            let sample = workload.measure(contender, bench.load_core, options.seconds).await?;
            progress.push(format!("{} {:.1} µs", contender.name, sample.cpu_microseconds));
            samples[index].1.push(sample);
        }
        eprintln!("  Round {round}/{}: {}", options.rounds, progress.join(", "));
    }
    anyhow::ensure!(collector.is_none_or(|it| it.requests() > 0), "no span reached the collector");
    Ok(Measured { row, samples })
}

async fn start(
    bench: &Bench,
    (row, setup): (Row, Setup),
    workload: Workload,
) -> anyhow::Result<Vec<Contender>> {
    let mut contenders = Vec::new();
    for recipe in bench.recipes(row) {
        contenders.push(bench.start(recipe, setup).await?);
    }
    let baselines = [
        (row.compares_routes(), ONE_ROUTE, Setup { routes: Routes::One, ..row.setup() }),
        (row.compares_apis(), AN_INGRESS, Setup { api: Api::IngressLikeHttpRoute, ..row.setup() }),
        (row == Row::Tracing, UNTRACED, row.setup()),
    ];
    for (_, name, setup) in baselines.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
        let mut baseline = bench.start(&bench.lodesman, setup).await?;
        baseline.name = name;
        contenders.push(baseline);
    }
    for contender in &contenders {
        let verified = super::verify::verify(contender, workload).await;
        verified.with_context(|| format!("{} does not do the work", contender.name))?;
    }
    Ok(contenders)
}

impl Measured {
    pub fn own_median(&self, figure: fn(&Sample) -> f64) -> f64 {
        Quartiles::of(self.samples[0].1.iter().map(figure)).median
    }

    /// `None` if either did not run.
    pub fn ratio(&self, name: &str, base: &str, figure: fn(&Sample) -> f64) -> Option<Quartiles> {
        let of = |wanted| self.samples.iter().find(|(name, _)| *name == wanted);
        Some(Quartiles::of_ratios(&of(name)?.1, &of(base)?.1, figure))
    }
}
