//! NodeUnschedulable: keeps pods off cordoned nodes, unless they tolerate the cordon's taint.

use lodesman_objects::{Pod, Taint, TaintEffect};

use crate::{
    cache::{Cache, NodeView},
    framework::{Definition, Event, Filter, FilterStatus, Plugin, PreFilter, Reason},
    point::Point,
};

pub(super) const PLUGIN: Definition =
    Definition { points: &[Point::Filter], args: None, build: |_| Box::new(NodeUnschedulable) };

struct NodeUnschedulable;

impl Plugin for NodeUnschedulable {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let tolerates_cordons = || {
            let key = "node.kubernetes.io/unschedulable".into();
            let cordon = Taint { key, value: "".into(), effect: TaintEffect::NoSchedule };
            pod.spec.tolerations.iter().any(|toleration| toleration.tolerates(&cordon))
        };
        match cache.layout().has_cordons && !tolerates_cordons() {
            true => PreFilter::Filter(Box::new(Self)),
            false => PreFilter::Skip,
        }
    }

    fn is_helped_by(&self, _: &Pod, event: &Event) -> bool {
        event.makes_node(|node| !node.is_unschedulable)
    }
}

impl Filter for NodeUnschedulable {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match node.node().is_unschedulable {
            true => FilterStatus::Unresolvable.because("node(s) were unschedulable", reasons),
            false => FilterStatus::Success,
        }
    }
}
