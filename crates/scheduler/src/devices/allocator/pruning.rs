//! A survey of a node's devices that lets the search skip choices that cannot work. It is made at
//! the first dead end, so a search that goes straight through never pays for it.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Quantity, devices::Attribute};

use super::{
    capacity::demand,
    needs::Need,
    picks::{Obstacle, Picks, values},
};
use crate::devices::inventory::Place;

pub(super) struct Survey {
    /// There are too few devices, however they are chosen.
    pub is_hopeless: bool,
    /// A number for each of the node's devices. Two with the same number can swap places in any
    /// allocation, so where one has failed the other need not be tried.
    pub groups: Vec<usize>,
}

/// All that the search can tell about a device that is not picked.
#[derive(PartialEq, Eq, Hash)]
struct Traits<'a> {
    serves: Vec<bool>,
    constrained: Vec<&'a [Attribute]>,
    draws: &'a [(usize, Quantity)],
    /// If it is shareable: whether it is held, and its total, held and demanded capacities.
    sharing: Option<(bool, Vec<Quantity>)>,
}

impl Survey {
    /// `nothing` has no picks.
    pub fn new(nothing: &Picks, places: &[Place]) -> Self {
        let (mut known, mut groups) = (HashMap::default(), Vec::new());
        for &place in places {
            // Pruning could hide a selector's error, or the lack of one.
            let Some(traits) = traits(nothing, place) else {
                return Self { is_hopeless: false, groups: (0..places.len()).collect() };
            };
            let next = known.len();
            groups.push(*known.entry(traits).or_insert(next));
        }
        Self { is_hopeless: is_hopeless(nothing, places), groups }
    }
}

fn traits<'a>(nothing: &Picks<'a>, place: Place) -> Option<Traits<'a>> {
    let (needs, entry) = (nothing.needs, &nothing.catalog.entries[place]);
    let serves = needs.all().map(|need| match nothing.check(need, place) {
        Err(Obstacle::BrokenSelector(_)) => None,
        verdict => Some(verdict.is_ok()),
    });
    let amounts = entry.device().capacities.iter().zip(&entry.consumed).flat_map(|(it, held)| {
        let demands = needs.all().map(|need| demand(&need.asked, it).map(|it| it.quantity));
        [it.value.quantity, *held].into_iter().chain(demands.map(Option::unwrap_or_default))
    });
    Some(Traits {
        serves: serves.collect::<Option<_>>()?,
        constrained: needs.constraints.iter().map(|it| values(entry, &it.attribute)).collect(),
        draws: &entry.draws,
        sharing: entry.is_shareable.then(|| (entry.is_held, amounts.collect())),
    })
}

/// Whether one request lacks devices even if it comes first, or those that need devices to
/// themselves lack them together.
fn is_hopeless(nothing: &Picks, places: &[Place]) -> bool {
    let (mut wanted, mut offered) = (0, Vec::new());
    for alternatives in &nothing.needs.requests {
        let (mut least, mut usable, mut can_share) = (None::<usize>, Vec::new(), false);
        for need in alternatives {
            let serves = |place: &Place| nothing.check(need, *place).is_ok();
            let (found, size) = (Vec::from_iter(places.iter().copied().filter(serves)), size(need));
            if found.len() >= size {
                least = Some(least.map_or(size, |least| least.min(size)));
                can_share |= need.asked.has_admin_access
                    || found.iter().any(|place| nothing.catalog.entries[*place].is_shareable);
                usable.extend(found);
            }
        }
        let Some(least) = least else { return true };
        if !can_share {
            wanted += least;
            offered.extend(usable);
        }
    }
    offered.sort_unstable();
    offered.dedup();
    wanted + ruled_out_by_counters(nothing, &offered) > offered.len()
}

/// How many of the devices, at least, cannot be had because they overdraw a counter together. This
/// is what shows at once that two GPUs of seven partitions each do not give fifteen.
fn ruled_out_by_counters(nothing: &Picks, devices: &[Place]) -> usize {
    let mut draws = BTreeMap::<usize, Vec<(Quantity, Place)>>::new();
    for &place in devices {
        for &(counter, amount) in &*nothing.catalog.entries[place].draws {
            draws.entry(counter).or_default().push((amount, place));
        }
    }
    let excess = |(counter, mut draws): (usize, Vec<(Quantity, Place)>)| {
        draws.sort_unstable();
        let counter = &nothing.catalog.counters[counter];
        let sums = draws.iter().scan(counter.used, |sum, (amount, _)| {
            *sum = *sum + *amount;
            Some(*sum)
        });
        (sums.filter(|sum| *sum > counter.total).count(), draws)
    };
    let mut excesses: Vec<_> = draws.into_iter().map(excess).collect();
    excesses.sort_by_key(|(excess, _)| Reverse(*excess));
    // The excesses of two counters add up only if no device draws on both.
    let (mut counted, mut ruled_out) = (HashSet::default(), 0);
    for (excess, draws) in excesses {
        if draws.iter().all(|(_, place)| !counted.contains(place)) {
            counted.extend(draws.iter().map(|(_, place)| *place));
            ruled_out += excess;
        }
    }
    ruled_out
}

/// `All` needs at least one device.
fn size(need: &Need) -> usize {
    need.asked.count.unwrap_or(1)
}
