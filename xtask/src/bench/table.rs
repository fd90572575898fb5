//! Markdown tables that also line up in a terminal.

/// The first row is the heading. The first column is text, and the others are figures.
pub fn markdown<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max)
    });
    let line = |cell: &dyn Fn(usize, usize) -> String| {
        let cells: Vec<_> = (0..COLUMNS).map(|column| cell(column, widths[column])).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        table += &line(&|column, width| match column {
            0 => format!("{:<width$}", row[column]),
            _ => format!("{:>width$}", row[column]),
        });
        if index == 0 {
            table += &line(&|column, width| match column {
                0 => "-".repeat(width),
                _ => format!("{:->width$}", ":"),
            });
        }
    }
    table
}
