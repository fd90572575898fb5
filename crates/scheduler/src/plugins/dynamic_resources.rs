//! Lodesman allocates no devices, so it holds back each pod that claims one.

use lodesman_objects::Pod;

use crate::{
    cache::Cache,
    framework::{Plugin, PreFilter},
};

pub(super) struct DynamicResources;

impl Plugin for DynamicResources {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, _: &'a Cache) -> PreFilter<'a> {
        match pod.spec.has_resource_claims {
            true => PreFilter::Reject(
                "the pod has resource claims, and Lodesman does not support DynamicResources"
                    .into(),
            ),
            false => PreFilter::Skip,
        }
    }
}
