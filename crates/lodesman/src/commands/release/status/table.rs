//! The table of versions that `release status` prints, for an Ingress's Services and for a
//! Deployment's revisions.

use lodesman_objects::{printable, some_of};
use lodesman_release::{Measured, RevisionStatus, VersionStatus};

use crate::{
    columns::{Cell, align},
    commands::release::progress::time,
    output::{self, BOLD, RED, YELLOW},
};

pub(super) const IDLE_NOTE: &str =
    "No requests just now, so these are the figures since the replicas started.";
const FIGURES: [&str; 7] = ["CONFIGURED", "MEASURED", "REQ/S", "5XX", "P50", "P99", "READY"];

pub(super) fn services(versions: &[VersionStatus]) -> String {
    let rows = versions.iter().map(|it| {
        let VersionStatus { nodes, zones, .. } = it;
        let places = [
            or_dash((!nodes.is_empty()).then(|| nodes.len().to_string())),
            or_dash((!zones.is_empty()).then(|| some_of(zones.iter(), 3))),
        ];
        let figures = figures(it.configured_percent, &it.measured, it.ready_pods);
        name(&it.service, it.is_stable, it.rules).into_iter().chain(figures).chain(places).collect()
    });
    table("SERVICE", &["NODES", "ZONES"], rows)
}

pub(super) fn revisions(versions: &[RevisionStatus]) -> String {
    let rows = versions.iter().map(|it| {
        let figures = figures(it.configured_percent, &it.measured, it.ready_pods);
        name(&it.revision, it.is_stable, it.rules).into_iter().chain(figures).collect()
    });
    table("REVISION", &[], rows)
}

pub(super) fn warnings(lines: &[String], indent: &str) -> String {
    lines
        .iter()
        .map(|line| format!("{indent}{YELLOW}warning{YELLOW:#}: {}\n", printable(line)))
        .collect()
}

fn table(first: &str, last: &[&str], rows: impl Iterator<Item = Vec<Cell>>) -> String {
    let others = FIGURES.iter().chain(last).map(|it| Cell::heading(it).right());
    let headings = [Cell::heading(first), Cell::default()].into_iter().chain(others);
    align(&[headings.collect()].into_iter().chain(rows).collect::<Vec<_>>())
}

fn name(name: &str, is_stable: bool, rules: usize) -> [Cell; 2] {
    let tags =
        [is_stable.then(|| "stable".into()), (rules > 0).then(|| output::count(rules, "rule"))];
    let tags: Vec<String> = tags.into_iter().flatten().collect();
    [Cell::new(printable(name)).styled(BOLD), Cell::heading(tags.join(", "))]
}

fn figures(configured_percent: f64, measured: &Measured, ready_pods: usize) -> [Cell; 7] {
    let percent = |value: Option<f64>, scale: f64| {
        or_dash(value.map(|value| format!("{}%", (value * scale).round() / scale)))
    };
    let errors = percent(measured.error_percent, 100.0);
    [
        percent(Some(configured_percent), 10_000.0),
        percent(measured.measured_percent, 10.0),
        Cell::new(format!("{:.1}", measured.requests_per_second)).right(),
        if measured.error_percent >= Some(1.0) { errors.styled(RED) } else { errors },
        or_dash(measured.p50_seconds.map(time)),
        or_dash(measured.p99_seconds.map(time)),
        Cell::new(ready_pods).right(),
    ]
}

fn or_dash(text: Option<String>) -> Cell {
    Cell::new(text.unwrap_or_else(|| "-".into())).right()
}
