//! The `lodesman` binary: one file per command, and the wiring that they share.

mod columns;
mod commands;
mod error_log;
mod go;
mod output;
mod routes;
mod scheduler_config;
mod server;
mod snapshot;
mod source;
mod whole;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    commands::Cli::parse_from(commands::arguments()).run().unwrap_or_else(|error| {
        output::failure(&error);
        ExitCode::FAILURE
    })
}
