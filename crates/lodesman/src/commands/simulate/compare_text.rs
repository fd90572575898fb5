//! The table of `simulate --compare`, with one column for each configuration.

use std::collections::BTreeSet;

use lodesman_simulation::{Drain, Summary};

use crate::{
    columns::{Cell, align},
    output::BLUE,
};

pub fn render(sides: &[Summary; 2]) -> String {
    let name = |side: &Summary| Cell::heading(side.config.as_deref().unwrap_or("default")).right();
    let mut rows = vec![vec![Cell::default(), name(&sides[0]), name(&sides[1])]];
    let mut row = |title: &str, value: &dyn Fn(&Summary) -> Option<String>| {
        let values = sides.each_ref().map(value);
        if values != [None, None] {
            let style = if values[0] == values[1] { <_>::default() } else { BLUE };
            let cells =
                values.map(|it| Cell::new(it.as_deref().unwrap_or("-")).styled(style).right());
            rows.push([Cell::new(title)].into_iter().chain(cells).collect());
        }
    };
    let if_any = |number: usize| (number > 0).then(|| number.to_string());
    row("Pods placed", &|side| Some(side.placed.to_string()));
    row("Pods left over", &|side| Some(side.left_over.to_string()));
    row("  of them, drained", &|side| if_any(side.forecast.drain.as_ref().map(Drain::stranded)?));
    row("Pods evicted", &|side| if_any(side.evicted));
    row("Pods of other schedulers", &|side| if_any(side.skipped));
    row("Nodes used", &|side| {
        Some(format!("{} of {}", side.nodes_used, side.forecast.nodes.len()))
    });
    let resources: BTreeSet<_> = sides.iter().flat_map(|side| side.utilisation.keys()).collect();
    for resource in resources {
        let share = |side: &Summary| Some(format!("{:.1}%", side.utilisation.get(resource)?));
        row(&format!("Utilisation of those, {resource}"), &share);
    }
    row("Most pods of a workload on a node", &|side| if_any(side.spread.most_on_one_node));
    row("Worst zone skew of a workload", &|side| Some(side.spread.zone_skew?.to_string()));
    align(&rows)
}
