//! The text output of `explain pod`: a summary, then the scores of the nodes that fit, then the
//! reasons of those that don't.

use std::collections::HashMap;

use lodesman_objects::{Life, Pod, Resources, printable, some_of};
use lodesman_scheduler::{Explanation, FilterFailure, NodeResult, Preemption, plan::PluginId};

use crate::{
    columns::{Cell, align},
    output::{BOLD, DIM, GREEN, RED, count},
};

const MAX_TIES: usize = 5;
// These keep the page short in a large cluster. JSON has every node.
const MAX_FITTING: usize = 10;
const MAX_GROUPS: usize = 10;
/// If more nodes than this fail for the same reasons, only the nearest miss is shown in full.
const MAX_ALIKE: usize = 3;

pub fn render(pod: &Pod, answer: Result<&Explanation, String>) -> String {
    let mut text = line("Pod", &format!("{}, priority {}", pod.key, pod.spec.priority));
    text += &line("Requests", &amounts(&pod.spec.requests));
    text += &state(pod).map(|state| line("State", &state)).unwrap_or_default();
    let explanation = match answer {
        Ok(explanation) => explanation,
        Err(message) => return text + &line("Outcome", &message),
    };
    text += &line("Profile", &explanation.profile);
    if let Some(held) = &explanation.held {
        text += &line("Held", &format!("{held}; the rest applies once the pod is released"));
    }

    let (fitting, rejected): (Vec<_>, Vec<_>) =
        explanation.nodes.iter().partition(|each| each.reasons.is_empty());
    text += &line("Outcome", &outcome(explanation, fitting.len()));
    text += &explanation.message.as_ref().map(|event| line("Event", event)).unwrap_or_default();
    text += &explanation.preemption.as_ref().map(victims).unwrap_or_default();
    if !fitting.is_empty() {
        text += &format!("\n{BOLD}Nodes that fit{BOLD:#}, best first, with weighted scores\n");
        text += &scores(&fitting, explanation);
    }
    if !rejected.is_empty() {
        text += &format!("\n{BOLD}Nodes that do not fit{BOLD:#}, nearest miss first\n");
        text += &reasons(&rejected);
    }
    text
}

/// Words one reason why a node doesn't fit.
pub fn describe(FilterFailure { reason, detail, .. }: &FilterFailure) -> String {
    // kube-scheduler's reasons follow a count, as in "3 node(s) were unschedulable". Here they are
    // about one node.
    let reason = reason.strip_prefix("node(s) ").unwrap_or(reason).replace("were ", "is ");
    detail.as_ref().map_or_else(|| reason.clone(), |detail| format!("{reason}: {detail}"))
}

fn line(title: &str, text: &str) -> String {
    format!("{BOLD}{title:10}{BOLD:#}{}\n", printable(text))
}

fn amounts(requests: &Resources) -> String {
    let each =
        requests.iter().map(|(name, amount)| format!("{} {}", name.as_str(), name.show(amount)));
    let all: Vec<_> = each.collect();
    if all.is_empty() { "nothing".into() } else { all.join(", ") }
}

fn state(pod: &Pod) -> Option<String> {
    let state = match (pod.life, &pod.node) {
        (Life::Finished, _) => "finished".into(),
        (Life::Terminating | Life::Preempted, _) => "terminating".into(),
        (Life::Active, Some(node)) => format!("bound to {node}"),
        (Life::Active, None) => {
            return Some(format!("nominated to {}", pod.nominated_node.as_ref()?));
        }
    };
    Some(format!("{state}; explained as if it were pending"))
}

fn outcome(explanation: &Explanation, fitting: usize) -> String {
    let fits = format!("fits {fitting} of {}", count(explanation.nodes.len(), "node"));
    match (&explanation.best[..], &explanation.preemption) {
        ([], None) => format!("{fits}, and stays Pending"),
        ([], Some(preemption)) => {
            let victims = count(preemption.victims.len(), "pod");
            format!("{fits}; preemption would evict {victims} from {}", preemption.node)
        }
        ([best], _) => format!("{fits}, and goes to {best}"),
        (best, _) => format!("{fits}, and goes to any of {}", some_of(best.iter(), MAX_TIES)),
    }
}

