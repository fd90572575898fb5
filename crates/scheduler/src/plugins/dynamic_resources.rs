//! DynamicResources: Lodesman does not allocate devices, so this plugin keeps every pod with a
//! resource claim pending. Placing such a pod would ignore its claim.

use lodesman_objects::Pod;

use crate::{
    cache::Cache,
    config_file::Location,
    framework::{Args, ArgsContext, ArgsType, Arguments, Definition, Plugin, PreFilter, args},
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[
        Point::PreEnqueue,
        Point::PreFilter,
        Point::Filter,
        Point::PostFilter,
        Point::Reserve,
        Point::PreBind,
    ],
    args: Some(ArgsType::of::<DynamicResourcesArgs>()),
    build: |_| Box::new(DynamicResources),
};

struct DynamicResources;

impl Plugin for DynamicResources {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, _: &'a Cache) -> PreFilter<'a> {
        match !pod.spec.resource_claims.is_empty() {
            true => PreFilter::Reject(
                "the pod has resource claims, and Lodesman does not support DynamicResources"
                    .into(),
            ),
            false => PreFilter::Skip,
        }
    }
}

args!(DynamicResourcesArgs { filter_timeout: String });

impl Args for DynamicResourcesArgs {
    fn complete(&mut self, args: &Location, _: &ArgsContext, _: &mut Arguments) {
        let at = args.field("filterTimeout");
        if self.filter_timeout.as_ref().and_then(|text| at.duration(text, true)).is_some() {
            at.warn("filterTimeout has no effect: resource claims are not supported");
        }
        self.filter_timeout.get_or_insert("10s".into());
    }
}
