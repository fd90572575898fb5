//! The arguments of the plugins for volumes and devices, which only hold their places.

use super::{Args, Context, Settled, args, resources::ShapePoint};
use crate::config::{
    At, settings,
    version::{
        Dated,
        Version::{V1, V1Beta1},
    },
};

args!(VolumeBinding { bind_timeout_seconds: i64, shape: Vec<ShapePoint> });
args!(DynamicResources { filter_timeout: String });

impl Args for VolumeBinding {
    const DATED: &[Dated] =
        &[("bindTimeoutSeconds", V1Beta1, V1, "it stands at the top of the file")];

    fn settle(&mut self, args: &At, context: &Context, _: &mut Settled) {
        let global = context.file.bind_timeout_seconds;
        let at = if global.is_some() { context.root } else { args }.field("bindTimeoutSeconds");
        let given = self.bind_timeout_seconds.or(global);
        at.within(*self.bind_timeout_seconds.insert(given.unwrap_or(600)), 0..=i64::MAX);
        if given.is_some_and(|seconds| seconds >= 0) {
            at.warn("bindTimeoutSeconds has no effect: volumes are not bound yet");
        }
        if self.shape.is_some() {
            args.field("shape").error("shape needs StorageCapacityScoring, which is off");
        }
    }
}

impl Args for DynamicResources {
    fn settle(&mut self, args: &At, _: &Context, _: &mut Settled) {
        let at = args.field("filterTimeout");
        if self
            .filter_timeout
            .as_ref()
            .and_then(|text| settings::duration(&at, text, true))
            .is_some()
        {
            at.warn("filterTimeout has no effect: resource claims are not supported yet");
        }
        self.filter_timeout.get_or_insert("10s".into());
    }
}
