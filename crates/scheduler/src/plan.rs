//! What a configuration comes to, whatever its version: the input of the runtime profiles.

use std::{collections::BTreeMap, time::Duration};

use lodesman_objects::{Name, NodeAffinity, ResourceName, SpreadConstraint};

use crate::extender::Extender;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Point {
    PreEnqueue,
    QueueSort,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    Reserve,
    Permit,
    PreBind,
    Bind,
    PostBind,
}

/// Each variant has its plugin's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PluginId {
    SchedulingGates,
    PrioritySort,
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    DefaultBinder,
    RevisionSpread,
    /// No profile lists it: it stands for the extenders in reasons and scores.
    Extender,
}

/// Validated, and with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments {
    pub fit: FitArguments,
    pub balanced_resources: Vec<ResourceName>,
    pub added_affinity: NodeAffinity,
    /// `None` asks for the system's. Their selectors are `None`.
    pub default_constraints: Option<Vec<SpreadConstraint>>,
    pub revision_spread: RevisionSpread,
    pub hard_pod_affinity_weight: i64,
    pub ignore_preferred_terms_of_existing_pods: bool,
    pub min_candidate_nodes_percentage: usize,
    pub min_candidate_nodes_absolute: usize,
    pub volume_bind_timeout: Duration,
}

/// Which of a pod's spread constraints count only its own revision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RevisionSpread {
    pub hard: bool,
    pub soft: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FitArguments {
    pub ignored_resources: Vec<Name>,
    pub ignored_resource_groups: Vec<Name>,
    pub strategy: ScoringStrategy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScoringStrategy {
    pub curve: Curve,
    /// With their weights.
    pub resources: Vec<(ResourceName, i64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Curve {
    LeastAllocated,
    MostAllocated,
    /// Points of utilisation (0 to 100, rising) and score (0 to 10). There is at least one.
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}

impl std::fmt::Display for PluginId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

impl ProfilePlan {
    pub fn at(&self, point: Point) -> &[Enabled] {
        self.plugins.get(&point).map_or(&[], Vec::as_slice)
    }
}
