//! Tells which write of `lodesman release` a route serves, which of its runs are under way, and
//! under which names its requests are counted for a verdict.

use super::route::Route;
use crate::{figures::Subject, name::Name, policy::record::RunStep, split::Member};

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

    /// The namespace whose figures count the member's requests, and what they are counted as.
    ///
    /// A Deployment is judged by the figures of its own namespace. So if a route of Gateway API is
    /// allowed to lead into another namespace, those requests are counted there.
    pub fn subject(&self, member: &Member) -> Option<(Name, Subject)> {
        let (source, service) = (self.source.as_ref()?, &member.backend.service);
        let is_abroad =
            service.namespace != source.namespace && self.rule.is_some() && member.fault.is_none();
        let (namespace, ingress) = match is_abroad {
            true => (&service.namespace, format!("{}/{}", source.namespace, source.label()).into()),
            false => (&source.namespace, source.label()),
        };
        let (service, revision) = (service.name.clone(), member.revision.clone());
        Some((namespace.clone(), Subject { ingress, route: self.name(), service, revision }))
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
