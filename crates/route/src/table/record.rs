//! Tells which write of `lodesman release` a route serves, and which of its runs are under way.

use super::route::Route;
use crate::{name::Name, policy::record::RunStep};

impl Route {
    /// Names the write of `lodesman release` that this route's weights came with.
    pub fn revision(&self) -> Option<&Name> {
        self.policy.record.revision.as_ref()
    }

    /// The Services that still have the share of this route that a `release run` gave them.
    pub fn services_on_trial(&self) -> impl Iterator<Item = &Name> {
        let record = &self.policy.record;
        let steps = record.runs.iter().chain(record.run.as_deref());
        steps.filter(|step| !step.has_passed && self.is_at(step)).map(|step| &step.service)
    }

    fn is_at(&self, step: &RunStep) -> bool {
        let odds = self.split().unmatched;
        let Some(&weight) = odds.get(&step.service).filter(|_| self.versions().len() > 1) else {
            return false;
        };
        let percent = 100.0 * weight as f64 / odds.values().sum::<u64>() as f64;
        step.share.trim_end_matches('%').parse().is_ok_and(|of: f64| (of - percent).abs() < 1e-6)
    }
}
