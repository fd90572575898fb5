//! Says why a node cannot serve a pod's claims, device by device.
//!
//! The search has tried every choice by then. This follows its first one to where it ends.

use lodesman_objects::{
    Key, Node, Quantity, count,
    devices::{Amount, Attribute, Capacity, Notation},
    some_of,
};

use super::{
    capacity::demand,
    needs::{MOST_PER_CLAIM, Need},
    picks::{Obstacle, Picks, values},
};
use crate::devices::inventory::{Devices, Entry, Place};

/// A network pool may have thousands of devices, and every node would list them.
const MOST_LISTED: usize = 128;
const MOST_HOLDERS: usize = 4;

pub(super) fn shortage(devices: &Devices, mut picks: Picks, node: &Node) -> Vec<String> {
    let places = picks.catalog.within_reach(node);
    // A request that fails even by itself is the cause, whatever the earlier ones would take.
    let requests = &picks.needs.requests;
    let hopeless = requests.iter().position(|alternatives| {
        alternatives.iter().all(|need| {
            let usable = places.iter().filter(|place| picks.check(need, **place).is_ok());
            usable.count() < need.asked.count.unwrap_or(1)
        })
    });
    for alternatives in &requests[hopeless.unwrap_or(0)..] {
        let mut lines = Vec::new();
        let is_served = alternatives.iter().any(|need| {
            let before = picks.list.len();
            let Err(why) = serve(devices, &mut picks, need, &places) else { return true };
            lines.extend(why);
            picks.list.truncate(before);
            false
        });
        if !is_served {
            lines.extend(picks.catalog.flaws(node).map(String::from));
            return lines;
        }
    }
    Vec::new()
}

/// Picks the first devices that will do, or returns the lines that say why they are too few.
fn serve<'a>(
    devices: &Devices,
    picks: &mut Picks<'a>,
    need: &'a Need,
    places: &[Place],
) -> Result<(), Vec<String>> {
    let suitable =
        || places.iter().filter(|it| picks.check_suitability(need, **it).is_ok()).count();
    let wanted = need.asked.count.unwrap_or_else(|| suitable().max(1));
    if wanted > MOST_PER_CLAIM - picks.count_for_claim(need.claim) {
        let title = need.title();
        return Err(vec![format!("{title}: the claim would have over {MOST_PER_CLAIM} devices")]);
    }
    let (mut found, mut lines) = (0, Vec::new());
    for &place in places {
        if found == wanted {
            break;
        }
        // Who holds a device is of no interest if it is of the wrong sort.
        let check = match picks.check_suitability(need, place) {
            Err(obstacle @ Obstacle::Selector(_)) => Err(obstacle),
            _ => picks.check(need, place),
        };
        if lines.len() < MOST_LISTED {
            let state = check.err().map(|it| describe(devices, picks, need, place, it));
            let path = picks.catalog.entries[place].path();
            lines.push(format!("device {path}: {}", state.as_deref().unwrap_or("can be used")));
        }
        if check.is_ok() {
            picks.list.push((need, place));
            found += 1;
        }
    }
    if found == wanted {
        return Ok(());
    }
    if places.len() > MOST_LISTED {
        lines.push(format!("and {}", count(places.len() - MOST_LISTED, "more device")));
    }
    let asked = match need.asked.count {
        Some(number) => count(number, "device"),
        None => "all matching devices".into(),
    };
    let found = match places {
        [] => "the node has no devices".into(),
        _ => format!("{found} can be used"),
    };
    lines.insert(
        0,
        format!("{}: needs {asked} of class {}, and {found}", need.title(), need.asked.class),
    );
    Err(lines)
}

