//! SchedulingGates: keeps a pod out of the queue until its `schedulingGates` are removed.

use lodesman_objects::Pod;

use crate::{
    cache::Cache,
    framework::{Definition, Plugin},
    point::Point,
};

pub(super) const PLUGIN: Definition =
    Definition { points: &[Point::PreEnqueue], args: None, build: |_| Box::new(SchedulingGates) };

struct SchedulingGates;

impl Plugin for SchedulingGates {
    fn pre_enqueue(&self, pod: &Pod, _: &Cache) -> Option<String> {
        let gates = &pod.spec.gates;
        (!gates.is_empty()).then(|| format!("waiting for scheduling gates: [{}]", gates.join(" ")))
    }
}
