//! What kube-scheduler 1.35 to 1.37 let a v1 profile list, but Lodesman does not run.
//!
//! Such an entry loads with a warning, and is left out of the merge. The plugin lists are then
//! those of 1.34.

use crate::config_file::{MULTI_POINT, Version};

const NO_GROUPS: &str = "Lodesman does not place pod groups, and keeps a gang's pods Pending";
const NO_RESIZE: &str = "Lodesman does not preempt to make room for a resize";
const FILTER_ONLY: &str = "Lodesman does all of this plugin's checks at filter";
const NO_DEVICE_SCORE: &str = "scores are those of Kubernetes 1.34, in which devices do not count";

/// A plugin, the extension points that it has gained, and why it does nothing at those.
const GAINED: &[(&str, &[&str], &str)] = &[
    ("GangScheduling", &["preEnqueue", "reserve", "permit"], NO_GROUPS),
    ("TopologyPlacementGenerator", &["placementGenerate"], NO_GROUPS),
    ("PodGroupPodsCount", &["placementScore"], NO_GROUPS),
    ("NodeResourcesFit", &["placementScore"], NO_GROUPS),
    ("DefaultPreemption", &["podGroupPostFilter"], NO_GROUPS),
    ("DynamicResources", &["podGroupPostFilter"], NO_GROUPS),
    ("DynamicResources", &["score"], NO_DEVICE_SCORE),
    ("DeferredPodScheduling", &["preFilter", "filter", "permit"], NO_RESIZE),
    ("NodeName", &["preFilter"], FILTER_ONLY),
    ("NodeUnschedulable", &["preFilter"], FILTER_ONLY),
    ("TaintToleration", &["preFilter"], FILTER_ONLY),
];

/// If a newer kube-scheduler runs the plugin `name` under `key` and Lodesman does not, the reason.
pub(super) fn why_idle(version: Version, key: &str, name: &str) -> Option<&'static str> {
    let known = version.plugin(name);
    let runs = known.is_some_and(|plugin| {
        key == MULTI_POINT || plugin.points.iter().any(|point| point.name() == key)
    });
    if version != Version::V1 || runs {
        return None;
    }
    let mut rows = GAINED.iter().filter(|(plugin, ..)| *plugin == name);
    rows.find(|(_, keys, _)| key == MULTI_POINT || keys.contains(&key)).map(|(.., why)| *why)
}
