//! The plugins, under kube-scheduler's names.

mod balanced_allocation;
mod dynamic_resources;
mod image_locality;
mod inter_pod_affinity;
mod node_affinity;
mod node_ports;
mod node_resources_fit;
mod node_unschedulable;
mod node_volume_limits;
mod pod_topology_spread;
pub(crate) mod preemption;
pub(crate) mod priority_sort;
mod revision_spread;
mod scheduling_gates;
mod taint_toleration;
pub(crate) mod volume_binding;
mod volume_restrictions;
mod volume_zone;

use crate::{
    framework::Plugin,
    plan::{Arguments, Enabled, PluginId},
};

/// For plugins whose work is done elsewhere, or that have none.
struct Passive;

impl Plugin for Passive {}

pub(crate) fn build(enabled: &Enabled, arguments: &Arguments) -> Box<dyn Plugin> {
    use PluginId::*;
    match enabled.plugin {
        SchedulingGates => Box::new(scheduling_gates::SchedulingGates),
        NodeUnschedulable => Box::new(node_unschedulable::NodeUnschedulable),
        TaintToleration => Box::new(taint_toleration::TaintToleration),
        NodeAffinity => {
            Box::new(node_affinity::NodeAffinity { added: arguments.added_affinity.clone() })
        }
        NodePorts => Box::new(node_ports::NodePorts),
        NodeResourcesFit => {
            let mut arguments = arguments.fit.clone();
            arguments.strategy = enabled.strategy.clone().unwrap_or(arguments.strategy);
            Box::new(node_resources_fit::NodeResourcesFit::new(arguments))
        }
        NodeResourcesBalancedAllocation => Box::new(balanced_allocation::BalancedAllocation::new(
            arguments.balanced_resources.clone(),
        )),
        ImageLocality => Box::new(image_locality::ImageLocality),
        PodTopologySpread => Box::new(pod_topology_spread::PodTopologySpread::new(arguments)),
        InterPodAffinity => Box::new(inter_pod_affinity::InterPodAffinity {
            hard_weight: arguments.hard_pod_affinity_weight,
            ignores_existing_preferences: arguments.ignore_preferred_terms_of_existing_pods,
        }),
        VolumeRestrictions => Box::new(volume_restrictions::VolumeRestrictions),
        NodeVolumeLimits => Box::new(node_volume_limits::NodeVolumeLimits),
        VolumeBinding => Box::new(volume_binding::VolumeBinding),
        VolumeZone => Box::new(volume_zone::VolumeZone),
        DynamicResources => Box::new(dynamic_resources::DynamicResources),
        // A pod that names its node is bound already, so NodeName never meets one.
        NodeName | PrioritySort | DefaultPreemption | DefaultBinder => Box::new(Passive),
        // The one acts through PodTopologySpread, and the other through the plan's extenders.
        RevisionSpread | Extender => Box::new(Passive),
    }
}
