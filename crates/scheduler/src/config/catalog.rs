//! Which plugins each version of the configuration knows, and which of them run by default.
//!
//! v1's plugins come from the registry in `plugins`. Those of older versions are listed here, each
//! with the plugin that does its work today.

use std::sync::LazyLock;

use super::Provider;
use crate::{
    config_file::Version,
    plugins::{Enabling, PluginId, REGISTRY, Registration},
    point::Point::{self, *},
};

/// A plugin under the name, and with the extension points, that it has in one version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plugin {
    pub name: &'static str,
    /// The plugin that does its work today. `None` if there is none.
    pub runs_as: Option<PluginId>,
    pub(super) points: &'static [Point],
}

pub(super) const LEAST_ALLOCATED: &str = "NodeResourcesLeastAllocated";
pub(super) const MOST_ALLOCATED: &str = "NodeResourcesMostAllocated";
pub(super) const RATIO: &str = "RequestedToCapacityRatio";

const FILTER: &[Point] = &[PreFilter, Filter];
const SCORE: &[Point] = &[PreScore, Score];
const FILTER_AND_SCORE: &[Point] = &[PreFilter, Filter, PreScore, Score];

/// Lists an old plugin. `plugin!(Name, points)` still has that name, and `plugin!("Old" => New,
/// points)` runs as `New` today.
macro_rules! plugin {
    ($id:ident, $points:expr) => {
        plugin!(stringify!($id) => $id, $points)
    };
    ($name:expr => None, $points:expr) => {
        Plugin { name: $name, runs_as: None, points: $points }
    };
    ($name:expr => $id:ident, $points:expr) => {
        Plugin { name: $name, runs_as: Some(PluginId::$id), points: $points }
    };
}

/// v1's default plugins with their weights, in the order that they have in `multiPoint`.
pub(super) static V1_DEFAULTS: LazyLock<Vec<(Plugin, i64)>> = LazyLock::new(|| {
    let defaults = REGISTRY.iter().filter_map(|row| match row.enabling {
        Enabling::OnByDefault(weight) => Some((Plugin::registered(row), weight)),
        Enabling::Unlisted | Enabling::OptIn => None,
    });
    defaults.collect()
});

/// Lodesman's own plugins, which run only where a profile enables them.
pub(super) static OPT_IN: LazyLock<Vec<Plugin>> = LazyLock::new(|| {
    let rows = REGISTRY.iter().filter(|row| row.enabling == Enabling::OptIn);
    rows.map(Plugin::registered).collect()
});

/// The default filters that are newer than 1.34. A v1 file may name them.
pub(super) static UNLISTED: LazyLock<Vec<Plugin>> = LazyLock::new(|| {
    let rows = REGISTRY.iter().filter(|row| row.enabling == Enabling::Unlisted);
    rows.map(Plugin::registered).collect()
});

// The lists below record what old releases of Kubernetes had, so a new plugin is not added to them.

const IN_1_18_AND_1_20: &[Plugin] = &[
    plugin!(PrioritySort, &[QueueSort]),
    plugin!(NodeUnschedulable, &[Filter]),
    plugin!(NodeName, &[Filter]),
    plugin!(TaintToleration, &[Filter, PreScore, Score]),
    plugin!(NodeAffinity, &[Filter, Score]),
    plugin!(NodePorts, FILTER),
    plugin!(NodeResourcesFit, FILTER),
    plugin!(VolumeRestrictions, &[Filter]),
    plugin!(NodeVolumeLimits, &[Filter]),
    plugin!(VolumeZone, &[Filter]),
    plugin!(PodTopologySpread, FILTER_AND_SCORE),
    plugin!(InterPodAffinity, FILTER_AND_SCORE),
    plugin!(NodeResourcesBalancedAllocation, &[Score]),
    plugin!(ImageLocality, &[Score]),
    plugin!(DefaultBinder, &[Bind]),
    plugin!(LEAST_ALLOCATED => NodeResourcesFit, &[Score]),
    plugin!(MOST_ALLOCATED => NodeResourcesFit, &[Score]),
    plugin!(RATIO => NodeResourcesFit, &[Score]),
    plugin!("EBSLimits" => NodeVolumeLimits, &[Filter]),
    plugin!("GCEPDLimits" => NodeVolumeLimits, &[Filter]),
    plugin!("AzureDiskLimits" => NodeVolumeLimits, &[Filter]),
    plugin!("CinderLimits" => NodeVolumeLimits, &[Filter]),
    plugin!("NodePreferAvoidPods" => None, &[Score]),
    plugin!("NodeLabel" => None, &[Filter, Score]),
    plugin!("ServiceAffinity" => None, &[PreFilter, Filter, Score]),
];

