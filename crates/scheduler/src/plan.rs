//! A plan is what the scheduler runs: a configuration with every default filled in and every plugin
//! under today's name. `config` makes it, and nothing after that knows the file's version.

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

/// All that a [`Scheduler`](crate::Scheduler) is built from.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub profiles: Vec<ProfilePlan>,
    /// The extenders, in the order in which they are called. All profiles share them.
    pub extenders: Vec<Extender>,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
}

/// The plugins for the pods of one `schedulerName`.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfilePlan {
    pub name: Name,
    /// The profile's own setting, or else the global one. With 0, the share depends on the
    /// cluster's size.
    pub percentage_of_nodes_to_score: usize,
    /// The plugins at each extension point, in the order in which they run.
    pub plugins: BTreeMap<Point, Vec<Enabled>>,
    /// The filters that are newer than 1.34, and that run although `plugins` does not list them.
    pub unlisted_filters: Vec<Enabled>,
    pub arguments: Arguments,
}

/// A plugin at one extension point.
#[derive(Clone, Debug, PartialEq)]
pub struct Enabled {
    pub plugin: PluginId,
    /// The weight of its score. It has no effect at other points.
    pub weight: i64,
    /// Replaces NodeResourcesFit's `scoringStrategy` for this entry. An old configuration may run
    /// several resource scorers, and each further one becomes an entry with a strategy of its own.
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
