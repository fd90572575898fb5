//! The arguments of the plugins for volumes and devices.

use std::time::Duration;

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

    fn settle(&mut self, args: &At, context: &Context, settled: &mut Settled) {
        let global = context.file.bind_timeout_seconds;
        let at = if global.is_some() { context.root } else { args }.field("bindTimeoutSeconds");
        let seconds = *self.bind_timeout_seconds.get_or_insert(global.unwrap_or(600));
        at.within(seconds, 0..=i64::MAX);
        settled.plan.volume_bind_timeout = Duration::from_secs(seconds.unsigned_abs());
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
            at.warn("filterTimeout has no effect: resource claims are not supported");
        }
        self.filter_timeout.get_or_insert("10s".into());
    }
}
