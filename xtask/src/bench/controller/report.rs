//! The figures as tables.

use std::time::Duration;

use super::kind::Kind;
use super::measure::Figures;
use crate::bench::table::markdown;

/// Rows come in order of size, and at each size Lodesman's is the first.
pub struct Row {
    pub name: &'static str,
    pub version: String,
    pub size: u32,
    pub figures: Figures,
}

pub fn figures(kind: Kind, rows: &[Row], deadline: Duration) -> String {
    let heading = [
        "Controller",
        kind.plural(),
        "Start-up s",
        "Resident MiB",
        "Peak MiB",
        "Edit to effect ms",
        "API write ms",
        "Edits",
    ];
    let mut table = vec![heading.map(String::from)];
    for Row { name, version, size, figures } in rows {
        let (edits, memory) = (figures.edits.as_ref(), figures.memory.as_ref());
        let late_edit = || figures.start_seconds.map(|_| format!("over {}", deadline.as_millis()));
        let start = figures.start_seconds.map(|seconds| format!("{seconds:.2}"));
        let cells = [
            Some(format!("{name} {version}")),
            Some(size.to_string()),
            start.or_else(|| Some(format!("over {}", deadline.as_secs()))),
            memory.map(|memory| format!("{:.1}", memory.resident_mebibytes)),
            memory.map(|memory| format!("{:.1}", memory.peak_mebibytes)),
            edits.map(|edits| format!("{:.1}", edits.effect_milliseconds)).or_else(late_edit),
            edits.map(|edits| format!("{:.1}", edits.write_milliseconds.median)),
            edits.map(|edits| edits.count.to_string()),
        ];
        table.push(cells.map(or_dash));
    }
    markdown(&table)
}

/// The figures that only HTTPRoutes have, and the two that are judged against the API server's own.
pub fn turnover(rows: &[Row], batch: u32, deadline: Duration) -> String {
    let heading = [
        "Controller",
        "HTTPRoutes",
        "Edit to effect / write",
        &format!("Creating {batch} s"),
        "Their status s",
        "Status / creating",
        "Creating with no controller s",
        "Failed in churn",
    ];
    let mut table = vec![heading.map(String::from)];
    for Row { name, version, size, figures } in rows {
        let (edits, batch) = (figures.edits.as_ref(), figures.batch.as_ref());
        let edit = edits.map(|it| it.effect_milliseconds.median / it.write_milliseconds.median);
        let late = |has_begun: bool| has_begun.then(|| format!("over {} s", deadline.as_secs()));
        let number = |value: Option<f64>| value.map(|value| format!("{value:.2}"));
        let churn = figures.churn.as_ref().map(|it| format!("{} of {}", it.failures, it.requests));
        let cells = [
            Some(format!("{name} {version}")),
            Some(size.to_string()),
            number(edit),
            number(batch.map(|batch| batch.create_seconds)),
            batch.map(|batch| match batch.status_seconds {
                Some(seconds) => format!("{seconds:.2}"),
                None => format!("over {:.0}", batch.create_seconds + deadline.as_secs_f64()),
            }),
            number(batch.and_then(|batch| Some(batch.status_seconds? / batch.create_seconds))),
            number(figures.quiet_create_seconds),
            churn.or_else(|| late(batch.is_some())),
        ];
        table.push(cells.map(or_dash));
    }
    markdown(&table)
}

/// Lodesman over each peer at each size, then each contender over itself at the smallest size.
pub fn ratios(rows: &[Row]) -> String {
    let mut table = vec![["Ratio", "Start-up", "Resident", "Edit to effect"].map(String::from)];
    for same_size in rows.chunk_by(|one, next| one.size == next.size) {
        let lodesman = &same_size[0];
        for peer in &same_size[1..] {
            let label = format!("{} / {} at {}", lodesman.name, peer.name, peer.size);
            table.push(ratio(label, lodesman, peer));
        }
    }
    for row in rows {
        let smallest = rows.iter().find(|other| other.name == row.name);
        if let Some(base) = smallest.filter(|base| base.size < row.size) {
            table.push(ratio(
                format!("{} at {} / at {}", row.name, row.size, base.size),
                row,
                base,
            ));
        }
    }
    markdown(&table)
}

fn ratio(label: String, row: &Row, base: &Row) -> [String; 4] {
    let of = |figure: fn(&Figures) -> Option<f64>| {
        let both = figure(&row.figures).zip(figure(&base.figures));
        or_dash(both.map(|(value, base)| format!("{:.3}", value / base)))
    };
    [
        label,
        of(|figures| figures.start_seconds),
        of(|figures| Some(figures.memory.as_ref()?.resident_mebibytes)),
        of(|figures| Some(figures.edits.as_ref()?.effect_milliseconds.median)),
    ]
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "–".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(name: &'static str, size: u32, start_seconds: Option<f64>) -> Row {
        let figures = Figures { start_seconds, ..Figures::default() };
        Row { name, version: "1.0".to_owned(), size, figures }
    }

    /// The given cells of each line under the heading.
    fn cells(table: &str, columns: [usize; 2]) -> Vec<[&str; 2]> {
        let lines = table.lines().skip(2).map(|line| Vec::from_iter(line.split('|').skip(1)));
        lines.map(|cells| columns.map(|column| cells[column].trim())).collect()
    }

    #[test]
    fn ratios_compare_peers_and_sizes_and_leave_out_what_was_not_measured() {
        let rows = [
            row("Lodesman", 10, Some(1.0)),
            row("Peer", 10, Some(4.0)),
            row("Lodesman", 100, Some(8.0)),
            row("Peer", 100, None),
        ];
        let expected = [
            ["Lodesman / Peer at 10", "0.250"],
            ["Lodesman / Peer at 100", "–"],
            ["Lodesman at 100 / at 10", "8.000"],
            ["Peer at 100 / at 10", "–"],
        ];
        assert_eq!(cells(&ratios(&rows), [0, 1]), expected);
    }

    #[test]
    fn only_the_step_that_missed_the_deadline_is_shown_as_over_it() {
        let rows = [row("Peer", 10, Some(4.0)), row("Peer", 100, None)];
        let table = figures(Kind::Ingress, &rows, Duration::from_secs(45));
        assert_eq!(cells(&table, [2, 5]), [["4.00", "over 45000"], ["over 45", "–"]]);
    }
}
