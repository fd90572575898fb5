//! Printing, for all commands. Results go to stdout, and warnings and errors to stderr. Colours and
//! progress bars appear only on a terminal.

use std::io::{self, Write};

use anyhow::Context;
use clap::{
    ValueEnum,
    builder::styling::{AnsiColor, Style},
};
use indicatif::{ProgressBar, ProgressStyle};
pub use lodesman_objects::count;
use lodesman_objects::{Report, printable};
use serde::Serialize;
use tracing::Level;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BLUE: Style = AnsiColor::Blue.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Writes to stdout, dropping the styles unless it is a terminal.
pub fn print(text: &str) -> anyhow::Result<()> {
    print_if_read(text).map(drop)
}

/// Like [`print`], but returns false if the reader has closed the pipe.
pub fn print_if_read(text: &str) -> anyhow::Result<bool> {
    write(anstream::stdout().lock(), text.as_bytes())
}

/// Writes to stdout unchanged.
pub fn print_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    write(io::stdout().lock(), bytes).map(drop)
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print_bytes((serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

/// Shows reports on stderr, as a compiler would. Repeats of a warning are folded into the first.
pub fn show<'r>(reports: impl IntoIterator<Item = &'r Report>) {
    for report in Report::fold(reports) {
        // There is nowhere left to say that stderr is broken.
        _ = writeln!(anstream::stderr(), "{}\n", report.render(true));
    }
}

pub fn failure(error: &anyhow::Error) {
    _ = writeln!(anstream::stderr(), "{RED}error{RED:#}: {}", printable(&format!("{error:#}")));
}

pub fn warning(message: &str) {
    _ = writeln!(anstream::stderr(), "{YELLOW}warning{YELLOW:#}: {}", printable(message));
}

/// A progress bar on stderr, laid out by one of indicatif's templates. It is erased when it is
/// dropped, and it draws nothing unless stderr is a terminal.
pub fn progress_bar(length: u64, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style.progress_chars("█░"))
}

/// Starts the log if a plan has extenders. `simulate` and `explain pod` have no log otherwise, but
/// must be able to warn that they skipped an extender that failed.
pub fn log_for_extenders(plans: &[&lodesman_scheduler::plan::Plan]) {
    if plans.iter().any(|plan| !plan.extenders.is_empty()) {
        lodesman_logging::start(Level::WARN);
    }
}

fn write(mut stdout: impl Write, bytes: &[u8]) -> anyhow::Result<bool> {
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen enough. That is no error, and must not change the exit
        // status.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to stdout"),
    }
}