fn victims(preemption: &Preemption) -> String {
    let heading = ["POD", "PRIORITY", "REQUESTS"].map(Cell::heading).into();
    let rows = preemption.victims.iter().map(|victim| {
        let priority = Cell::new(victim.spec.priority).right();
        vec![
            Cell::new(&victim.key).styled(RED),
            priority,
            Cell::new(amounts(&victim.spec.requests)),
        ]
    });
    let breach = match preemption.budget_violations {
        0 => String::new(),
        number => format!(", {number} against a disruption budget"),
    };
    let table = align(&[heading].into_iter().chain(rows).collect::<Vec<_>>());
    format!("\n{BOLD}To be evicted{BOLD:#} from {}{breach}\n{table}", printable(&preemption.node))
}

fn scores(fitting: &[&NodeResult], explanation: &Explanation) -> String {
    let plugins = fitting.first().into_iter().flat_map(|first| &first.scores);
    let mut heading = vec![Cell::heading("NODE"), Cell::heading("TOTAL").right()];
    heading.extend(plugins.map(|(plugin, _)| Cell::heading(short_name(*plugin)).right()));
    let rows = fitting.iter().take(MAX_FITTING).map(|result| {
        let is_best = explanation.best.binary_search(&result.node).is_ok();
        let style = if is_best { GREEN } else { <_>::default() };
        let mut row = vec![Cell::new(&result.node).styled(style)];
        row.push(Cell::new(result.total).styled(style.bold()).right());
        row.extend(result.scores.iter().map(|(_, score)| Cell::new(score).right()));
        row.extend(is_best.then(|| Cell::new("best").styled(GREEN)));
        row
    });
    let table = align(&[heading].into_iter().chain(rows).collect::<Vec<_>>());
    table + &omitted(fitting.len().saturating_sub(MAX_FITTING))
}

fn omitted(nodes: usize) -> String {
    match nodes {
        0 => String::new(),
        _ => format!("  and {}, which -o json lists\n", count(nodes, "more node")),
    }
}

/// A plugin's name for a column heading. With all names in full, the table is too wide for a
/// terminal.
fn short_name(plugin: PluginId) -> String {
    match plugin {
        PluginId::NodeResourcesBalancedAllocation => "BalancedAllocation".into(),
        _ => plugin.to_string(),
    }
}

/// Groups the nodes that fail for the same reasons, in the order of each group's nearest miss.
fn by_reasons<'a>(rejected: &[&'a NodeResult]) -> Vec<Vec<&'a NodeResult>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for &result in rejected {
        let mut reasons: Vec<_> = result.reasons.iter().map(|each| &each.reason).collect();
        reasons.dedup();
        let place = *places.entry(reasons).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(result),
            None => groups.push(vec![result]),
        }
    }
    groups
}

fn reasons(rejected: &[&NodeResult]) -> String {
    let groups = by_reasons(rejected);
    let mut rows = vec![["NODE", "PLUGIN", "REASON"].map(Cell::heading).into()];
    for group in groups.iter().take(MAX_GROUPS) {
        let (shown, rest) = group.split_at(if group.len() > MAX_ALIKE { 1 } else { group.len() });
        shown.iter().for_each(|result| rows.extend(rows_of(result)));
        if !rest.is_empty() {
            let names = some_of(rest.iter().map(|result| &result.node), MAX_ALIKE);
            let likewise = format!("likewise {}: {names}", count(rest.len(), "node"));
            rows.push(vec![Cell::default(), Cell::default(), Cell::new(likewise).styled(DIM)]);
        }
    }
    align(&rows) + &omitted(groups.iter().skip(MAX_GROUPS).map(Vec::len).sum())
}

/// A row for each of one node's reasons.
fn rows_of(result: &NodeResult) -> impl Iterator<Item = Vec<Cell>> {
    let names = [&*result.node].into_iter().chain(std::iter::repeat(""));
    names.zip(&result.reasons).map(|(name, finding)| {
        vec![Cell::new(name), Cell::new(finding.plugin).styled(DIM), Cell::new(describe(finding))]
    })
}
