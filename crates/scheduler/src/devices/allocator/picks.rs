//! The devices chosen so far, and the rules for adding one more.
//!
//! Every rule is worked out from the list of picks, so taking a pick back leaves nothing behind.
//! A further pick never removes an obstacle, which is what makes pruning sound.

use lodesman_objects::{
    Name, Quantity,
    devices::{Attribute, DeviceTaint, DeviceToleration, QualifiedName},
};
use smallvec::SmallVec;

use super::{
    capacity::demand,
    needs::{Need, Needs},
};
use crate::devices::inventory::{Catalog, Entry, Place, Verdict};

pub(super) struct Picks<'a> {
    pub catalog: &'a Catalog,
    pub needs: &'a Needs,
    pub list: SmallVec<[(&'a Need, Place); 8]>,
}

/// Why a device cannot serve a need. The numbers are indexes.
#[derive(Clone, Copy)]
pub(super) enum Obstacle<'a> {
    Flaw(&'a str),
    Held,
    Picked(&'a Need),
    Selector(usize),
    /// The selector gave an error, which fails the pod.
    BrokenSelector(usize),
    NoSuchCapacity(&'a Name),
    Policy(usize),
    Capacity(usize),
    Counter(usize),
    Taint(&'a DeviceTaint),
    Constraint(usize),
}

impl<'a> Picks<'a> {
    pub fn new(catalog: &'a Catalog, needs: &'a Needs) -> Self {
        Self { catalog, needs, list: SmallVec::new() }
    }

    pub fn count_for_claim(&self, claim: usize) -> usize {
        self.list.iter().filter(|(need, _)| need.claim == claim).count()
    }

    pub fn has(&self, place: Place) -> bool {
        self.list.iter().any(|(_, picked)| *picked == place)
    }

    /// How many steps it is worth to [`check`](Self::check) a device, since each of its counters is
    /// summed over all picks.
    #[inline]
    pub fn effort(&self, place: Place) -> usize {
        const SUMS_PER_STEP: usize = 512;
        let counters = self.catalog.entries[place].draws.len().max(2);
        1 + self.list.len() * counters * counters / SUMS_PER_STEP
    }

    /// Devices in use are passed over before any selector sees them, as in kube-scheduler. That
    /// decides whether a selector's error on such a device fails the pod.
    #[inline]
    pub fn check(&self, need: &'a Need, place: Place) -> Result<(), Obstacle<'a>> {
        if self.catalog.is_taken[place] && !need.asked.has_admin_access {
            return Err(Obstacle::Held);
        }
        let entry = &self.catalog.entries[place];
        if let Some(flaw) = &entry.flaw {
            return Err(Obstacle::Flaw(flaw));
        }
        let rival = self.list.iter().find(|(other, picked)| {
            *picked == place && (!need.asked.has_admin_access || other.claim == need.claim)
        });
        if let Some((other, _)) = rival.filter(|_| !entry.is_shareable) {
            return Err(Obstacle::Picked(other));
        }
        self.check_suitability(need, place)?;
        self.check_counters(place)?;
        let is_tolerated = |taint| need.asked.tolerations.iter().any(|it| tolerates(it, taint));
        if let Some(taint) = entry.taints.iter().find(|taint| !is_tolerated(taint)) {
            return Err(Obstacle::Taint(taint));
        }
        let broken = need.constraints.iter().find(|index| !self.keeps_constraint(**index, entry));
        broken.map_or(Ok(()), |index| Err(Obstacle::Constraint(*index)))
    }

    /// Selectors and capacity: what makes a device one of those that `All` asks for.
    #[inline]
    pub fn check_suitability(&self, need: &'a Need, place: Place) -> Result<(), Obstacle<'a>> {
        let entry = &self.catalog.entries[place];
        let device = || (&entry.slice.driver, entry.device());
        for (index, selector) in need.selectors.iter().enumerate() {
            match selector.verdict(entry.shape, &self.needs.allowance, device) {
                Verdict::Match => {}
                Verdict::Mismatch => return Err(Obstacle::Selector(index)),
                Verdict::Error => return Err(Obstacle::BrokenSelector(index)),
            }
        }
        if entry.is_shareable || !need.asked.capacity.is_empty() {
            return self.check_capacities(need, place);
        }
        Ok(())
    }

    /// The pod's message for an [`Obstacle::BrokenSelector`], in kube-scheduler's words.
    pub fn selector_failure(&self, need: &Need, place: Place, index: usize) -> String {
        let entry = &self.catalog.entries[place];
        let cause = need.selectors[index].error(&entry.slice.driver, entry.device());
        format!("{}: CEL runtime error: {cause}", need.selector_source(index))
    }

    /// The same for an explanation, which also names the request and the device.
    pub fn selector_error(&self, need: &Need, place: Place, index: usize) -> String {
        let entry = &self.catalog.entries[place];
        let cause = need.selectors[index].error(&entry.slice.driver, entry.device());
        let (request, selector) = (need.title(), need.selector_name(index));
        format!("{request}: {selector} fails on device {}: {cause}", entry.path())
    }

    fn check_capacities(&self, need: &'a Need, place: Place) -> Result<(), Obstacle<'a>> {
        let capacities = &self.catalog.entries[place].device().capacities;
        for (name, _) in &need.asked.capacity {
            if !capacities.iter().any(|capacity| capacity.written_name == *name) {
                return Err(Obstacle::NoSuchCapacity(name));
            }
        }
        for (index, capacity) in capacities.iter().enumerate() {
            let wanted = demand(&need.asked, capacity).ok_or(Obstacle::Policy(index))?;
            if self.capacity_used(place, index) + wanted.quantity > capacity.value.quantity {
                return Err(Obstacle::Capacity(index));
            }
        }
        Ok(())
    }

    /// How much of one of a device's capacities is held or picked.
    pub fn capacity_used(&self, place: Place, index: usize) -> Quantity {
        let entry = &self.catalog.entries[place];
        let Some(held) = entry.consumed.get(index) else { return Quantity::default() };
        let shares = self.list.iter().filter(|(_, picked)| *picked == place);
        shares
            .filter_map(|(need, _)| demand(&need.asked, &entry.device().capacities[index]))
            .fold(*held, |sum, share| sum + share.quantity)
    }

    #[inline]
    fn check_counters(&self, place: Place) -> Result<(), Obstacle<'a>> {
        for (counter, amount) in self.draws(place, self.list.len()) {
            if self.counter_used(*counter) + *amount > self.catalog.counters[*counter].total {
                return Err(Obstacle::Counter(*counter));
            }
        }
        Ok(())
    }

    /// How much of a counter is held or picked.
    pub fn counter_used(&self, counter: usize) -> Quantity {
        let picks = self.list.iter().enumerate();
        picks
            .flat_map(|(earlier, (_, place))| self.draws(*place, earlier))
            .filter(|(drawn, _)| *drawn == counter)
            .fold(self.catalog.counters[counter].used, |sum, (_, amount)| sum + *amount)
    }

    /// What a device draws when it follows the first `earlier` picks. Of the shares of one device,
    /// only the first draws.
    fn draws(&self, place: Place, earlier: usize) -> &'a [(usize, Quantity)] {
        let entry = &self.catalog.entries[place];
        let is_picked = || self.list[..earlier].iter().any(|(_, picked)| *picked == place);
        if entry.is_shareable && (entry.is_held || is_picked()) { &[] } else { &entry.draws }
    }

    /// Lists match if one value is in all of them, and are distinct if no two share a value.
    fn keeps_constraint(&self, index: usize, entry: &Entry) -> bool {
        let constraint = &self.needs.constraints[index];
        let others = || self.covered_by(index).map(|other| values(other, &constraint.attribute));
        let own = values(entry, &constraint.attribute);
        if constraint.wants_distinct {
            !own.is_empty() && own.iter().all(|value| others().all(|it| !it.contains(value)))
        } else {
            own.iter().any(|value| others().all(|it| it.contains(value)))
        }
    }

    /// The picked devices that a constraint applies to.
    pub fn covered_by(&self, constraint: usize) -> impl Iterator<Item = &'a Entry> {
        let picks =
            self.list.iter().filter(move |(need, _)| need.constraints.contains(&constraint));
        picks.map(|(_, place)| &self.catalog.entries[*place])
    }
}

/// An attribute's value, or its values if it is a list. There are none if the device lacks it.
pub(super) fn values<'a>(entry: &'a Entry, name: &QualifiedName) -> &'a [Attribute] {
    match entry.device().attributes.iter().find(|(known, _)| known == name) {
        Some((_, Attribute::List(values))) => values,
        Some((_, value)) => std::slice::from_ref(value),
        None => &[],
    }
}

fn tolerates(toleration: &DeviceToleration, taint: &DeviceTaint) -> bool {
    toleration.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
        && toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && toleration.value.as_ref().is_none_or(|value| *value == taint.value)
}
