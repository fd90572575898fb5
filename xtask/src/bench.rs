//! Benchmarks. Each is a module and a variant of [`Benchmark`]; the other modules serve them all.
//!
//! A shared machine drifts by more than the differences that matter. So peers are measured in the
//! same run and, where they can be, in short shuffled rounds that are each compared by themselves.

mod canaries;
mod controller;
pub mod machine;
mod proxy;
mod rollouts;
mod scheduler;
pub mod statistics;
pub mod table;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// CPU per request, p99 and memory, beside nginx, HAProxy and Traefik
    Proxy(proxy::Options),
    /// Start-up, memory and time from edit to effect on a real API server, beside Traefik
    Controller(controller::Options),
    /// The release controller's memory, webhook time and time to stop a failing version
    Canaries(canaries::Options),
    /// CPU per pod, pods per second and memory on a real API server, beside kube-scheduler
    Scheduler(scheduler::Options),
    /// How many rolling updates end skewed, with RevisionSpread and with kube-scheduler
    Rollouts(rollouts::Options),
}

impl Benchmark {
    /// Prints Markdown to stdout, and progress to stderr.
    pub fn run(self) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match self {
            Self::Proxy(options) => runtime.block_on(proxy::run(options)),
            Self::Controller(options) => runtime.block_on(controller::run(options)),
            Self::Canaries(options) => runtime.block_on(canaries::run(options)),
            Self::Scheduler(options) => runtime.block_on(scheduler::run(options)),
            Self::Rollouts(options) => runtime.block_on(rollouts::run(options)),
        }
    }
}
