//! The part of `simulate`'s text output that shows where the pods of drained nodes go.

use lodesman_objects::{printable, some_of};
use lodesman_simulation::{Drain, Move};

use crate::{
    columns::{Cell, align},
    output::{BOLD, DIM, GREEN, RED, count},
};

pub fn render(drain: &Drain) -> String {
    let row = |each: &Move| {
        let to = match &each.to {
            Some(to) if drain.has_moved(each) => Cell::new(format!("→ {to}")).styled(GREEN),
            Some(to) => Cell::new(format!("→ {to}, as it tolerates the cordon")).styled(RED),
            None => Cell::new("→ not placed").styled(RED),
        };
        vec![Cell::new(&each.pod), Cell::new(&each.from), to]
    };
    let stays = |pod| vec![Cell::new(pod), Cell::new("stays").styled(DIM)];
    let rows: Vec<_> = drain.pods.iter().map(row).chain(drain.staying.iter().map(stays)).collect();
    let mut text = match rows.is_empty() {
        true => String::new(),
        false => format!("{BOLD}Drained{BOLD:#}\n{}\n", align(&rows)),
    };
    let nodes = some_of(drain.nodes.iter(), usize::MAX);
    let (all, stranded) = (count(drain.pods.len(), "pod"), drain.stranded());
    let conclusion = match stranded {
        0 if drain.pods.is_empty() => format!("Draining {nodes} moves no pod."),
        0 => format!("Draining {nodes} fits: {all} would be placed elsewhere."),
        _ => format!(
            "Draining {nodes} does not fit: {stranded} of {all} would not be placed elsewhere."
        ),
    };
    text += &format!("{BOLD}{}{BOLD:#}\n", printable(&conclusion));
    for budget in &drain.blocked_by {
        let line = format!("The disruption budget {budget} allows no eviction now.");
        text += &format!("{RED}{}{RED:#}\n", printable(&line));
    }
    text
}
