//! The form with one Ingress: `service-match` and `service-weight`.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Name, Severity};

use super::{
    Draw, Member, Release, Rule,
    condition::{Condition, Test},
    grammar::{Broken, Entries},
    sticky::StickyBy,
};
use crate::{
    Backend,
    report::{Report, did_you_mean},
};

const UNLISTED_WEIGHT: u64 = 100;
/// Each route has rules of its own, so memory grows with the entries times the paths.
const RULE_LIMIT: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub matches: Entries<Condition>,
    pub weights: Entries<u64>,
    pub mode: MatchMode,
    /// Names the write of `lodesman release` that these came with.
    pub revision: Option<Name>,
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
    pub fn refused_for(&self, paths: usize) -> Option<Self> {
        let entries = &self.matches.valid;
        let position = entries.get(RULE_LIMIT.checked_div(paths)?)?.position;
        let message =
            format!("{} entries times {paths} paths is more than {RULE_LIMIT}", entries.len());
        let names = entries.iter().map(|entry| entry.service.clone()).collect();
        let mut broken = self.matches.broken.clone();
        broken.push(Broken { names, position, message });
        Some(Self { matches: Entries { valid: Vec::new(), broken }, ..self.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.matches.is_empty() && self.weights.is_empty()
    }

    pub fn is_broken(&self) -> bool {
        !self.matches.broken.is_empty() || !self.weights.broken.is_empty()
    }

    /// `services` are all that the Ingress names; they tell whom a broken entry was meant for.
    pub fn release(&self, route: u64, backends: &[Arc<Backend>], services: &[Name]) -> Release {
        if backends.len() < 2 {
            return Release::single(route, backends.first().cloned());
        }
        let names: Vec<_> = backends.iter().map(|backend| &backend.service.name).collect();
        let base = self.base(&names, services);
        let stable = base.iter().position(|&in_base| in_base).unwrap_or(0);
        let members: Box<[_]> = (backends.iter().enumerate())
            .map(|(index, backend)| Member::new(route, backend.clone(), index == stable))
            .collect();

        let weights = self.weights(&names, services, stable);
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
        Release { members, rules: rules.into(), otherwise }
    }

    /// Which members a request can reach without matching a rule.
    fn base(&self, names: &[&Name], services: &[Name]) -> Vec<bool> {
        let mut base: Vec<_> = (names.iter())
            .map(|&name| {
                !self.matches.valid.iter().any(|entry| entry.service == *name)
                    && !names_member(&self.matches.broken, name)
            })
            .collect();
        let first = base.iter().position(|&in_base| in_base);
        // A broken rule that names nobody may have been meant to gate anybody.
        if first.is_none() || names_nobody(&self.matches.broken, services) {
            base = (0..names.len()).map(|member| member == first.unwrap_or(0)).collect();
        }
        base
    }

    /// All 0 when no entry applies to the group.
    fn weights(&self, names: &[&Name], services: &[Name], stable: usize) -> Vec<u64> {
        let Entries { valid, broken } = &self.weights;
        let listed = |name: &Name| {
            let entry = valid.iter().find(|entry| entry.service == *name);
            entry.map(|entry| entry.value).filter(|_| !names_member(broken, name))
        };
        let has_stray_fault = names_nobody(broken, services);
        let is_broken =
            |name: &Name| names_member(broken, name) || has_stray_fault && listed(name).is_none();
        let sharers = names.iter().filter(|name| is_broken(name)).count() as u64;
        let Some(sum) = names.iter().filter_map(|name| listed(name)).reduce(|a, b| a + b) else {
            return (0..names.len())
                .map(|member| u64::from(sharers > 0 && member == stable))
                .collect();
        };
        // Scaling the others up splits the remainder without rounding.
        let weight = |name: &&Name| match is_broken(name) {
            true => 100u64.saturating_sub(sum),
            false => listed(name).unwrap_or(UNLISTED_WEIGHT) * sharers.max(1),
        };
        names.iter().map(weight).collect()
    }

    /// `effect` says what a fault leads to; it is `None` when no path has several Services.
    pub fn report(
        &self,
        prefix: &str,
        services: &[Name],
        effect: Option<&str>,
        report: &mut Report,
    ) {
        let match_field = FieldPath::annotation(format!("{prefix}/service-match"));
        let weight_field = FieldPath::annotation(format!("{prefix}/service-weight"));
        report_entries(&self.matches, &match_field, services, effect, report);
        report_entries(&self.weights, &weight_field, services, effect, report);
        for entry in &self.matches.valid {
            let (message, help) = match &entry.value.test {
                Test::Contains(pattern) if pattern.is_match(b"") == Ok(true) => (
                    "this regular expression also matches a request that lacks the value",
                    "a missing value is read as empty",
                ),
                Test::Equals(value) if matches!(**value, [b'/', .., b'/']) => (
                    "this value is in quotes, so it is compared as it stands",
                    "for a regular expression, leave out the quotes",
                ),
                _ => continue,
            };
            let warning = report.warn(match_field.clone(), message);
            (warning.within, warning.help) = (Some(entry.position), Some(help.into()));
        }
    }
}

fn names_member(broken: &[Broken], name: &Name) -> bool {
    broken.iter().any(|entry| entry.names.contains(name))
}

fn names_nobody(broken: &[Broken], services: &[Name]) -> bool {
    broken.iter().any(|entry| !entry.names.iter().any(|name| services.contains(name)))
}

fn report_entries<T>(
    entries: &Entries<T>,
    field: &FieldPath,
    services: &[Name],
    effect: Option<&str>,
    report: &mut Report,
) {
    for broken in &entries.broken {
        let severity = if effect.is_some() { Severity::Error } else { Severity::Warning };
        let fault = report.add(severity, field.clone(), &broken.message);
        fault.within = Some(broken.position);
        fault.help =
            Some(effect.unwrap_or("no path has several Services, so it is ignored").into());
    }
    for entry in entries.valid.iter().filter(|entry| !services.contains(&entry.service)) {
        let message = format!("no path of this Ingress has the Service `{}`", entry.service);
        let warning = report.warn(field.clone(), message);
        warning.within = Some(entry.position);
        warning.help = did_you_mean(&entry.service, services.iter().map(|name| &**name));
    }
}
