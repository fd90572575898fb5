//! Lays out tables as aligned columns of text. Control characters in a cell are escaped, so a cell
//! may hold text from a user's objects.

use clap::builder::styling::Style;
use lodesman_objects::printable;

use crate::output::DIM;

#[derive(Clone, Default)]
pub struct Cell {
    text: String,
    style: Style,
    is_right_aligned: bool,
}

impl Cell {
    pub fn new(text: impl ToString) -> Self {
        Self { text: printable(&text.to_string()).into_owned(), ..Self::default() }
    }

    pub fn heading(text: impl ToString) -> Self {
        Self::new(text).styled(DIM)
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub fn right(self) -> Self {
        Self { is_right_aligned: true, ..self }
    }
}

/// Renders the rows as a table, with one indented line for each.
pub fn align(rows: &[Vec<Cell>]) -> String {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = cell.text.chars().count().max(widths[column]);
    }
    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        for (Cell { text, style, is_right_aligned }, width) in row.iter().zip(&widths) {
            let padding = " ".repeat(width - text.chars().count());
            let (before, after) = if *is_right_aligned { (&*padding, "") } else { ("", &*padding) };
            let style = if text.is_empty() { Style::new() } else { *style };
            line += &format!("  {before}{style}{text}{style:#}{after}");
        }
        table += line.trim_end();
        table.push('\n');
    }
    table
}
