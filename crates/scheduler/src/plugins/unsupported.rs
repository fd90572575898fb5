//! Stands in the place of a plugin that Lodesman lacks, and holds back each pod that needs it.

use lodesman_objects::{Pod, Volume};

use crate::{
    cache::Cache,
    framework::{Plugin, PreFilter},
    plan::PluginId,
};

pub(super) struct Unsupported(pub PluginId);

impl Plugin for Unsupported {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, _: &'a Cache) -> PreFilter<'a> {
        let need = match self.0 {
            PluginId::DynamicResources => {
                pod.spec.has_resource_claims.then(|| "resource claims".to_owned())
            }
            plugin => pod.spec.volumes.iter().find_map(|volume| match volume {
                Volume::Claim(name) => Some(format!("the PersistentVolumeClaim {name:?}")),
                Volume::Ephemeral(name) => Some(format!("the ephemeral volume {name:?}")),
                Volume::Disk(_)
                    if matches!(plugin, PluginId::VolumeBinding | PluginId::VolumeZone) =>
                {
                    None
                }
                Volume::Disk(kind) => Some(format!("a volume of type {kind}")),
            }),
        };
        let plugins = if self.0 == PluginId::DynamicResources {
            "DynamicResources"
        } else {
            "the volume plugins"
        };
        need.map_or(PreFilter::Skip, |need| {
            PreFilter::Reject(format!(
                "the pod has {need}, and Lodesman does not support {plugins} yet"
            ))
        })
    }
}
