//! The `lodesman` binary. It parses flags, connects the other crates, and prints their results.
//!
//! Each subcommand has a module under [`commands`]. The flags that several of them share are in
//! [`flags`].

mod columns;
mod commands;
mod extender_objects;
mod flags;
mod output;
mod runtime;
mod snapshot;
mod workload_name;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    commands::Cli::parse_from(commands::arguments()).run().unwrap_or_else(|error| {
        match lodesman_logging::is_json() {
            true => tracing::error!("{error:#}"),
            false => output::failure(&error),
        }
        ExitCode::FAILURE
    })
}
