//! Steady traffic while routes, endpoints and certificates keep changing. Nothing may fail or grow.

mod churn;
mod growth;
mod traffic;

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use lodesman_testkit::Lodesman;
use tokio::time::{Instant, sleep};

use crate::bench::machine;
use churn::Estate;
use growth::Sample;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Soak {
    /// Runs this program instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// How long to run; growth is judged from 8 minutes up
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..=1440))]
    minutes: u64,
}

impl Soak {
    /// Prints Markdown to stdout, and progress to stderr.
    pub fn run(self) -> anyhow::Result<()> {
        let binary = self.binary.map_or_else(crate::cargo::build_release, Ok)?;
        anyhow::ensure!(binary.is_file(), "--binary: {} is not a file", binary.display());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(soak(binary, Duration::from_mins(self.minutes)))
    }
}

async fn soak(binary: PathBuf, duration: Duration) -> anyhow::Result<()> {
    let (estate, builder) = Estate::new(Lodesman::builder(binary).workers(2));
    let proxy = builder.start().await;
    let started = Instant::now();
    let end = started + duration;
    let traffic = async { Ok(traffic::run(&proxy, end).await) };
    let (outcomes, rounds, samples) =
        tokio::try_join!(traffic, estate.churn(&proxy, end), watch(&proxy, started, end))?;

    let failed: u64 = outcomes.failures.values().sum();
    println!("{}.\n", machine::description()?);
    println!("{} requests and {rounds} rounds of changes; {failed} failed.\n", outcomes.sent);
    for (failure, count) in &outcomes.failures {
        println!("- {count} times: {failure}");
    }
    let trends = growth::trends(&samples, duration);
    println!("{}", growth::report(&trends));

    anyhow::ensure!(failed == 0, "{failed} requests failed");
    let grown = trends.iter().filter(|trend| trend.has_grown());
    let grown: Vec<_> = grown.map(|trend| trend.name()).collect();
    anyhow::ensure!(grown.is_empty(), "these grew: {}", grown.join(", "));
    Ok(())
}

async fn watch(proxy: &Lodesman, started: Instant, end: Instant) -> anyhow::Result<Vec<Sample>> {
    let mut samples = Vec::new();
    while Instant::now() + SAMPLE_INTERVAL < end {
        sleep(SAMPLE_INTERVAL).await;
        let sample = Sample::take(proxy, started.elapsed()).await?;
        eprintln!("{sample}");
        samples.push(sample);
    }
    Ok(samples)
}
