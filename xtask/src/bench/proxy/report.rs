//! The timed rows as tables.

use super::peers::{Lodesman, Peer};
use super::rounds::{AN_INGRESS, Measured, ONE_ROUTE, UNTRACED};
use super::row::Row;
use super::workload::Sample;
use crate::bench::table::markdown;

pub const CPU: fn(&Sample) -> f64 = |sample| sample.cpu_microseconds;
const P99: fn(&Sample) -> f64 = |sample| sample.p99_milliseconds.unwrap_or(f64::NAN);

pub fn tables(measured: &[Measured]) -> String {
    let those = |belongs: fn(Row) -> bool| measured.iter().filter(move |each| belongs(each.row));
    let heading = |first: &str, figure: &str| {
        let [nginx, haproxy, traefik] = Peer::ALL.map(|it| format!("Of {}'s", it.recipe().name()));
        [first.into(), "Requests/s".into(), figure.into(), nginx, haproxy, traefik]
    };
    [
        table(
            heading("Work", "CPU µs/request"),
            those(Row::compares_cpu).map(|each| beside_peers(each, CPU, 1)),
        ),
        table(
            heading("Load", "p99 ms"),
            those(Row::compares_latency).map(|each| beside_peers(each, P99, 2)),
        ),
        table(
            ["Routes", "CPU µs/request", "Of one route's"].map(String::from),
            those(Row::compares_routes).map(|each| beside_itself(each, ONE_ROUTE)),
        ),
        table(
            ["Work", "CPU µs/request", "Of an Ingress's"].map(String::from),
            those(Row::compares_apis).map(|each| beside_itself(each, AN_INGRESS)),
        ),
        table(
            ["Work", "CPU µs/request", "Of untraced"].map(String::from),
            those(|row| row == Row::Tracing).map(|each| beside_itself(each, UNTRACED)),
        ),
    ]
    .concat()
}

/// Nothing, if there are no rows.
pub fn table<const COLUMNS: usize>(
    heading: [String; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let rows = Vec::from_iter([heading].into_iter().chain(rows));
    if rows.len() > 1 { format!("\n{}", markdown(&rows)) } else { String::new() }
}

fn beside_peers(measured: &Measured, figure: fn(&Sample) -> f64, places: usize) -> [String; 6] {
    let [nginx, haproxy, traefik] = Peer::ALL.map(|it| ratio(measured, it.recipe().name(), figure));
    let rate = format!("{:.0}", measured.own_median(|sample| sample.requests_per_second));
    let own = format!("{:.places$}", measured.own_median(figure));
    [measured.row.title().into(), rate, own, nginx, haproxy, traefik]
}

fn beside_itself(measured: &Measured, baseline: &str) -> [String; 3] {
    let own = format!("{:.1}", measured.own_median(CPU));
    [measured.row.title().into(), own, ratio(measured, baseline, CPU)]
}

fn ratio(measured: &Measured, base: &str, figure: fn(&Sample) -> f64) -> String {
    measured.ratio(Lodesman::NAME, base, figure).map(|it| it.to_string()).unwrap_or_default()
}
