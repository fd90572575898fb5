//! The text output of `simulate`. The summary comes last, so that it is still on the screen after a
//! long output.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::{Key, Name, ResourceName, printable, some_of};
use lodesman_simulation::{Eviction, Forecast, NodeLoad, PendingGroup, Placement};

use super::drain_text;
use crate::{
    columns::{Cell, align},
    commands::explain::describe,
    output::{BOLD, DIM, GREEN, RED, count},
};

/// Above this, the pods of a workload share a line. JSON has them all.
const MAX_PLACEMENTS: usize = 40;
const MAX_NAMES: usize = 6;
const BAR_WIDTH: usize = 12;

pub fn render(forecast: &Forecast) -> String {
    let sections = [
        ("Placed", placements(&forecast.placed)),
        ("Nodes", nodes(&forecast.nodes)),
        ("Evicted", evictions(&forecast.evicted)),
        ("Not placed", forecast.unplaced.iter().map(pending_group).collect()),
        ("Left to other schedulers", forecast.skipped.iter().map(pending_group).collect()),
    ];
    let sections = sections.into_iter().filter(|(_, body)| !body.is_empty());
    let text: String =
        sections.map(|(title, body)| format!("{BOLD}{title}{BOLD:#}\n{body}\n")).collect();
    let drain = forecast.drain.as_ref().map(|drain| format!("\n{}", drain_text::render(drain)));
    format!("{text}{BOLD}{}{BOLD:#}\n{}", summary(forecast), drain.unwrap_or_default())
}

/// What is requested of each node, as bars: CPU, memory, and whatever else a pod requests.
pub fn nodes(loads: &[NodeLoad]) -> String {
    if loads.is_empty() {
        return String::new();
    }
    let requested = loads.iter().flat_map(|load| load.requested.iter().map(|(name, _)| name));
    let resources: BTreeSet<_> =
        requested.chain([ResourceName::Cpu, ResourceName::Memory]).collect();
    let mut heading = vec![Cell::heading("NODE"), Cell::heading("PODS").right()];
    heading.push(Cell::heading("NEW").right());
    for resource in &resources {
        heading.extend([Cell::heading(resource.as_str().to_uppercase()), Cell::default()]);
    }
    let rows = loads.iter().map(|load| {
        let mut row = vec![Cell::new(&load.name)];
        row.push(Cell::new(format!("{}/{}", load.pods, load.pod_limit)).right());
        row.push(Cell::new(load.new_pods).right());
        row.extend(resources.iter().flat_map(|resource| gauge(load, resource)));
        row
    });
    align(&[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

/// Draws a share as a bar. The bar is empty only at exactly 0, and full only at 100% or more.
fn bar(share: f64, width: usize) -> String {
    let filled = match share {
        1.0.. => width,
        _ if share > 0.0 => ((share * width as f64).round() as usize).clamp(1, width - 1),
        _ => 0,
    };
    "█".repeat(filled) + &"░".repeat(width - filled)
}

pub fn summary(forecast: &Forecast) -> String {
    let pods = |groups: &[PendingGroup]| groups.iter().map(|each| each.pods.len()).sum::<usize>();
    let (placed, unplaced) = (forecast.placed.len(), pods(&forecast.unplaced));
    let mut parts = vec![match placed + unplaced {
        0 => "No pods to place".into(),
        all => format!("{placed} of {} placed", count(all, "pod")),
    }];
    let others = [
        (forecast.evicted.len(), "evicted"),
        (pods(&forecast.skipped), "left to other schedulers"),
    ];
    parts.extend(others.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")));
    let used = forecast.nodes.iter().filter(|node| node.pods > 0).count();
    format!("{}; {used} of {} in use.", parts.join(", "), count(forecast.nodes.len(), "node"))
}

fn gauge(load: &NodeLoad, resource: &ResourceName) -> [Cell; 2] {
    let (used, all) = (load.requested.get(resource), load.allocatable.get(resource));
    if used == 0 && all == 0 {
        return [Cell::new("-").styled(DIM), Cell::default()];
    }
    // A DeviceClass may serve such a resource, so the node need not be overfull.
    if all == 0 && matches!(resource, ResourceName::Scalar(name) if name.contains('/')) {
        return [Cell::new("not advertised").styled(DIM), Cell::new(used).styled(DIM)];
    }
    let share = used as f64 / all.max(1) as f64;
    let percent = i128::from(used) * 100 / i128::from(all.max(1));
    let style = if percent >= 90 { RED } else { GREEN };
    [
        Cell::new(format!("{} {percent:>3}%", bar(share, BAR_WIDTH))).styled(style),
        Cell::new(format!("{}/{}", resource.show(used), resource.show(all))).styled(DIM),
    ]
}

fn placements(placed: &[Placement]) -> String {
    if placed.len() <= MAX_PLACEMENTS {
        let row =
            |each: &Placement| vec![Cell::new(&each.pod), Cell::new(format!("→ {}", each.node))];
        return align(&placed.iter().map(row).collect::<Vec<_>>());
    }
    let mut groups = BTreeMap::<Key, (&Key, BTreeMap<&Name, usize>)>::new();
    for Placement { pod, node } in placed {
        let stem = pod.name.rsplit_once('-').map_or(&*pod.name, |(stem, _)| stem);
        let (_, nodes) = groups.entry(pod.sibling(stem)).or_insert((pod, BTreeMap::new()));
        *nodes.entry(node).or_default() += 1;
    }
    let rows = groups.iter().map(|(stem, (first, nodes))| {
        let pods = nodes.values().sum();
        let name = if pods == 1 { first.to_string() } else { format!("{stem}-*") };
        vec![Cell::new(name), Cell::new(count(pods, "pod")).right(), Cell::new(spread(nodes))]
    });
    align(&rows.collect::<Vec<_>>())
}

/// Describes where a workload's pods went, given how many are on each node.
fn spread(nodes: &BTreeMap<&Name, usize>) -> String {
    if nodes.len() > MAX_NAMES {
        let most = nodes.values().max().unwrap_or(&0);
        return format!("→ {} nodes, at most {most} on each", nodes.len());
    }
    let each = nodes.iter().map(|(node, pods)| format!("{node} ×{pods}"));
    format!("→ {}", some_of(each, MAX_NAMES))
}

fn evictions(evicted: &[Eviction]) -> String {
    let row = |Eviction { pod, node, by }: &Eviction| {
        let cause = by.as_ref().map(|by| format!(", for {by}")).unwrap_or_default();
        vec![Cell::new(pod).styled(RED), Cell::new(format!("from {node}{cause}"))]
    };
    align(&evicted.iter().map(row).collect::<Vec<_>>())
}

pub fn pending_group(PendingGroup { pods, message, nearest_miss }: &PendingGroup) -> String {
    let pods = some_of(pods.iter(), MAX_NAMES);
    let mut lines = message.replace(". preemption: ", ".\npreemption: ");
    if let Some(miss) = nearest_miss {
        let reasons: Vec<_> = miss.reasons.iter().map(describe).collect();
        lines += &format!("\nnearest miss: {} ({})", miss.node, printable(&reasons.join("; ")));
    }
    let lines: String = lines.lines().map(|line| format!("    {}\n", printable(line))).collect();
    format!("  {RED}{}{RED:#}\n{lines}", printable(&pods))
}
