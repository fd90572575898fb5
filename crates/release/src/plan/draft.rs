//! Finds the annotations that give each route of an Ingress its target shares.
//!
//! Each candidate is compiled with the real router. It is accepted only if the target routes get
//! their shares and no other route changes.

use std::{collections::BTreeMap, sync::Arc};

use lodesman_compile::{match_entries, weight_entries};
use lodesman_objects::Name;
use lodesman_route::Route;

use super::{
    State,
    target::{Target, Targets},
};
use crate::{
    Document,
    layout::{self, share},
};

const MATCH_MODE: &str = "lodesman/match-mode";

pub(super) struct Draft {
    pub document: Document,
    pub routes: Vec<Arc<Route>>,
    pub removed_rules: Vec<String>,
    pub sets_pin: bool,
}

type Weights<'s> = BTreeMap<&'s Name, u64>;
type Entries = Vec<(Name, String)>;

/// Tries the obvious weights first, then two alternatives. All routes of an Ingress share one list
/// of weights, so the obvious ones may change another route too.
pub(super) fn find(state: &State, targets: &Targets) -> Result<Draft, String> {
    if targets.routes.is_empty() {
        return Ok(Draft {
            document: state.document.clone(),
            routes: Vec::new(),
            removed_rules: Vec::new(),
            sets_pin: false,
        });
    }
    let plain = plain_weights(&targets.routes);
    let listed = weight_entries(state.weights)?;
    let current = |name: &Name| listed.iter().find(|(each, _)| each == name)?.1.parse::<u64>().ok();
    // First alternative: a Service that is to get 100% keeps the weight that it has, since any
    // weight above 0 will do.
    let kept = plain.iter().map(|(&name, &weight)| match current(name) {
        Some(own @ 1..) if targets.is_final && weight > 0 => (name, own),
        _ => (name, weight),
    });
    // Second alternative: list the other Services of those routes with weight 0. Once any Service
    // of a route has a weight, one that is not listed would weigh 100.
    let neighbours =
        state.groups.iter().filter(|group| group.members.iter().any(|name| targets.holds(name)));
    let unlisted =
        neighbours.flat_map(|group| &group.members).filter(|name| current(name).is_none());
    let fenced = unlisted.map(|name| (name, 0)).chain(plain.clone());
    let others: [Weights; 2] = [kept.collect(), fenced.collect()];
    attempt(state, targets, &plain).or_else(|fault| {
        others.iter().find_map(|weights| attempt(state, targets, weights).ok()).ok_or(fault)
    })
}

/// Sets `pin` after a promotion. The manifest may still hold a preview rule for the promoted
/// Service. When that is applied again, the rule would otherwise gate the Service, and send
/// everybody else back to the old one.
pub(super) fn pin(draft: &mut Draft, state: &State, targets: &Targets) -> Result<(), String> {
    if draft.document.as_ingress().is_some() && !is_pinned(&draft.document) {
        let pinned = draft.document.with(MATCH_MODE, Some("pin".into()));
        let routes = layout::routes([&pinned], state.backends, state.prefix);
        routes.iter().try_for_each(|route| prove(route, state, targets)).map_err(|cause| {
            format!("`{MATCH_MODE}: pin` is not set, so a rule that is applied again would undo the promotion: {cause}")
        })?;
        draft.document = pinned;
    }
    Ok(())
}

fn is_pinned(ingress: &Document) -> bool {
    ingress.annotation(MATCH_MODE).is_some_and(|mode| mode.trim().eq_ignore_ascii_case("pin"))
}

/// The shares as weights that add up to 100, or to the smallest power of ten at which all are whole
/// numbers.
pub(super) fn plain_weights<'s>(targets: &[Target<'s>]) -> Weights<'s> {
    let shares = targets.iter().flat_map(|target| &target.shares);
    let weights: Weights = shares.map(|(name, share)| (*name, share.millionths())).collect();
    let divides = |divisor: &u64| weights.values().all(|weight| weight % divisor == 0);
    let divisor = [10_000, 1_000, 100, 10].into_iter().find(divides).unwrap_or(1);
    weights.iter().map(|(name, weight)| (*name, weight / divisor)).collect()
}

fn attempt(state: &State, targets: &Targets, weights: &Weights) -> Result<Draft, String> {
    let annotation = |name| format!("{}/{name}", state.prefix);
    let (mut lines, _) = without(state.weights, weight_entries, |name| weights.contains_key(name))?;
    lines.push(joined(
        weights.iter().map(|(name, weight)| (Name::clone(name), weight.to_string())).collect(),
    ));
    let mut ingress = state.document.with(&annotation("service-weight"), Some(lines.join("\n")));

    let (lines, removed) = without(state.rules, match_entries, |name| targets.holds(name))?;
    let sets_pin = !removed.is_empty() && !targets.is_final && !is_pinned(&state.document);
    if sets_pin {
        ingress = ingress.with(MATCH_MODE, Some("pin".into()));
    }
    let removed = if targets.is_final { removed } else { Vec::new() };
    if !removed.is_empty() {
        let text = lines.join("\n");
        let has_entries = !match_entries(&text)?.is_empty();
        ingress = ingress.with(&annotation("service-match"), has_entries.then_some(text));
    }
    let routes = layout::routes([&ingress], state.backends, state.prefix);
    routes.iter().try_for_each(|route| prove(route, state, targets))?;
    let removed_rules = removed.into_iter().map(|rule| joined(vec![rule])).collect();
    Ok(Draft { document: ingress, routes, removed_rules, sets_pin })
}

pub(super) fn prove(route: &Route, state: &State, targets: &Targets) -> Result<(), String> {
    let (name, split) = (route.name(), route.split());
    let Some(target) = targets.routes.iter().find(|target| target.group.route == name) else {
        return match state.splits.get(&name) == Some(&split) {
            true => Ok(()),
            false => Err(format!(
                "the route {name} would change too, as an Ingress's routes share their weights, rules and match mode; \
                 move it to an Ingress of its own"
            )),
        };
    };
    match target.shares.iter().find(|(service, wanted)| {
        (share(&split.unmatched, service) - wanted.fraction()).abs() > 1e-9
    }) {
        Some((service, wanted)) => Err(format!(
            "no weights give {service} {wanted} of {name} and the other routes their shares; shift one Service at a time"
        )),
        None => Ok(()),
    }
}

/// Removes some Services' entries from an annotation. Returns the remaining lines and the removed
/// entries. A line that loses nothing stays exactly as it was written.
fn without(
    text: &str,
    read: fn(&str) -> Result<Entries, String>,
    goes: impl Fn(&Name) -> bool,
) -> Result<(Vec<String>, Entries), String> {
    let (mut lines, mut removed) = (Vec::new(), Vec::new());
    for line in text.trim_end().lines() {
        let (gone, kept): (Entries, Entries) =
            read(line)?.into_iter().partition(|(name, _)| goes(name));
        match gone.is_empty() {
            true => lines.push(line.to_owned()),
            false => lines.extend((!kept.is_empty()).then(|| joined(kept))),
        }
        removed.extend(gone);
    }
    Ok((lines, removed))
}

fn joined(entries: Entries) -> String {
    entries.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
}
