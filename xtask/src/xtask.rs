//! The project's chores, run as `cargo xtask`.

mod bench;
mod cargo;
mod conformance;
mod cycles;
mod dist;
mod soak;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use lodesman_testkit::cluster::gateway_api;
use lodesman_testkit::tools;

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Installs what the tests need, then runs them all
    #[command(disable_help_flag = true)]
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Runs Gateway API's conformance suite, and writes its report to target/conformance
    Conformance(conformance::Conformance),
    /// Checks that no modules import each other in a circle
    Cycles,
    /// Measures Lodesman beside its peers
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Serves traffic for 20 minutes while everything changes; fails on a loss or a leak
    Soak(soak::Soak),
    /// Packs a release archive, with its checksum
    Dist(dist::Dist),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        // clap drops a leading `--`, which `cargo test` needs to see.
        Task::Test { .. } => test(std::env::args_os().skip(2)),
        Task::Conformance(conformance) => conformance.run(),
        Task::Cycles => cycles::check(),
        Task::Bench(benchmark) => benchmark.run(),
        Task::Soak(soak) => soak.run(),
        Task::Dist(dist) => dist.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn test(arguments: impl Iterator<Item = OsString>) -> anyhow::Result<()> {
    tools::install_for_tests()?;
    gateway_api::fetch()?;
    let status =
        cargo::command().args(["test", "--workspace", "--locked"]).args(arguments).status()?;
    anyhow::ensure!(status.success(), "cargo test failed");
    Ok(())
}