const IN_1_18: &[Plugin] = &[
    plugin!(VolumeBinding, &[Filter]),
    plugin!("DefaultPodTopologySpread" => PodTopologySpread, SCORE),
    plugin!("NodeResourceLimits" => None, SCORE),
];

const IN_1_20: &[Plugin] = &[
    plugin!(VolumeBinding, &[PreFilter, Filter, Reserve, PreBind]),
    plugin!(DefaultPreemption, &[PostFilter]),
    plugin!("SelectorSpread" => PodTopologySpread, SCORE),
];

impl Plugin {
    fn registered(row: &Registration) -> Self {
        Self { name: row.name, runs_as: Some(row.id), points: row.definition.points }
    }

    /// Whether v1 no longer has this name. Such a plugin runs as another one, or not at all.
    pub fn is_retired(self) -> bool {
        Version::V1.plugin(self.name).is_none()
    }

    pub(super) fn implements(self, point: Point) -> bool {
        self.points.contains(&point)
    }
}

impl Version {
    /// Every plugin that a file of this version may name.
    pub fn plugins(self) -> impl Iterator<Item = Plugin> {
        let (today, shared, own): (&[_], &[_], &[_]) = match self {
            Self::V1Alpha1 | Self::V1Alpha2 => (&[], IN_1_18_AND_1_20, IN_1_18),
            Self::V1Beta1 => (&[], IN_1_18_AND_1_20, IN_1_20),
            Self::V1 => (&V1_DEFAULTS[..], &UNLISTED[..], &OPT_IN[..]),
        };
        today.iter().map(|(plugin, _)| plugin).chain(shared).chain(own).copied()
    }

    pub fn plugin(self, name: &str) -> Option<Plugin> {
        self.plugins().find(|plugin| plugin.name == name)
    }

    /// The plugins that run at `point` by default, with their weights.
    pub fn defaults(self, provider: Option<Provider>, point: Point) -> Vec<(Plugin, i64)> {
        let names = match self {
            Self::V1Alpha1 | Self::V1Alpha2 => provided_in_1_18(point),
            Self::V1Beta1 => provided_in_1_20(point),
            Self::V1 => {
                return V1_DEFAULTS
                    .iter()
                    .copied()
                    .filter(|(each, _)| each.implements(point))
                    .collect();
            }
        };
        let packs = provider == Some(Provider::ClusterAutoscaler);
        let weighted = names.split_whitespace().filter_map(|word| {
            let (name, weight) = word.split_once('=').unwrap_or((word, "1"));
            let name = if packs && name == LEAST_ALLOCATED { MOST_ALLOCATED } else { name };
            self.plugin(name).zip(weight.parse().ok())
        });
        weighted.collect()
    }
}

fn provided_in_1_18(point: Point) -> &'static str {
    match point {
        QueueSort => "PrioritySort",
        PreFilter => "NodeResourcesFit NodePorts InterPodAffinity PodTopologySpread",
        Filter => {
            "NodeUnschedulable NodeResourcesFit NodeName NodePorts NodeAffinity VolumeRestrictions
             TaintToleration EBSLimits GCEPDLimits NodeVolumeLimits AzureDiskLimits VolumeBinding
             VolumeZone InterPodAffinity PodTopologySpread"
        }
        PreScore => "InterPodAffinity DefaultPodTopologySpread TaintToleration PodTopologySpread",
        Score => {
            "NodeResourcesBalancedAllocation ImageLocality InterPodAffinity
             NodeResourcesLeastAllocated NodeAffinity NodePreferAvoidPods=10000
             DefaultPodTopologySpread TaintToleration PodTopologySpread"
        }
        Bind => "DefaultBinder",
        _ => "",
    }
}

fn provided_in_1_20(point: Point) -> &'static str {
    match point {
        QueueSort => "PrioritySort",
        PreFilter => "NodeResourcesFit NodePorts PodTopologySpread InterPodAffinity VolumeBinding",
        Filter => {
            "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts NodeResourcesFit
             VolumeRestrictions EBSLimits GCEPDLimits NodeVolumeLimits AzureDiskLimits
             VolumeBinding VolumeZone PodTopologySpread InterPodAffinity"
        }
        PostFilter => "DefaultPreemption",
        PreScore => "InterPodAffinity PodTopologySpread TaintToleration",
        Score => {
            "NodeResourcesBalancedAllocation ImageLocality InterPodAffinity
             NodeResourcesLeastAllocated NodeAffinity NodePreferAvoidPods=10000
             PodTopologySpread=2 TaintToleration"
        }
        Reserve | PreBind => "VolumeBinding",
        Bind => "DefaultBinder",
        _ => "",
    }
}
