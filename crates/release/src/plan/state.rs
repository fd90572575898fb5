//! Reads a release from a document: its routes, their shares, the record, and which Service is the
//! stable one on each route.
//!
//! Every plan starts from this.

use std::collections::BTreeMap;

use lodesman_compile::{is_true, release_errors};
use lodesman_objects::{Name, Object, nearest};
use lodesman_route::Split;

use super::newcomers;
use crate::{
    Document, Survey,
    layout::{self, Group, share},
    record::{self, Phase, Record, Unreadable},
};

pub(crate) struct State<'a> {
    /// For a route of Gateway API, it includes the Services that the order adds.
    pub document: Document,
    pub prefix: &'a str,
    pub backends: &'a [Object],
    pub groups: Vec<Group>,
    /// How each route splits its traffic, by the route's name.
    pub splits: BTreeMap<String, Split>,
    pub weights: &'a str,
    pub rules: &'a str,
    /// The record, less whatever an edit by hand has made doubtful.
    pub record: Record,
    /// If the record was damaged and had to be ignored, the reason.
    pub damage: Option<String>,
    /// Why a Service that the order names could not be added.
    obstacles: BTreeMap<Name, String>,
}

impl<'a> State<'a> {
    /// `named` are the Services of the order.
    pub fn read(
        stored: &'a Document,
        survey: &'a Survey,
        prefix: &'a str,
        named: &[Name],
    ) -> Result<Self, String> {
        let text = |name| {
            let text =
                stored.as_ingress().and_then(|it| it.annotation(&format!("{prefix}/{name}")));
            text.unwrap_or_default()
        };
        let (document, obstacles) = match stored.as_route() {
            Some(route) => {
                let (route, obstacles) = newcomers::enlist(route, named, &survey.backends);
                (route.into(), obstacles)
            }
            None => (stored.clone(), BTreeMap::new()),
        };
        let (weights, rules, groups) =
            (text("service-weight"), text("service-match"), layout::groups(&document));
        if is_true(text("canary")) {
            return Err("a `canary-*` Ingress is only watched, not operated".into());
        }
        if groups.is_empty() && stored.as_ingress().is_some() {
            return Err(
                "no path has several Services; list the new version under the same path as the old"
                    .into(),
            );
        }
        if let Some((name, fault)) = unreadable(stored, prefix).next() {
            return Err(format!("mend `{name}` first: {fault}"));
        }
        let (record, damage) = match Record::of(stored) {
            Ok(record) => (record, None),
            Err(newer @ Unreadable::Newer(_)) => return Err(newer.to_string()),
            Err(damaged) => (Record::default(), Some(format!("{damaged}; it is written afresh"))),
        };
        let backends = &survey.backends;
        let splits = layout::routes([&document], backends, prefix)
            .iter()
            .map(|route| (route.name(), route.split()))
            .collect();
        let mut state = Self {
            document,
            prefix,
            backends,
            groups,
            splits,
            weights,
            rules,
            record,
            damage,
            obstacles,
        };
        if state.record.seal != record::seal(stored, prefix) {
            state.doubt_record();
        }
        Ok(state)
    }

    /// The Service's part, from 0 to 1, of the route's requests that match no rule.
    pub fn share(&self, group: &Group, service: &str) -> f64 {
        self.splits.get(&group.route).map_or(0.0, |split| share(&split.unmatched, service))
    }

    pub fn has_rule(&self, group: &Group, service: &str) -> bool {
        self.splits
            .get(&group.route)
            .is_some_and(|split| split.rules.iter().any(|(owner, ..)| **owner == *service))
    }

