//! The plugins, and the registry that lists them under kube-scheduler's names.
//!
//! Each plugin's file has its code, its extension points and its arguments, and exports them as
//! `PLUGIN`. Its row in the registry below makes it known to configurations and to profiles.

mod balanced_allocation;
pub(crate) mod default_preemption;
pub(crate) mod dynamic_resources;
mod image_locality;
pub(crate) mod inter_pod_affinity;
mod node_affinity;
mod node_declared_features;
mod node_ports;
pub(crate) mod node_resources_fit;
mod node_unschedulable;
mod node_volume_limits;
mod pod_topology_spread;
pub(crate) mod priority_sort;
pub(crate) mod revision_spread;
mod scheduling_gates;
mod taint_toleration;
mod volume_binding;
mod volume_restrictions;
mod volume_zone;

use std::fmt;

use self::Enabling::{OnByDefault, OptIn, Unlisted};
use crate::{framework::Definition, point::Point};

/// Turns each row `Name => definition, enabling;` into a variant of `PluginId` and an entry of
/// `REGISTRY`, so that the two cannot disagree.
macro_rules! registry {
    ($($name:ident => $definition:expr, $enabling:expr;)*) => {
        /// Names a plugin. Each variant is spelt as a configuration spells the plugin.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum PluginId {
            $($name,)*
            /// Not a plugin: it stands for the extenders in reasons and scores.
            Extender,
            /// Not a plugin: it stands for a pod's `hold` in reasons. No profile can turn it off.
            Unsupported,
        }

        pub(crate) const REGISTRY: &[Registration] = &[$(Registration {
            id: PluginId::$name,
            name: stringify!($name),
            definition: $definition,
            enabling: $enabling,
        }),*];
    };
}

// The default plugins run in this order, which is that of kube-scheduler 1.34.
registry! {
    SchedulingGates => scheduling_gates::PLUGIN, OnByDefault(1);
    PrioritySort => priority_sort::PLUGIN, OnByDefault(1);
    NodeUnschedulable => node_unschedulable::PLUGIN, OnByDefault(1);
    // A pod that names its node is bound already, so this filter has nothing to check.
    NodeName => Definition::passive(&[Point::Filter]), OnByDefault(1);
    TaintToleration => taint_toleration::PLUGIN, OnByDefault(3);
    NodeAffinity => node_affinity::PLUGIN, OnByDefault(2);
    NodePorts => node_ports::PLUGIN, OnByDefault(1);
    NodeResourcesFit => node_resources_fit::PLUGIN, OnByDefault(1);
    VolumeRestrictions => volume_restrictions::PLUGIN, OnByDefault(1);
    NodeVolumeLimits => node_volume_limits::PLUGIN, OnByDefault(1);
    VolumeBinding => volume_binding::PLUGIN, OnByDefault(1);
    VolumeZone => volume_zone::PLUGIN, OnByDefault(1);
    PodTopologySpread => pod_topology_spread::PLUGIN, OnByDefault(2);
    InterPodAffinity => inter_pod_affinity::PLUGIN, OnByDefault(2);
    DynamicResources => dynamic_resources::PLUGIN, OnByDefault(1);
    DefaultPreemption => default_preemption::PLUGIN, OnByDefault(1);
    NodeResourcesBalancedAllocation => balanced_allocation::PLUGIN, OnByDefault(1);
    ImageLocality => image_locality::PLUGIN, OnByDefault(1);
    // This crate does no I/O, so its caller makes the bind.
    DefaultBinder => Definition::passive(&[Point::Bind]), OnByDefault(1);
    NodeDeclaredFeatures => node_declared_features::PLUGIN, Unlisted;
    RevisionSpread => revision_spread::PLUGIN, OptIn;
}

/// One row of the registry.
pub(crate) struct Registration {
    pub id: PluginId,
    pub name: &'static str,
    pub definition: Definition,
    pub enabling: Enabling,
}

/// Whether a plugin runs in a v1 profile that does not mention it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Enabling {
    /// It runs at all of its extension points. The number is the weight of its score.
    OnByDefault(i64),
    /// A filter that is newer than 1.34, and so is in none of its lists. It runs after the listed
    /// filters, in a profile of any version that does not disable it by name.
    Unlisted,
    /// It runs only where a profile enables it.
    OptIn,
}

/// A set of plugins, such as those that rejected a pod. Each plugin has one bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PluginSet(u64);

const _: () = assert!((PluginId::Unsupported as u32) < u64::BITS, "PluginSet needs more bits");

impl PluginId {
    /// `None` for the variants that are not plugins.
    pub(crate) fn definition(self) -> Option<Definition> {
        REGISTRY.get(self as usize).map(|row| row.definition)
    }
}

impl fmt::Display for PluginId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match REGISTRY.get(*self as usize) {
            Some(row) => row.name,
            None if *self == Self::Extender => "Extender",
            None => "Unsupported",
        })
    }
}

impl PluginSet {
    pub fn insert(&mut self, plugin: PluginId) {
        self.0 |= 1 << plugin as u32;
    }

    pub fn contains(self, plugin: PluginId) -> bool {
        self.0 & 1 << plugin as u32 != 0
    }
}
