//! `lodesman release status`: prints a table of each release's versions, once or repeatedly.

mod deployments;
mod table;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use anyhow::Error;
use clap::Args;
use lodesman_objects::{Report, Severity, printable, some_of};
use lodesman_release::{Monitor, ReleaseStatus};

use self::table::{IDLE_NOTE, warnings};
use super::{SiteFlags, Target, deployment, follow, parse_target, progress::time};
use crate::{
    flags::compat,
    output::{self, BOLD, DIM, Format, RED, YELLOW},
};

const REFRESH: Duration = Duration::from_secs(2);
const NO_RELEASE: &str = "No release: no Deployment has had a canary, and no path is split between Services.\n\
    Annotate a Deployment with lodesman/canary=true and change its image, or list two Services under\n\
    one path and use `lodesman release shift`.\n";

/// Show each version's share, traffic, errors, latency and pods
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release status\n  \
                        lodesman release status shop --watch\n  \
                        lodesman release status deploy/shop --wait")]
pub struct Status {
    /// An Ingress's name, httproute/NAME, grpcroute/NAME or deploy/NAME [default: every release of the namespace]
    #[arg(value_parser = parse_target)]
    target: Option<Target>,

    /// Follow the release to its verdict; exit with 0 if it passed, 1 if not, and 3 if a person has to decide or it went unjudged
    #[arg(long, requires = "target", conflicts_with_all = ["watch", "window"])]
    wait: bool,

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
        let site = self.site.open().await?;
        match self.target.as_ref().filter(|_| self.wait) {
            Some(Target::Document(name)) => {
                return follow::wait_for_run(&site, name, self.output).await;
            }
            Some(Target::Deployment(name)) => {
                return deployment::wait::wait(&site, name, self.output).await;
            }
            None => {}
        }
        let window = self.window.unwrap_or(if self.watch { 5 * REFRESH } else { REFRESH });
        let mut monitor = Monitor::new(&site, window);
        let mut look = async || monitor.look_at(self.target.as_ref()).await;
        let mut status = look().await.map_err(Error::msg)?;
        if !self.watch {
            if has_versions(&status) && !status.replicas.is_empty() {
                tokio::time::sleep(window).await;
                status = look().await.map_err(Error::msg)?;
            }
            match self.output {
                Format::Json => output::print_json(&status)?,
                Format::Text => output::print(&render(&status))?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        loop {
            tokio::time::sleep(REFRESH.min(window)).await;
            let text = match (look().await, self.output) {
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

/// Whether there is any traffic to measure.
fn has_versions(status: &lodesman_release::Status) -> bool {
    !status.releases.is_empty() || status.deployments.iter().any(|it| !it.versions.is_empty())
}

fn render(status: &lodesman_release::Status) -> String {
    let has_figures = !status.replicas.is_empty();
    let deployments = status.deployments.iter().map(|each| deployments::render(each, has_figures));
    let mut releases: String =
        deployments.chain(status.releases.iter().map(|each| release(each, has_figures))).collect();
    if releases.is_empty() {
        releases = NO_RELEASE.into();
    }
    let source = match (has_versions(status), status.replicas.len()) {
        (false, _) | (_, 0) => String::new(),
        (_, count) => format!(
            "{DIM}Over {}, from {}.{DIM:#}\n",
            time(status.window_seconds),
            output::count(count, "replica")
        ),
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
    text += &table::services(versions);
    if release.is_idle && has_figures {
        text += &format!("  {DIM}{IDLE_NOTE}{DIM:#}\n");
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
