//! `lodesman release status`: prints a table of each release's versions, once or repeatedly.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use anyhow::Error;
use clap::Args;
use lodesman_objects::{Report, Severity, printable, some_of};
use lodesman_release::{Monitor, ReleaseStatus, VersionStatus};

use super::{SiteFlags, parse_ingress, progress::time};
use crate::{
    columns::{Cell, align},
    flags::compat,
    output::{self, BOLD, DIM, Format, RED, YELLOW},
};

const REFRESH: Duration = Duration::from_secs(2);
const HEADINGS: [&str; 9] =
    ["CONFIGURED", "MEASURED", "REQ/S", "5XX", "P50", "P99", "READY", "NODES", "ZONES"];

/// Show each version's share, traffic, errors, latency and pods
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release status\n  \
                        lodesman release status shop --watch")]
pub struct Status {
    /// The Ingress's name [default: every release of the namespace]
    #[arg(value_parser = parse_ingress)]
    ingress: Option<String>,

    /// Keep refreshing the status; with -o json, print one line each time
    #[arg(short, long)]
    watch: bool,

    /// The time that rates are measured over [default: 2s, and with --watch 10s]
    #[arg(long, value_name = "TIME", value_parser = compat::duration)]
    window: Option<Duration>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    site: SiteFlags,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (site, ingress) = (self.site.open().await?, self.ingress.as_deref());
        let window = self.window.unwrap_or(if self.watch { 5 * REFRESH } else { REFRESH });
        let mut monitor = Monitor::new(&site, window);
        let mut status = monitor.look(ingress).await.map_err(Error::msg)?;
        if !self.watch {
            if !status.releases.is_empty() && !status.replicas.is_empty() {
                tokio::time::sleep(window).await;
                status = monitor.look(ingress).await.map_err(Error::msg)?;
            }
            match self.output {
                Format::Json => output::print_json(&status)?,
                Format::Text => output::print(&render(&status))?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        loop {
            tokio::time::sleep(REFRESH.min(window)).await;
            let text = match (monitor.look(ingress).await, self.output) {
                (Ok(status), Format::Json) => serde_json::to_string(&status)?,
                (Ok(status), Format::Text) if io::stdout().is_terminal() => {
                    output::print_bytes(b"\x1b[H\x1b[2J")?;
                    render(&status)
                }
                (Ok(status), Format::Text) => render(&status),
                (Err(cause), _) => {
                    output::warning(&cause);
                    continue;
                }
            };
            if !output::print_if_read(&(text + "\n"))? {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}

fn render(status: &lodesman_release::Status) -> String {
    let releases: String =
        status.releases.iter().map(|each| release(each, !status.replicas.is_empty())).collect();
    let source = match (status.releases.len(), status.replicas.len()) {
        (0, _) => return "No release: no path is split between Services. List two under one path, then `lodesman release shift`.\n".into(),
        (_, 0) => String::new(),
        (_, count) => format!("{DIM}Over {}, from {}.{DIM:#}\n", time(status.window_seconds), output::count(count, "replica")),
    };
    releases + &source + &warnings(&status.warnings, "")
}

fn release(release: &ReleaseStatus, has_figures: bool) -> String {
    let ReleaseStatus { namespace, ingress, routes, versions, .. } = release;
    let form = if release.is_read_only { "  (canary-*, read-only)" } else { "" };
    let mut text = format!(
        "{BOLD}{namespace}/{ingress}{BOLD:#}  {}{form}\n",
        printable(&some_of(routes.iter(), 3))
    );
    let headings = [Cell::heading("SERVICE"), Cell::default()]
        .into_iter()
        .chain(HEADINGS.map(|it| Cell::heading(it).right()));
    text += &align(
        &[headings.collect()].into_iter().chain(versions.iter().map(row)).collect::<Vec<_>>(),
    );
    if release.is_idle && has_figures {
        text += &format!(
            "  {DIM}No requests just now, so these are the figures since the replicas started.{DIM:#}\n"
        );
    }
    text += &changes(release);
    text.extend(release.diagnostics.iter().map(diagnostic));
    text + &warnings(&release.warnings, "  ") + "\n"
}

/// The last rollback and the last change, each with its cause if it has one.
fn changes(release: &ReleaseStatus) -> String {
    let because = |cause: &Option<String>| {
        cause.as_ref().map(|cause| format!("    {}\n", printable(cause))).unwrap_or_default()
    };
    let mut text = String::new();
    if let Some(mark) = &release.rollback {
        text += &format!("  {RED}Rolled {}{RED:#} at {:.0}\n", printable(&mark.what), mark.at);
        text += &because(&mark.cause);
    }
    if let Some(mark) = release.marks.last().filter(|it| release.rollback.as_ref() != Some(it)) {
        text +=
            &format!("  {DIM}Last change: {}, at {:.0}{DIM:#}\n", printable(&mark.what), mark.at);
        text += &because(&mark.cause);
    }
    if release.is_edited_by_hand {
        text += &format!("  {DIM}The weights or rules have been edited by hand since.{DIM:#}\n");
    }
    text
}

fn diagnostic(report: &Report) -> String {
    match report.severity {
        Severity::Error => format!("  {RED}error{RED:#}: {report}\n"),
        Severity::Warning => format!("  {YELLOW}warning{YELLOW:#}: {report}\n"),
        // Notes compare with ingress-nginx, which is a matter for `check`.
        Severity::Note => String::new(),
    }
}

fn row(version: &VersionStatus) -> Vec<Cell> {
    let VersionStatus { measured, nodes, zones, .. } = version;
    let or_dash = |text: Option<String>| Cell::new(text.unwrap_or_else(|| "-".into())).right();
    let percent = |value: Option<f64>, scale: f64| {
        or_dash(value.map(|value| format!("{}%", (value * scale).round() / scale)))
    };
    let tags = [
        version.is_stable.then(|| "stable".into()),
        (version.rules > 0).then(|| output::count(version.rules, "rule")),
    ];
    let errors = percent(measured.error_percent, 100.0);
    vec![
        Cell::new(&version.service).styled(BOLD),
        Cell::heading(tags.into_iter().flatten().collect::<Vec<String>>().join(", ")),
        percent(Some(version.configured_percent), 10_000.0),
        percent(measured.measured_percent, 10.0),
        Cell::new(format!("{:.1}", measured.requests_per_second)).right(),
        if measured.error_percent >= Some(1.0) { errors.styled(RED) } else { errors },
        or_dash(measured.p50_seconds.map(time)),
        or_dash(measured.p99_seconds.map(time)),
        Cell::new(version.ready_pods).right(),
        or_dash((!nodes.is_empty()).then(|| nodes.len().to_string())),
        or_dash((!zones.is_empty()).then(|| some_of(zones.iter(), 3))),
    ]
}

fn warnings(lines: &[String], indent: &str) -> String {
    lines
        .iter()
        .map(|line| format!("{indent}{YELLOW}warning{YELLOW:#}: {}\n", printable(line)))
        .collect()
}
