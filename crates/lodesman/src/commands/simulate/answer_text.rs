//! The part of `simulate`'s text output that answers a capacity question.

use std::collections::BTreeMap;

use lodesman_objects::{printable, some_of};
use lodesman_simulation::{Growth, Headroom, Shrinkage};

use super::{question::Answer, text::pending_group};
use crate::{
    columns::{Cell, align},
    output::{BOLD, count},
};

/// How many nodes, and how many reasons, are shown. JSON has them all.
const MAX_SHOWN: usize = 20;
const MAX_NAMES_PER_REASON: usize = 3;

pub fn render(answer: &Answer) -> String {
    let (title, details, conclusion) = match answer {
        Answer::Headroom(it) => {
            ("The next replica", it.stopped_by.iter().map(pending_group).collect(), headroom(it))
        }
        Answer::Growth(it) => {
            ("Not helped by new nodes", it.unhelped.iter().map(pending_group).collect(), growth(it))
        }
        Answer::Shrinkage(it) => ("Nodes that must stay", kept(it), shrinkage(it)),
    };
    let section = match details.is_empty() {
        true => details,
        false => format!("{BOLD}{title}{BOLD:#}\n{details}\n"),
    };
    format!("\n{section}{BOLD}{}{BOLD:#}\n", printable(&conclusion))
}

fn headroom(Headroom { replicas, kind, workload, stopped_by }: &Headroom) -> String {
    let bound = if stopped_by.is_none() { "at least " } else { "" };
    format!("{kind} {workload} has room for {bound}{}.", count(*replicas, "more replica"))
}

fn growth(Growth { like, useful_nodes, unhelped }: &Growth) -> String {
    let nodes = count(*useful_nodes, "more node");
    let pods = count(unhelped.iter().map(|group| group.pods.len()).sum(), "pod");
    let never =
        format!("No number of nodes like {like} places every pod: {pods} would be left over");
    match (unhelped.is_empty(), useful_nodes) {
        (true, 0) => "Every pod has a place, so no node needs to be added.".into(),
        (true, _) => format!("{nodes} like {like} would place every pod."),
        (false, 0) => format!("{never}."),
        (false, _) => format!("{never}. {nodes} would place the rest."),
    }
}

fn shrinkage(Shrinkage { removable, kept }: &Shrinkage) -> String {
    if removable.is_empty() {
        return "No node could go.".into();
    }
    let all = count(removable.len() + kept.len(), "node");
    format!("{} of {all} could go: {}.", removable.len(), some_of(removable.iter(), MAX_SHOWN))
}

fn kept(shrinkage: &Shrinkage) -> String {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    shrinkage.kept.iter().for_each(|(node, why)| by_reason.entry(why).or_default().push(node));
    let mut groups: Vec<_> = by_reason.into_iter().collect();
    groups.sort_by_key(|(_, nodes)| (std::cmp::Reverse(nodes.len()), nodes.first().copied()));
    let rows = groups.iter().take(MAX_SHOWN).map(|(reason, nodes)| {
        vec![Cell::new(some_of(nodes.iter(), MAX_NAMES_PER_REASON)), Cell::new(reason)]
    });
    let table = align(&rows.collect::<Vec<_>>());
    match groups.iter().skip(MAX_SHOWN).map(|(_, nodes)| nodes.len()).sum() {
        0 => table,
        rest => format!("{table}  and {}, which -o json lists\n", count(rest, "more node")),
    }
}
