//! The part of the `lodesman/release` record that a proxy reads: which write it is serving, and
//! which runs are under way, so that it can tell when nobody watches one.

use lodesman_objects::Name;
use serde::Deserialize;

use crate::Route;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RecordHead {
    revision: Option<Name>,
    runs: Box<[RunStep]>,
    /// Records from before runs could go side by side have their only run here.
    run: Option<Box<RunStep>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunStep {
    service: Name,
    /// Such as `25%`.
    share: String,
    #[serde(default)]
    has_passed: bool,
}

impl RecordHead {
    /// The record changes no routing, so a damaged one is read as empty.
    pub fn read(text: &str) -> Self {
        let mut head: Self = serde_json::from_str(text).unwrap_or_default();
        // Anybody may ask a replica for the revision, so it can be nothing but a short number.
        head.revision.take_if(|revision| {
            revision.len() > 32 || !revision.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        head
    }
}

impl Route {
    /// Names the write of `lodesman release` that this route's weights came with.
    pub fn revision(&self) -> Option<&Name> {
        self.policy.rules.record.revision.as_ref()
    }

    /// The Services that still have the share of this route that a `release run` gave them.
    pub fn services_on_trial(&self) -> impl Iterator<Item = &Name> {
        let record = &self.policy.rules.record;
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
