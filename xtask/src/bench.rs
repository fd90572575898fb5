//! Benchmarks. Each is a module and a variant of [`Benchmark`]; the other modules serve them all.
//!
//! A shared machine drifts by more than the differences that matter. So contenders run in short
//! rounds, in shuffled order, and are compared within each round.

mod machine;
mod proxy;
mod statistics;
mod table;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// CPU per request, throughput, p99 and memory, beside nginx, HAProxy and Traefik
    Proxy(proxy::Options),
}

impl Benchmark {
    /// Prints Markdown to stdout, and progress to stderr.
    pub fn run(self) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match self {
            Self::Proxy(options) => runtime.block_on(proxy::run(options)),
        }
    }
}