fn describe(devices: &Devices, picks: &Picks, need: &Need, place: Place, why: Obstacle) -> String {
    let entry = &picks.catalog.entries[place];
    match why {
        Obstacle::Flaw(flaw) => flaw.into(),
        Obstacle::Held => format!("is{}", held_by(devices, [entry].into_iter(), " held by ")),
        Obstacle::Picked(other) => format!("is needed for {}", other.title()),
        Obstacle::Selector(index) => {
            let words = Vec::from_iter(need.selectors[index].expression.split_whitespace());
            format!("does not match {}: {}", need.selector_name(index), words.join(" "))
        }
        Obstacle::BrokenSelector(index) => picks.selector_error(need, place, index),
        Obstacle::NoSuchCapacity(name) => format!("has no capacity {name}"),
        Obstacle::Policy(index) => {
            let name = &entry.device().capacities[index].written_name;
            format!("the request policy of its capacity {name} does not allow so much")
        }
        Obstacle::Capacity(index) => {
            let capacity @ Capacity { written_name, value, .. } = &entry.device().capacities[index];
            let wanted = demand(&need.asked, capacity).map(|it| it.quantity).unwrap_or_default();
            let lack = lack(wanted, picks.capacity_used(place, index), value);
            let holders = held_by(devices, [entry].into_iter(), "; shares are held by ");
            format!("capacity {written_name} {lack}{holders}")
        }
        Obstacle::Counter(index) => {
            let counter = &picks.catalog.counters[index];
            let wanted = counter.users.iter().find(|(user, _)| *user == place).map(|(_, it)| *it);
            let total = Amount::new(counter.total, Notation::Binary);
            let lack = lack(wanted.unwrap_or_default(), picks.counter_used(index), &total);
            let users = counter.users.iter().map(|(user, _)| &picks.catalog.entries[*user]);
            let holders = held_by(devices, users, "; partitions are held by ");
            format!("counter {}/{} {lack}{holders}", counter.set, counter.name)
        }
        Obstacle::Taint(taint) => {
            let equals = if taint.value.is_empty() { "" } else { "=" };
            format!(
                "has the untolerated taint {}{equals}{}:{}",
                taint.key, taint.value, taint.effect
            )
        }
        Obstacle::Constraint(index) => broken_constraint(picks, entry, index),
    }
}

fn lack(wanted: Quantity, used: Quantity, total: &Amount) -> String {
    let (wanted, left) = (total.with(wanted), total.with(total.quantity - used));
    format!("has {left} of {total} left, and {wanted} is needed")
}

/// Names the claims that hold the devices, and their pods. It is empty if there are none.
fn held_by<'a>(devices: &Devices, entries: impl Iterator<Item = &'a Entry>, lead: &str) -> String {
    let mut claims: Vec<&Key> = Vec::new();
    entries.for_each(|entry| claims.extend(devices.holders(&entry.id())));
    claims.sort();
    claims.dedup();
    if claims.is_empty() {
        return String::new();
    }
    let holder = |key: &&Key| {
        let claim = devices.claim(key);
        let users = claim.map_or(&[][..], |claim| &claim.reserved_for);
        let names =
            users.iter().map(|it| format!("{} {}", it.resource.trim_end_matches('s'), it.name));
        match users {
            [] if devices.assumed(key).is_some() => format!("claim {key} (being allocated)"),
            [] => format!("claim {key}"),
            _ => format!("claim {key} ({})", some_of(names, MOST_HOLDERS)),
        }
    };
    format!("{lead}{}", some_of(claims.iter().map(holder), MOST_HOLDERS))
}

fn broken_constraint(picks: &Picks, entry: &Entry, index: usize) -> String {
    let constraint = &picks.needs.constraints[index];
    let kind = if constraint.wants_distinct { "distinctAttribute" } else { "matchAttribute" };
    let name = &constraint.attribute;
    let broken = format!("breaks {kind} {}/{}", name.domain, name.id);
    let own = values(entry, name);
    if own.is_empty() {
        return format!("{broken}: it has no such attribute");
    }
    let others = picks.covered_by(index);
    let others = others.map(|it| format!("{} has {}", it.device().name, show(values(it, name))));
    let others = some_of(Vec::from_iter(others).into_iter(), MOST_HOLDERS);
    format!("{broken}: it has {}, and {others}", show(own))
}

fn show(values: &[Attribute]) -> String {
    let shown = values.iter().map(|value| match value {
        Attribute::Bool(value) => value.to_string(),
        Attribute::Int(value) => value.to_string(),
        Attribute::Text(value) => format!("{value:?}"),
        Attribute::Version(value) => value.to_string(),
        Attribute::List(values) => show(values),
    });
    Vec::from_iter(shown).join(", ")
}
