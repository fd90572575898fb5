//! The form with one Ingress: `service-match` and `service-weight`.

use std::sync::Arc;

use lodesman_objects::Name;

use super::{
    Draw, Member, Release, Rule,
    condition::Condition,
    grammar::{Broken, Entries, Meant},
    sticky::StickyBy,
};
use crate::Backend;

const UNLISTED_WEIGHT: u64 = 100;
/// Each route has rules of its own, so memory grows with the entries times the paths.
const RULE_LIMIT: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub matches: Entries<Condition>,
    pub weights: Entries<u64>,
    pub mode: MatchMode,
    pub record: super::record::RecordHead,
    pub sticky_by: Option<StickyBy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum MatchMode {
    #[default]
    Gate,
    Pin,
}

impl Rules {
    /// The same with every match broken, if they are too many for an Ingress with so many paths.
    pub(super) fn refused_for(&self, paths: usize) -> Option<Self> {
        let entries = &self.matches.valid;
        let position = entries.get(RULE_LIMIT.checked_div(paths)?)?.position;
        let message =
            format!("{} entries times {paths} paths is more than {RULE_LIMIT}", entries.len());
        let names = entries.iter().map(|entry| entry.service.clone()).collect();
        let mut broken = self.matches.broken.clone();
        broken.push(Broken::new(names, position, message));
        Some(Self { matches: Entries { valid: Vec::new(), broken }, ..self.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.matches.is_empty() && self.weights.is_empty()
    }

    pub fn is_broken(&self) -> bool {
        !self.matches.broken.is_empty() || !self.weights.broken.is_empty()
    }

    /// The rules must have been [held against](Self::held_against) the Ingress of these backends.
    pub fn release(&self, route: u64, backends: &[Arc<Backend>]) -> Release {
        if backends.len() < 2 {
            return Release::single(route, backends.first().cloned());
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
                Some(Rule { owner, is_opt_out: false, condition: entry.value.clone(), then })
            })
            .collect();
        rules.sort_by_key(|rule| rule.condition.source.rank());
        let otherwise = draw(&|member| self.mode == MatchMode::Pin || base[member], stable);
        Release { members, rules: rules.into(), otherwise, has_primary: false }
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

    /// All 0 when no entry applies to the group.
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
        // Scaling the others up splits the remainder without rounding.
        let weight = |(member, name): (usize, &&Name)| match is_broken(name) {
            true => 100u64.saturating_sub(sum).min(most(member)),
            false => listed(name).unwrap_or(UNLISTED_WEIGHT) * sharers.max(1),
        };
        names.iter().enumerate().map(weight).collect()
    }
}
