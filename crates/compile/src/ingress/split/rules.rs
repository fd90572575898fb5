//! Builds the traffic split between Services that share a path in one Ingress, from `service-match`
//! and `service-weight`.

use std::sync::Arc;

use lodesman_objects::Name;
use lodesman_route::{
    Backend, Member, TrafficSplit,
    condition::Condition,
    split::{Draw, SplitRule},
};

use super::grammar::{BrokenEntry, Entries, Meant};

const UNLISTED_WEIGHT: u64 = 100;
/// Each route has rules of its own, so memory grows with the entries times the paths.
const RULE_LIMIT: usize = 100_000;

/// The `service-match` and `service-weight` of one Ingress.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub matches: Entries<Condition>,
    pub weights: Entries<u64>,
    pub mode: MatchMode,
}

/// With `Gate`, only matching requests are split by weight. With `Pin`, a match wins outright, and
/// the other requests are split.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum MatchMode {
    #[default]
    Gate,
    Pin,
}

impl Rules {
    /// If there are too many matches for an Ingress with this many paths, returns a copy of the
    /// rules in which all matches are broken.
    pub(super) fn refused_for(&self, paths: usize) -> Option<Self> {
        let entries = &self.matches.valid;
        let position = entries.get(RULE_LIMIT.checked_div(paths)?)?.position;
        let message =
            format!("{} entries times {paths} paths is more than {RULE_LIMIT}", entries.len());
        let names = entries.iter().map(|entry| entry.service.clone()).collect();
        let mut broken = self.matches.broken.clone();
        broken.push(BrokenEntry::new(names, position, message));
        Some(Self { matches: Entries { valid: Vec::new(), broken }, ..self.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.matches.is_empty() && self.weights.is_empty()
    }

    pub fn is_broken(&self) -> bool {
        !self.matches.broken.is_empty() || !self.weights.broken.is_empty()
    }

    /// The split between the backends of one path. The rules must come from [`Self::held_against`].
    pub fn split(&self, route: u64, backends: &[Arc<Backend>]) -> TrafficSplit {
        if backends.len() < 2 {
            return TrafficSplit::single(route, backends.first().cloned());
        }
        let names: Vec<_> = backends.iter().map(|backend| &backend.service.name).collect();
        let base = self.base(&names);
        let stable = base.iter().position(|&in_base| in_base).unwrap_or(0);
        let members: Box<[_]> = (backends.iter().enumerate())
            .map(|(index, backend)| Member::new(route, backend.clone(), index == stable))
            .collect();

        let weights = self.weights(&names, stable);
        let draw = |among: &dyn Fn(usize) -> bool, when_all_zero| {
            let weight = |member| if among(member) { weights[member] } else { 0 };
            match (0..members.len()).any(|member| weight(member) > 0) {
                true => Draw::new(&members, weight),
                false => Draw::only(&members, when_all_zero),
            }
        };
        let mut rules: Vec<_> = (self.matches.valid.iter())
            .filter_map(|entry| {
                let owner = names.iter().position(|name| **name == entry.service)?;
                let then = match self.mode {
                    MatchMode::Gate => draw(&|member| member == owner || base[member], owner),
                    MatchMode::Pin => Draw::only(&members, owner),
                };
                Some(SplitRule { owner, is_opt_out: false, condition: entry.value.clone(), then })
            })
            .collect();
        rules.sort_by_key(|rule| rule.condition.source.rank());
        let otherwise = draw(&|member| self.mode == MatchMode::Pin || base[member], stable);
        TrafficSplit {
            members,
            rules: rules.into(),
            otherwise,
            has_primary: false,
            keeps_shares: false,
        }
    }

    /// Which members a request can reach without matching a rule.
    fn base(&self, names: &[&Name]) -> Vec<bool> {
        let mut base: Vec<_> = names.iter().map(|name| !self.matches.mentions(name)).collect();
        let first = base.iter().position(|&in_base| in_base);
        // When we can't tell which Service a broken rule was for, every Service but the stable one
        // stays closed.
        if first.is_none() || self.matches.broken.iter().any(|entry| entry.is_astray_in(names)) {
            base = (0..names.len()).map(|member| member == first.unwrap_or(0)).collect();
        }
        base
    }

    /// The weight of each member. All are 0 when no entry applies to the group.
    fn weights(&self, names: &[&Name], stable: usize) -> Vec<u64> {
        let Entries { valid, broken } = &self.weights;
        let has_broken_entry = |name: &Name| broken.iter().any(|entry| entry.is_for(name));
        let listed = |name: &Name| {
            let entry = valid.iter().find(|entry| entry.service == *name);
            entry.map(|entry| entry.value).filter(|_| !has_broken_entry(name))
        };
        let strays: Vec<_> = broken.iter().filter(|entry| entry.is_astray_in(names)).collect();
        let is_broken =
            |name: &Name| has_broken_entry(name) || !strays.is_empty() && listed(name).is_none();
        let sharers = names.iter().filter(|name| is_broken(name)).count() as u64;
        let Some(sum) = names.iter().filter_map(|name| listed(name)).reduce(|a, b| a + b) else {
            return (0..names.len())
                .map(|member| u64::from(sharers > 0 && member == stable))
                .collect();
        };
        // Weights need not add up to 100, and `nwe: 1, old: 9` must not give `new` the other 91.
        let asked =
            strays.iter().map(|it| it.asked.filter(|_| !matches!(it.meant, Meant::Anybody)));
        let asked: Option<u64> = asked.sum();
        let most = |member: usize| {
            asked.filter(|_| member != stable && !has_broken_entry(names[member])).unwrap_or(100)
        };
        // Broken entries share what is left of 100. The other weights are multiplied by their
        // number, which avoids a division and its rounding.
        let weight = |(member, name): (usize, &&Name)| match is_broken(name) {
            true => 100u64.saturating_sub(sum).min(most(member)),
            false => listed(name).unwrap_or(UNLISTED_WEIGHT) * sharers.max(1),
        };
        names.iter().enumerate().map(weight).collect()
    }
}
