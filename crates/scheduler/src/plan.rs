//! What a configuration comes to, whatever its version: the input of the runtime profiles.

use std::{collections::BTreeMap, time::Duration};

use lodesman_objects::Name;

use crate::extender::Extender;
pub use crate::{
    framework::Arguments,
    plugins::{
        PluginId,
        inter_pod_affinity::InterPodAffinity,
        node_resources_fit::args::{Curve, FitArguments, ScoringStrategy},
    },
    point::Point,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub profiles: Vec<ProfilePlan>,
    /// In the order in which they are asked. They serve every profile.
    pub extenders: Vec<Extender>,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProfilePlan {
    pub name: Name,
    /// The profile's own, or else the global one. 0 adapts to the cluster's size.
    pub percentage_of_nodes_to_score: usize,
    /// In order, and in today's names.
    pub plugins: BTreeMap<Point, Vec<Enabled>>,
    pub arguments: Arguments,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Enabled {
    pub plugin: PluginId,
    /// Counts only at `Point::Score`.
    pub weight: i64,
    /// Old versions have one scorer for each strategy, and may run several; this replaces Fit's.
    pub strategy: Option<ScoringStrategy>,
}

impl ProfilePlan {
    pub fn at(&self, point: Point) -> &[Enabled] {
        self.plugins.get(&point).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn has(&self, point: Point, plugin: PluginId) -> bool {
        self.at(point).iter().any(|each| each.plugin == plugin)
    }
}
