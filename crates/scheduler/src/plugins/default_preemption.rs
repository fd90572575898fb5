//! DefaultPreemption: when no node fits a pod, pods of lower priority are evicted to make room.
//!
//! The search for victims runs all of a profile's filters, so it sits above the plugins, in
//! `crate::preemption`. This file has only the plugin's arguments.

use crate::{
    config_file::Location,
    framework::{Args, ArgsContext, ArgsType, Arguments, Definition, args},
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    args: Some(ArgsType::of::<PreemptionArgs>()),
    ..Definition::passive(&[Point::PreEnqueue, Point::PostFilter])
};

/// How many candidate nodes the search looks for before it picks the best of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct CandidateLimits {
    /// A share of the nodes on which preemption may help.
    pub percentage: usize,
    pub minimum: usize,
}

args!(PreemptionArgs { min_candidate_nodes_percentage: i32, min_candidate_nodes_absolute: i32 });

impl Args for PreemptionArgs {
    fn complete(&mut self, at: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let percentage = *self.min_candidate_nodes_percentage.get_or_insert(10);
        let absolute = *self.min_candidate_nodes_absolute.get_or_insert(100);
        if (percentage, absolute) == (0, 0) {
            at.error("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0");
        }
        let percentage = at.field("minCandidateNodesPercentage").within(percentage, 0..=100);
        let absolute = at.field("minCandidateNodesAbsolute").within(absolute, 0..=i64::MAX);
        arguments.set(CandidateLimits {
            percentage: percentage.try_into().unwrap_or_default(),
            minimum: absolute.try_into().unwrap_or_default(),
        });
    }
}
