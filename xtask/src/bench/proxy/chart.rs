//! CPU per request beside nginx's, as an SVG picture with a panel for each row.

use super::peers::{Lodesman, Peer};
use super::report::CPU;
use super::rounds::Measured;
use super::row::Row;
use crate::bench::statistics::Quartiles;

// The background shows through, so each colour has a contrast of 4 to 1 on white and on near-black.
const TEXT: &str = "#757b84";
const OWN: &str = "#1f7ae0";

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 400;
const PANEL_HEIGHT: usize = 122;
const TOP: usize = 58;
const LINE: usize = 21;
/// Where the bars start.
const AXIS: f64 = 90.0;
/// The length of nginx's bar.
const UNIT: f64 = 120.0;
/// A longer bar ends here, in a point.
const LONGEST: f64 = 2.0;

pub fn draw(measured: &[Measured]) -> String {
    // HTTP/1.1 has one panel, which shows a browser's requests if they were measured.
    let has_browser = measured.iter().any(|each| each.row == Row::Browser);
    let has_panel = |row: Row| row.compares_cpu() && !(has_browser && row == Row::Http1);
    let rows = Vec::from_iter(measured.iter().filter(|each| has_panel(each.row)));
    let (width, height) =
        (COLUMNS * PANEL_WIDTH, TOP + rows.len().div_ceil(COLUMNS) * PANEL_HEIGHT);
    let panels: String = rows.iter().enumerate().map(|(at, row)| panel(at, row)).collect();
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="14" fill="{TEXT}">
<title>CPU per request, relative to nginx</title>
<text y="18" font-size="17" font-weight="bold">CPU per request, relative to nginx</text>
<text y="39">Shorter is better. Bars are medians and lines are quartiles; a pointed bar is cut short.</text>
{panels}</svg>
"#
    )
}

fn panel(index: usize, measured: &Measured) -> String {
    let (x, y) = (index % COLUMNS * PANEL_WIDTH, TOP + index / COLUMNS * PANEL_HEIGHT);
    let bars = measured.samples.iter().zip(1..).filter_map(|((name, _), line)| {
        Some(bar(name, line * LINE + 2, &measured.ratio(name, Peer::Nginx.recipe().name(), CPU)?))
    });
    format!(
        r#"<g transform="translate({x} {y})">
<text y="15" font-weight="bold">{}</text>
{}</g>
"#,
        measured.row.title(),
        bars.collect::<String>()
    )
}

fn bar(name: &str, y: usize, ratio: &Quartiles) -> String {
    let at = |ratio: f64| AXIS + ratio.min(LONGEST) * UNIT;
    let (lower, end, upper) = (at(ratio.lower), at(ratio.median), at(ratio.upper));
    let (colour, weight, opacity) =
        if name == Lodesman::NAME { (OWN, "bold", 0.8) } else { (TEXT, "normal", 0.45) };
    let tip = if ratio.median > LONGEST { "l8 8l-8 8" } else { "v16" };
    format!(
        r#"<g transform="translate(0 {y})" fill="{colour}" font-weight="{weight}"><text y="13">{name}</text><path d="M{AXIS} 0H{end:.0}{tip}H{AXIS}z" opacity="{opacity}"/><path d="M{lower:.0} 8H{upper:.0}" stroke="{TEXT}" stroke-width="2"/><text x="{:.0}" y="13">{:.2}</text></g>
"#,
        upper + 12.0,
        ratio.median
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_that_is_cut_short_shows_it_and_keeps_its_figure() {
        let (short, long) = (Quartiles::of([0.5]), Quartiles::of([4.66]));
        assert!(bar("HAProxy", 0, &short).contains("H150v16"));
        let long = bar("Traefik", 0, &long);
        assert!(long.contains("H330l8 8") && long.contains(">4.66<"), "{long}");
    }
}