    pub fn groups_of(&self, service: &str) -> Result<Vec<&Group>, String> {
        let holding = self
            .groups
            .iter()
            .filter(|group| group.members.iter().any(|member| **member == *service));
        let holding: Vec<_> = holding.collect();
        if holding.is_empty() {
            if let Some(route) = self.document.as_route() {
                let obstacle = self.obstacles.get(service).cloned();
                return Err(obstacle.unwrap_or_else(|| newcomers::why_alone(route, service)));
            }
            let services = self.document.services();
            let listed = services.iter().map(|name| &***name);
            if listed.clone().any(|name| name == service) {
                return Err(format!(
                    "{service} shares no path with another Service; give both the same host, path and path type"
                ));
            }
            let hint = nearest(service, listed).map(|name| format!("; did you mean {name}?"));
            return Err(format!(
                "no path leads to a Service {service}{}",
                hint.unwrap_or_default()
            ));
        }
        Ok(holding)
    }

    /// The stable Service of a route: the one that served before the release began. If no release
    /// is under way, it is the Service with the largest share, preferring one that the order has
    /// not `named`.
    pub fn stable<'g>(&self, group: &'g Group, named: &[&Name]) -> &'g Name {
        let serving = || group.members.iter().filter(|member| self.share(group, member) > 0.0);
        let largest = |among: Vec<&'g Name>| {
            among
                .into_iter()
                .rev()
                .max_by(|a, b| self.share(group, a).total_cmp(&self.share(group, b)))
        };
        (self.previous_stable(group))
            .or_else(|| largest(serving().filter(|member| !named.contains(member)).collect()))
            .or_else(|| largest(serving().collect()))
            .unwrap_or(&group.members[0])
    }

    /// The Service that served before the release that is under way on this route, as the record
    /// has it.
    pub fn previous_stable<'g>(&self, group: &'g Group) -> Option<&'g Name> {
        let under_way =
            self.record.releases.iter().filter(|release| release.phase == Phase::Shifting);
        under_way.rev().find_map(|release| release.previous_among(&group.members))
    }

    /// Guesses the stable Service when no record names it. A wrong guess would send everyone to the
    /// bad version, so it must be both the first in the spec and the one with the largest share.
    pub fn obviously_stable<'g>(&self, group: &'g Group) -> Option<&'g Name> {
        let mut base = group.members.iter().filter(|member| !self.has_rule(group, member));
        let (first, second) = (base.next()?, base.next());
        let has_most = group
            .members
            .iter()
            .all(|member| self.share(group, member) <= self.share(group, first));
        (second.is_none() || has_most).then_some(first)
    }

    /// Someone has edited the weights or rules since the record was written. Keeps only the entries
    /// that are still true: a release that is under way, and a run whose share is still in force.
    fn doubt_record(&mut self) {
        let mut releases = std::mem::take(&mut self.record.releases);
        releases.retain(|release| release.phase == Phase::Shifting);
        for release in &mut releases {
            let still_serves = |group: &Group| {
                release
                    .previous_among(&group.members)
                    .is_some_and(|previous| self.share(group, previous) > 0.0)
            };
            if !self.groups.iter().any(still_serves) {
                release.phase = Phase::Promoted;
            }
        }
        let mut runs = std::mem::take(&mut self.record.runs);
        // A run whose Service still has the share of its step goes on, since the edit was to
        // another route.
        runs.retain(|step| {
            let is_at_step = |group: &&Group| {
                (self.share(group, &step.service) - step.share.fraction()).abs() < 1e-9
            };
            self.groups_of(&step.service).is_ok_and(|groups| groups.iter().all(is_at_step))
        });
        // At a step of 100% the stable Service has no share, and the release is still under way.
        for release in &mut releases {
            if runs.iter().any(|step| release.to.contains(&step.service)) {
                release.phase = Phase::Shifting;
            }
        }
        (self.record.releases, self.record.runs) = (releases, runs);
    }
}

/// The release annotations that do not parse or name an unknown Service, each with its first fault.
pub(super) fn unreadable(
    document: &Document,
    prefix: &str,
) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let faults = document.as_ingress().map(|ingress| release_errors(ingress, prefix));
    let mut faults = faults.unwrap_or_default();
    faults.dedup_by_key(|(name, _)| *name);
    faults.into_iter()
}
