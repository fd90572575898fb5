//! Sends the log (the `tracing` events of Lodesman's own crates) to stderr.
//!
//! A command calls [`start`] or [`start_non_blocking`] once. The proxy's access log is separate: it
//! goes to stdout.

mod format;
mod level;
mod queue;

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use lodesman_objects::{Report, Severity};
use tracing::Level;
use tracing_subscriber::prelude::*;

pub use self::format::{is_json, use_json};
pub use self::level::set_level;
use self::queue::QueuedStderr;

/// Logs events of `level` and above. The thread that logs a line also writes it.
pub fn start(level: Level) {
    log_to(io::stderr, level);
}

/// Like [`start`], for a server that must keep working when nobody reads its stderr. It fails only
/// if the thread that writes the lines cannot be started.
pub fn start_non_blocking(level: Level) -> io::Result<()> {
    queue::start()?;
    log_to(|| QueuedStderr, level);
    Ok(())
}

/// Logs a report about a manifest as one line, at the level that matches its severity.
pub fn log_report(report: &Report) {
    match report.severity {
        Severity::Error => tracing::error!("{report}"),
        Severity::Warning => tracing::warn!("{report}"),
        Severity::Note => tracing::info!("{report}"),
    }
}

fn log_to<W: Write + 'static>(writer: fn() -> W, level: Level) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_ansi(AutoStream::choice(&io::stderr()) != ColorChoice::Never)
        // Otherwise the subscriber would report a closed stderr on stderr, and panic.
        .log_internal_errors(false)
        .event_format(format::Lines);
    tracing_subscriber::registry().with(level::filter(level)).with(lines).init();
}
